"""`unknown`, confidence and the expected accuracy, after random supports and after one sitting.

DATA holds tuning/ and sittings/.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage
import torch
from PIL import Image

from benchmarks.crops import Crop, load_crops, parser_for
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.calibration import UNKNOWN_SLACK
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.diagnosis.trust import assess

COLUMNS = {
    "accuracy": "accuracy",
    "leave one out": "leave one out",
    "unknown": "true photos `unknown`",
    "objects": "not leaves turned away",
    "other crops": "other crops turned away",
    "calibration": "calibration error",
    "silent": "can't tell",
    "inside": "truth in range",
    "width": "mean width",
    "wide": "25 points or wider",
    "high": "15 points too high",
}


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Over ten equal bins of confidence."""
    return np.abs(np.bincount((confidence * 10).astype(int).clip(0, 9), confidence - right)).sum() / len(right)


def not_leaves() -> list:
    pictures = sorted(path for path in Path(skimage.data_dir).iterdir() if path.suffix in (".png", ".jpg"))
    return pictures + [Image.new("RGB", (224, 224), colour) for colour in ("grey", "black", "white", "green")]


def measure(classifier: TaughtClassifier, crop: Crop, supports: list[np.ndarray], strangers: dict) -> dict[str, list]:
    found, confidence, right = defaultdict(list), [], []
    for support in supports:
        crop.teach(classifier, support)
        queries, trust = crop.apart_from(support), assess(classifier)
        chances, answers, _ = classifier.decide(crop.embeddings[queries])
        confidence += chances.amax(1).tolist()
        right += (chances.argmax(1).numpy() == crop.labels[queries]).tolist()
        truth = crop.accuracy(classifier, queries, answers)
        row = {name: 1 - classifier.decide(each).answers.any(1).numpy().mean() for name, each in strangers.items()}
        row |= {"accuracy": truth, "unknown": 1 - answers.any(1).numpy().mean(), "silent": not trust.expected_range}
        if None not in (held_out := [each["leave_one_out_accuracy"] for each in trust.classes]):
            row["leave one out"] = np.mean(held_out)
        row["high"] = (trust.expected_accuracy or 0) >= truth + 0.15
        if trust.expected_range:
            low, high = trust.expected_range
            row |= {"inside": low <= truth <= high, "width": high - low, "wide": high - low >= 0.25}
        for name, value in row.items():
            found[name].append(value)
    return found | {"calibration": [calibration_error(np.array(confidence), np.array(right))]}


def cells(rows: list[dict[str, list]]) -> list[str]:
    """Means over all the supports, of which every crop has as many."""
    values = {name: [value for row in rows for value in row.get(name, [])] for name in COLUMNS}
    return [
        "-" if not each else f"{np.mean(each):.3f}" if name == "calibration" else f"{100 * np.mean(each):.1f}"
        for name, each in values.items()
    ]


def main() -> None:
    parser = parser_for(__doc__, draws=40)
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--unknown", choices=UNKNOWN_SLACK, default="normal")
    parser.add_argument("--crops", action="store_true", help="also give a row for each crop")
    options = parser.parse_args()
    classifier, crops = load_crops(options.data, options.model)
    classifier.set_unknown(options.unknown)
    objects, random, found = (
        classifier.encoder.embed(not_leaves()),
        np.random.default_rng(options.seed),
        defaultdict(dict),
    )
    for name, crop in crops.items():
        others = torch.cat([other.embeddings[other.rows[::8]] for other in crops.values() if other is not crop])
        nameless = replace(crop, examples=[each._replace(name="photo", taken="") for each in crop.examples])
        spread = [crop.at_random(crop.rows, options.shots, random) for _ in range(options.draws)]
        runs = [crop.neighbours(crop.rows, options.shots, random) for _ in range(options.draws // 2)]
        sitting = [crop.sitting] * bool(len(crop.sitting))
        for kind, photos, supports in (
            ("random", crop, spread),
            ("neighbouring names", crop, runs),
            ("sittings/", crop, sitting),
            ("random, renamed", nameless, spread),
            ("neighbouring names, renamed", nameless, runs),
            ("sittings/, renamed", nameless, sitting),
        ):
            if supports:
                found[kind][name] = measure(classifier, photos, supports, {"objects": objects, "other crops": others})
    print_header("support", *COLUMNS.values(), "`unknown`, worst crop")
    for kind, rows in found.items():
        worst = max(np.mean(row["unknown"]) for row in rows.values())
        print_row(kind, *cells(list(rows.values())), f"{100 * worst:.1f}")
        for name, row in rows.items() if options.crops else ():
            print_row(f"- {name}", *cells([row]), "")


if __name__ == "__main__":
    main()
