"""Severity from five masks, against the data set's own. DATA holds support/ and check/."""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import print_header, print_row
from fewleaf import SeverityEstimator
from fewleaf.severity.masks import SYMPTOM, read_mask, support_pairs


def concordance(first: np.ndarray, second: np.ndarray) -> float:
    """Lin's concordance correlation coefficient."""
    spread = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    return 2 * np.cov(first, second, ddof=0)[0, 1] / spread


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    support, check = support_pairs(options.data / "support"), support_pairs(options.data / "check")
    truths = [read_mask(mask, photo) for photo, mask in check]
    true = np.array([100 * (mask == SYMPTOM).sum() / (mask > 0).sum() for mask in truths])
    estimator, rows = SeverityEstimator(), []
    print_header("draw", "mean error, points", "bias, points", "concordance", "symptom IoU", "seconds a photo")
    for draw in range(options.draws):
        estimator.fit([support[at] for at in np.random.default_rng(draw).permutation(len(support))[:5]])
        began = time.perf_counter()
        found = list(estimator.measure(photo for photo, _ in check))
        seconds, ours = (time.perf_counter() - began) / len(check), np.array([100 * each.severity for each in found])
        both = either = 0
        for each, truth in zip(found, truths, strict=True):
            marked = np.asarray(Image.fromarray(each.mask).resize(truth.shape[::-1], Image.Resampling.NEAREST))
            both += ((marked == SYMPTOM) & (truth == SYMPTOM)).sum()
            either += ((marked == SYMPTOM) | (truth == SYMPTOM)).sum()
        rows.append([np.abs(ours - true).mean(), (ours - true).mean(), concordance(ours, true), both / either, seconds])
        print_row(draw, *(f"{value:.2f}" for value in rows[-1]))
    print_row("mean", *(f"{value:.2f}" for value in np.mean(rows, 0)))


if __name__ == "__main__":
    main()
