"""Whether heat maps tell the truth, when taught five photos a class. DATA holds tuning/ and coffee-severity/.

A hidden tenth takes the photo's median colour. The random tenth is the hottest one moved elsewhere, with its shape.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.heat_map import heat_map, margins_when_hidden
from fewleaf.model.classifier import Classifier
from fewleaf.severity.masks import SYMPTOM, read_mask, support_pairs

FIELD = ("beans", "chilli", "groundnut", "maize", "sugarcane")


def taught(folder: Path, model: str, seed: int) -> tuple[Classifier, list[Path]]:
    """A classifier, and two other photos of each class."""
    crop = fewleaf.load_collection(folder)
    (support, queries), paths = fewleaf.EpisodeSampler(crop, queries=2, seed=seed).episode(0), np.array(crop.paths)
    fitted = fewleaf.FewShotClassifier(model).fit(paths[support.ravel()], crop.labels[support.ravel()])
    return fitted.classifier_, list(paths[queries.ravel()])


def margin_drops(classifier: Classifier, pixels: np.ndarray, heat: np.ndarray, seed: int) -> tuple[float, float]:
    """With the hottest tenth hidden, and with a random one: the mean of two."""
    hot, random = heat >= np.quantile(heat, 0.9), np.random.default_rng(seed)
    moved = [np.roll(hot, random.integers(len(hot), size=2), (0, 1)) for _ in range(2)]
    whole, hottest, *others = margins_when_hidden(classifier, pixels, [hot, *moved]).tolist()
    return whole - hottest, whole - np.mean(others)


def lesion_masks(folder: Path, size: int) -> list[tuple[Path, np.ndarray]]:
    masks = ((photo, Image.fromarray(read_mask(mask, photo))) for photo, mask in support_pairs(folder))
    small = (
        (photo, np.asarray(mask.resize((size, size), Image.Resampling.NEAREST)) == SYMPTOM) for photo, mask in masks
    )
    return [(photo, lesion) for photo, lesion in small if lesion.any()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_header("crop", "photos", "the margin falls by: hottest tenth hidden", "a random tenth", "ratio")
    means = {}
    for name in FIELD:
        classifier, paths = taught(options.data / "tuning" / name, options.model, options.seed)
        pictures = enumerate(map(classifier.encoder.read, paths))
        drops = [margin_drops(classifier, pixels, heat_map(classifier, pixels), at) for at, pixels in pictures]
        means[name] = len(paths), *np.mean(drops, 0)
    for name, (count, hottest, other) in (means | {"mean": np.mean(list(means.values()), 0)}).items():
        print_row(name, f"{count:.0f}", f"{hottest:.2f}", f"{other:.2f}", f"{hottest / other:.1f}")

    classifier, rows = taught(options.data / "tuning" / "coffee", options.model, options.seed)[0], []
    for photo, lesion in lesion_masks(options.data / "coffee-severity" / "check", classifier.encoder.size):
        heat = heat_map(classifier, classifier.encoder.read(photo))
        rows.append([heat[lesion].sum() / heat.sum(), lesion.mean(), lesion.flat[heat.argmax()]])
    print_header("coffee photos", "heat on lesions", "lesions' share of the photo", "hottest pixel on a lesion")
    print_row(len(rows), *(f"{value:.1%}" for value in np.mean(rows, 0)))


if __name__ == "__main__":
    main()
