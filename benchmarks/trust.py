"""Calibration, the `unknown` rule and heat maps, on classifiers taught as `fit` teaches them.

DATA holds tuning/ and coffee-severity/.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import skimage
import torch
from PIL import Image

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.examples import make_examples
from fewleaf.diagnosis.heat_map import heat_map
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.model.opening import open_model

DRAWS = 40


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Over ten equal bins of confidence."""
    return np.abs(np.bincount((confidence * 10).astype(int).clip(0, 9), confidence - right)).sum() / len(right)


def not_leaves() -> list:
    pictures = sorted(path for path in Path(skimage.data_dir).iterdir() if path.suffix in (".png", ".jpg"))
    return pictures + [Image.new("RGB", (224, 224), colour) for colour in ("grey", "black", "white", "green")]


def load_crops(classifier: TaughtClassifier, data: Path) -> dict[str, tuple]:
    crops = {}
    for folder in sorted((data / "tuning").iterdir()):
        collection = fewleaf.load_collection(folder)
        examples = make_examples(collection.paths, collection.labels.tolist(), [""] * len(collection)).examples
        crops[folder.name] = collection, examples, classifier.encoder.embed(collection.photos)
    return crops


@torch.no_grad()
def one_crop(classifier: TaughtClassifier, crops: dict, name: str, objects: torch.Tensor, shots: int) -> list[float]:
    collection, examples, embeddings = crops[name]
    other_crops = torch.cat([crop[2][::3] for other, crop in crops.items() if other != name])
    found = defaultdict(list)

    def teach(rows: np.ndarray) -> None:
        classifier.hold([examples[at] for at in rows.flat], embeddings[rows.ravel()])

    def refused(outputs: torch.Tensor) -> float:
        return 1 - classifier.decide(outputs).answers.any(1).float().mean().item()

    for number, (support, queries) in enumerate(
        fewleaf.EpisodeSampler(collection, shots=shots, episodes=DRAWS).episodes()
    ):
        teach(support)
        asked = embeddings[queries.ravel()]
        confidence, answer = classifier.decide(asked).probabilities.max(1)
        found["confidence"] += confidence.tolist()
        found["right"] += (answer.numpy() == collection.labels[queries.ravel()]).tolist()
        found["refused"].append([refused(asked), refused(objects), refused(other_crops)])
        if len(support) > 2:
            teach(np.delete(support, number % len(support), 0))
            found["new"].append(refused(embeddings[queries[number % len(support)]]))
    error = calibration_error(np.array(found["confidence"]), np.array(found["right"]))
    return [error, *np.mean(found["refused"], 0), np.mean(found["new"] or [np.nan])]


def heat_on_lesions(classifier: TaughtClassifier, crops: dict, data: Path) -> None:
    collection, examples, embeddings = crops["coffee"]
    support = fewleaf.EpisodeSampler(collection).episode(0).support.ravel()
    classifier.hold([examples[at] for at in support], embeddings[support])
    rows = []
    for path in sorted((data / "coffee-severity/check/images").iterdir()):
        heat = heat_map(classifier, classifier.encoder.read(path))
        (mask_path,) = (data / "coffee-severity/check/masks").glob(f"{path.stem}.*")
        mask = np.asarray(Image.open(mask_path).convert("RGB").resize(heat.shape, Image.Resampling.NEAREST)) > 127
        lesion, leaf = mask[..., 0], mask.any(-1)
        if lesion.any():
            rows.append(
                [heat[lesion].sum() / heat.sum(), lesion.mean(), lesion.sum() / leaf.sum(), lesion.flat[heat.argmax()]]
            )
    print_header("photos", "heat on lesions", "lesions' share of the photo", "of the leaf", "hottest pixel on a lesion")
    print_row(len(rows), *(f"{value:.1%}" for value in np.mean(rows, 0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="builtin")
    options = parser.parse_args()
    classifier = TaughtClassifier(open_model(options.model))
    crops, objects = load_crops(classifier, options.data), classifier.encoder.embed(not_leaves())
    print_header("shots", "crop", "calibration error", "true queries refused", "objects", "other crops", "unseen class")
    for shots in (1, 5, 15):
        rows = {name: one_crop(classifier, crops, name, objects, shots) for name in crops}
        for name, (error, *rates) in (rows | {"mean": np.nanmean(list(rows.values()), 0)}).items():
            print_row(shots, name, f"{error:.3f}", *("-" if np.isnan(rate) else f"{rate:.1%}" for rate in rates))
    heat_on_lesions(classifier, crops, options.data)


if __name__ == "__main__":
    main()
