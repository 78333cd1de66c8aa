"""Times the whole default `meta-train`, from an empty cache, against the plain script.

The plain script and `--exact` run a few episodes, and their times for 2,500 are extrapolated.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.harness import compare, comparison_header, time_fewleaf, time_plain

EPISODES = 2500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="PlantVillage's class folders")
    parser.add_argument("--out", type=Path, help="keep the default run here")
    parser.add_argument("--plain-episodes", type=int, default=2)
    parser.add_argument("--exact-episodes", type=int, default=5)
    options = parser.parse_args()
    comparison_header()
    plain = EPISODES * float(time_plain("meta_train", options.data, options.plain_episodes).output)
    with tempfile.TemporaryDirectory() as name:
        scratch, command = Path(name), ("meta-train", "--data", options.data)
        if count := options.exact_episodes:
            exact = time_fewleaf(
                *command, "--exact", "--episodes", count, "--out", scratch / "x", FEWLEAF_CACHE=scratch / "a"
            )
            looping = json.loads((scratch / "x" / "run.json").read_bytes())["history"]["seconds"]
            whole = exact._replace(seconds=exact.seconds + looping * (EPISODES / count - 1))
            compare(f"`meta-train --exact`, from {count} episodes", whole, plain)
        default = time_fewleaf(*command, "--out", options.out or scratch / "run", FEWLEAF_CACHE=scratch / "b")
        compare("`meta-train`, whole", default, plain)
        print(f"\nCache: {sum(file.stat().st_size for file in (scratch / 'b').iterdir()) / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
