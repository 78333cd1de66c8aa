"""How closely exported classifiers, and the fp32 path, agree with `predict`. DATA holds a folder for each crop."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.data.framing import read_square


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--crops", nargs="+", default=["beans"])
    options = parser.parse_args()
    print_header(
        "crop",
        "form",
        "photos",
        "agrees with `predict`",
        "accuracy",
        "largest change in a probability",
        "photos/s",
        "MB",
    )
    for name in options.crops:
        crop = fewleaf.load_collection(options.data / name)
        paths, labels = np.array(crop.paths), np.array(crop.classes)[crop.labels]
        taught = np.isin(range(len(crop)), fewleaf.EpisodeSampler(crop).episode(0).support)
        classifier, truth = fewleaf.FewShotClassifier().fit(paths[taught], labels[taught]), labels[~taught]
        diagnoses = list(classifier.classifier_.diagnose(paths[~taught], cached=True))
        answers, chances = np.array([d.label for d in diagnoses]), [list(d.probabilities.values()) for d in diagnoses]
        print_row(name, "`predict`", len(truth), "", f"{(answers == truth).mean():.1%}", "", "", "")
        photos = np.stack([read_square(path, 224) for path in paths[~taught]])
        for form in ("fp32", "int8"):
            with tempfile.TemporaryDirectory() as scratch:
                fewleaf.export_onnx(classifier.classifier_, file := Path(scratch) / "model.onnx", int8=form == "int8")
                settings = onnxruntime.SessionOptions()
                settings.intra_op_num_threads = torch.get_num_threads()
                session, size, began = (
                    onnxruntime.InferenceSession(file, settings),
                    file.stat().st_size,
                    time.perf_counter(),
                )
            outputs = [session.run(["label", "probabilities"], {"photos": photo[None]}) for photo in photos]
            rate, (given, probabilities) = (
                len(photos) / (time.perf_counter() - began),
                map(np.concatenate, zip(*outputs, strict=True)),
            )
            shares = (f"{(given == each).mean():.1%}" for each in (answers, truth))
            change = f"{np.abs(probabilities - chances).max():.3f}"
            print_row(name, f"ONNX, {form}", len(truth), *shares, change, f"{rate:.1f}", f"{size / 1e6:.0f}")


if __name__ == "__main__":
    main()
