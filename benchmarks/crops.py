"""The tuning crops, embedded once, and supports drawn from them as people would take them."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import fewleaf
from fewleaf.diagnosis.examples import Example, make_examples
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.model.opening import open_model


@dataclass
class Crop:
    examples: list[Example]
    embeddings: Tensor
    labels: np.ndarray
    groups: np.ndarray
    rows: np.ndarray  # of tuning/, in the order of their names
    sitting: np.ndarray  # the rows of sittings/, if it has this crop

    def teach(self, classifier: TaughtClassifier, rows: np.ndarray) -> None:
        classifier.hold([self.examples[at] for at in rows], self.embeddings[rows])

    def by_class(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows[self.labels[rows] == label] for label in range(self.labels.max() + 1)]

    def at_random(self, rows: np.ndarray, shots: int, random: np.random.Generator) -> np.ndarray:
        return np.concatenate([random.choice(each, shots, replace=False) for each in self.by_class(rows) if len(each)])

    def neighbours(self, rows: np.ndarray, shots: int, random: np.random.Generator) -> np.ndarray:
        """A run of names in each class."""
        return np.concatenate([each[random.integers(len(each) - shots + 1) :][:shots] for each in self.by_class(rows)])

    def apart_from(self, support: np.ndarray) -> np.ndarray:
        return self.rows[~np.isin(self.groups[self.rows], self.groups[support])]

    def accuracy(self, classifier: TaughtClassifier, rows: np.ndarray, answers: Tensor) -> float:
        """The mean over classes. `answers` are (rows, classes taught) of booleans."""
        right = (answers.numpy() & (self.labels[rows, None] == np.array(classifier.classes))).any(1)
        return float(np.mean(np.bincount(self.labels[rows], right) / np.bincount(self.labels[rows])))


def parser_for(description: str | None, draws: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--draws", type=int, default=draws, help="supports for each crop")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def load_crops(data: Path, model: str) -> tuple[TaughtClassifier, dict[str, Crop]]:
    torch.set_grad_enabled(False)
    classifier, crops = TaughtClassifier(open_model(model)), {}
    for folder in sorted((data / "tuning").iterdir()):
        parts = [fewleaf.load_collection(each) for each in (folder, data / "sittings" / folder.name) if each.is_dir()]
        photos = [photo for part in parts for photo in part.photos]
        if {photo.digest for photo in photos} & classifier.provenance.digests:
            print(f"{folder.name} is left out: the model learned from it.")
            continue
        labels = np.concatenate([part.labels for part in parts])
        names = [part.relative(path) for part in parts for path in part.paths]
        examples = make_examples([photo.path for photo in photos], labels.tolist(), [""] * len(photos), names).examples
        assert len(examples) == len(photos), "a photo is in both tuning/ and sittings/"
        rows = sorted(range(len(parts[0])), key=lambda at: re.sub(r"\d+", lambda n: n[0].zfill(9), names[at]))
        groups = np.unique([photo.group for photo in photos], return_inverse=True)[1]
        embeddings, sitting = classifier.encoder.embed(photos), np.arange(len(rows), len(photos))
        crops[folder.name] = Crop(examples, embeddings, labels, groups, np.array(rows), sitting)
    return classifier, crops
