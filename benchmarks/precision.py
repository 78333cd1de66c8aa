"""What int8 costs a model: its accuracy on each crop in DATA, on the same episodes in fp32 and by default."""

import argparse
import os
from pathlib import Path

import numpy as np

import fewleaf
from benchmarks.harness import print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="builtin")
    options = parser.parse_args()
    crops = sorted(options.data.iterdir())
    print_header("precision", *(crop.name for crop in crops), "mean")
    for precision in ("fp32", ""):
        os.environ["FEWLEAF_PRECISION"] = precision
        results = fewleaf.evaluate(options.model, crops).results
        scores = 100 * np.reshape([result.accuracy for result in results], (len(crops), -1))
        print_row(
            precision or "default", *(" / ".join(f"{value:.2f}" for value in row) for row in (*scores, scores.mean(0)))
        )


if __name__ == "__main__":
    main()
