"""Severity from five masks, against the data set's own. DATA holds support/ and check/."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import print_header, print_row
from fewleaf import SeverityEstimator
from fewleaf.data.photos import read_photo
from fewleaf.severity.masks import SYMPTOM, read_mask, support_pairs
from fewleaf.severity.measurement import Leaf, Measurement, lesion_sizes

STRAY = 8  # pixels: a smaller mark in a mask is a slip of the brush


def concordance(first: np.ndarray, second: np.ndarray) -> float:
    """Lin's concordance correlation coefficient."""
    spread = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    return 2 * np.cov(first, second, ddof=0)[0, 1] / spread


def symptom_iou(found: list[Measurement], truths: list[np.ndarray]) -> float:
    both = either = 0
    for each, truth in zip(found, truths, strict=True):
        marked = np.asarray(Image.fromarray(each.mask).resize(truth.shape[::-1], Image.Resampling.NEAREST))
        both += ((marked == SYMPTOM) & (truth == SYMPTOM)).sum()
        either += ((marked == SYMPTOM) | (truth == SYMPTOM)).sum()
    return both / either


def tiled(pictures: list[np.ndarray], rows: int, columns: int) -> list[np.ndarray]:
    places = np.arange(len(pictures) // (rows * columns) * rows * columns).reshape(-1, rows, columns)
    return [np.vstack([np.hstack([pictures[at] for at in row]) for row in grid]) for grid in places]


def leaf_scores(leaves: list[Leaf], truths: list[np.ndarray]) -> list[float]:
    """Areas are in pixels, as the scale is one pixel to the centimetre."""
    true = np.array([((m == SYMPTOM).sum(), (m > 0).sum(), (lesion_sizes(m) >= STRAY).sum()) for m in truths]).T
    ours = np.array([(leaf.severity, leaf.leaf_cm2, leaf.lesions) for leaf in leaves]).T
    errors = 100 * (ours[0] - true[0] / true[1])
    agreement, area = concordance(ours[0], true[0] / true[1]), 100 * np.abs(ours[1] / true[1] - 1).mean()
    return [np.abs(errors).mean(), errors.mean(), agreement, area, np.abs(ours[2] - true[2]).mean(), true[2].mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    support, check = support_pairs(options.data / "support"), support_pairs(options.data / "check")
    truths, photos = [read_mask(mask, photo) for photo, mask in check], [np.asarray(read_photo(p)) for p, _ in check]
    estimator, scores = SeverityEstimator(), {(1, 1): [], (4, 3): []}
    for draw in range(options.draws):
        estimator.fit([support[at] for at in np.random.default_rng(draw).permutation(len(support))[:5]])
        for (rows, columns), kept in scores.items():
            found, count = list(estimator.measure(tiled(photos, rows, columns), pixels_per_cm=1)), rows * columns
            right = [at for at, each in enumerate(found) if len(each.leaves) == count]
            leaves = [leaf for at in right for leaf in found[at].leaves]
            own = [truth for at in right for truth in truths[at * count : (at + 1) * count]]
            overlap = symptom_iou(found, tiled(truths, rows, columns))
            kept.append([*leaf_scores(leaves, own), overlap, 100 * len(right) / len(found)])
    print_header(
        "leaves a photo", "mean error, points", "bias", "concordance", "leaf area's error, %", "lesion count's error",
        "lesions a leaf", "symptom IoU", "photos with the right number of leaves, %",
    )  # fmt: skip
    for (rows, columns), kept in scores.items():
        cells = (f"{each.mean():.2f} ({each.min():.2f} to {each.max():.2f})" for each in np.transpose(kept))
        print_row(rows * columns, *cells)
    print("\nMean error for each draw, one leaf a photo:", *(f"{each[0]:.2f}" for each in scores[1, 1]))


if __name__ == "__main__":
    main()
