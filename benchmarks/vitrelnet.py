"""The default `meta-train` over several seeds, beside the same with one thing changed.

DATA holds plantvillage/, tuning/ and targets/. Finished runs in OUT are kept, and unfinished ones resume.
"""

import argparse
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.data.augment import Augmentation
from fewleaf.model.runtime import choose_runtime

OLDER = ("beans", "coffee", "mango", "pomegranate", "sugarcane")
CASES = {
    "default": {},
    "frozen": {"blocks": 0},
    "random-start": {"init_head": False},
    "any-crops": {"few_crops": False},
    "paper-rate": {"backbone_lr": 1e-5},
    "last-block": {"depth": 1.0},
    "paper-augmentation": {"augmentation": Augmentation()},
    "paper-normalisation": {"imagenet_statistics": True},
    "no-int8": {},  # with no augmentation and every token, int8 is the only shortcut that can change a result
}


def precision_of(case: str) -> patch.dict:
    return patch.dict(os.environ, {"FEWLEAF_PRECISION": choose_runtime().precision} if case == "no-int8" else {})


def print_scores(case: str, runs: list, crops: list[Path], shots: list[int]) -> None:
    results = fewleaf.evaluate(runs, crops, shots=shots).results
    scores = 100 * np.reshape([each.accuracy for each in results], (len(crops), len(shots), len(runs)))
    for at, k in enumerate(shots):
        cells = [*scores[:, at], scores[:, at].mean(0)]
        spread = [f" ± {each.std(ddof=1):.1f}" if len(runs) > 1 else "" for each in cells]
        texts = (f"{each.mean():.1f}{sd}" for each, sd in zip(cells, spread, strict=True))
        print_row(case, k, *texts, ", ".join(f"{each:.1f}" for each in cells[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--on", choices=("tuning", "targets"), default="tuning")
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5, 15])
    options = parser.parse_args()
    names = OLDER if options.on == "tuning" else ("guava", "jamun", "cassava")
    print_header("case", "shots", *names, "mean ± sd of seeds", "each seed's mean")
    for case in options.cases:
        with precision_of(case):
            settings = {"data": options.data / "plantvillage", "resume": True, **CASES[case]}
            runs = [
                fewleaf.meta_train(out=options.out / f"{case}-{n}", seed=n, **settings) for n in range(options.seeds)
            ]
            print_scores(case, runs, [options.data / options.on / name for name in names], options.shots)


if __name__ == "__main__":
    main()
