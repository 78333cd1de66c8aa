"""The fp32 and int8 exports against `predict`. DATA holds a folder for each crop."""

import argparse
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.export import build_onnx
from fewleaf.model.classifier import Classifier


def five_shot(folder: Path, model: str, count: int, seed: int = 0) -> tuple[Classifier, np.ndarray, np.ndarray]:
    """A classifier of five photos a class, and the paths and labels of `count` other photos."""
    crop = fewleaf.load_collection(folder)
    paths, labels = np.array(crop.paths), np.array(crop.classes)[crop.labels]
    order = np.random.default_rng(seed).permutation(len(crop))
    taught = np.concatenate([order[labels[order] == name][:5] for name in crop.classes])
    others = order[~np.isin(order, taught)][:count]
    classifier = fewleaf.FewShotClassifier(model, device="cpu").fit(paths[taught], labels[taught]).classifier_
    return classifier, paths[others], labels[others]


def from_arguments(description: str, crop: str, model: str, photos: int) -> tuple[Classifier, np.ndarray, np.ndarray]:
    """`five_shot` as the command line says, with these defaults."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--crop", default=crop)
    parser.add_argument("--model", default=model)
    parser.add_argument("--photos", type=int, default=photos)
    options = parser.parse_args()
    return five_shot(options.data / options.crop, options.model, options.photos)


def main() -> None:
    classifier, paths, truth = from_arguments(__doc__, "beans", "builtin", 100)
    diagnoses = list(classifier.diagnose(paths, cached=True))
    answers, chances = np.array([d.label for d in diagnoses]), [list(d.probabilities.values()) for d in diagnoses]
    photos = np.stack([classifier.encoder.read(path) for path in paths])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    print_header("form", "same label as `predict`", "accuracy", "largest change in a probability", "photos/s", "MB")
    print_row("`predict`", "", f"{(answers == truth).mean():.1%}", "", "", "")
    for form in ("fp32", "int8"):
        graph = build_onnx(classifier, int8=form == "int8")
        session, began = onnxruntime.InferenceSession(graph, settings), time.perf_counter()
        outputs = [session.run(["label", "probabilities"], {"photos": photo[None]}) for photo in photos]
        rate = len(photos) / (time.perf_counter() - began)
        given, probabilities = map(np.concatenate, zip(*outputs, strict=True))
        same, change = f"{(given == answers).sum()} of {len(paths)}", f"{np.abs(probabilities - chances).max():.3f}"
        print_row(form, same, f"{(given == truth).mean():.1%}", change, f"{rate:.1f}", f"{len(graph) / 1e6:.0f}")


if __name__ == "__main__":
    main()
