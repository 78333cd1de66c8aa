"""What int8 costs a model, on 30 photos of each class of each crop in DATA, over the same 5-shot supports.

The last row is a classifier that was taught in fp32, as release 0.1.0's were, and is asked in int8.
"""

import argparse
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.data.episodes import bounded_pool
from fewleaf.diagnosis.examples import make_examples
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.model.opening import open_model

FORMS = [("fp32", "fp32"), ("int8", "int8"), ("fp32", "int8")]


@torch.no_grad()
def one_crop(folder: Path, classifier: TaughtClassifier, encoders: dict) -> np.ndarray:
    """For each form: the accuracy, the share of labels that are fp32's, and the share of `unknown`."""
    crop, rows = bounded_pool(fewleaf.load_collection(folder), 30, 0), []
    examples = make_examples(crop.paths, crop.labels.tolist(), [""] * len(crop)).examples
    embeddings = {name: encoder.embed(crop.photos) for name, encoder in encoders.items()}
    for support, queries in fewleaf.EpisodeSampler(crop, episodes=60).episodes():
        verdicts = []
        for taught, asked in FORMS:
            classifier.hold([examples[at] for at in support.flat], embeddings[taught][support.ravel()])
            verdicts.append(classifier.decide(embeddings[asked][queries.ravel()]))
        right = [each.probabilities.argmax(1).numpy() == crop.labels[queries.ravel()] for each in verdicts]
        same = [(each.answers == verdicts[0].answers).all(1).numpy() for each in verdicts]
        rows.append([right, same, [~each.answers.any(1).numpy() for each in verdicts]])
    return 100 * np.mean(rows, (0, 3)).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="builtin")
    options = parser.parse_args()
    classifier = TaughtClassifier(open_model(options.model, "cpu"))
    with patch.dict(os.environ, FEWLEAF_PRECISION="fp32"):
        encoders = {"fp32": open_model(options.model, "cpu").encoder, "int8": classifier.encoder}
    crops = np.array([one_crop(folder, classifier, encoders) for folder in sorted(options.data.iterdir())])
    print_header("taught in", "asked in", "accuracy", "same label as fp32", "`unknown`", "same label, worst crop")
    for form, means, least in zip(FORMS, crops.mean(0), crops.min(0), strict=True):
        print_row(*form, *(f"{value:.2f}" for value in (*means, least[1])))


if __name__ == "__main__":
    main()
