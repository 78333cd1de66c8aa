"""Suggested labels, unlabelled photos and untaught diseases. DATA holds tuning/ and sittings/.

Half of each crop is the card, and the other half is scored. Accuracy is the mean over classes, with `unknown` wrong.
"""

import resource
import sys
import time
from collections import defaultdict

import numpy as np
import torch

from benchmarks.crops import Crop, load_crops, parser_for
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.self_training import Unlabelled
from fewleaf.diagnosis.suggestion import choose
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.diagnosis.trust import assess


def with_and_without(
    classifier: TaughtClassifier, crop: Crop, support: np.ndarray, card: np.ndarray, scored: np.ndarray
) -> list[float]:
    """The accuracy with the card and without, and whether the range from `fit` holds the second."""
    found, rest = [], np.setdiff1d(card, support)
    for rows in (rest, rest[:0]):
        classifier.unlabelled = Unlabelled([crop.examples[at].digest for at in rows], crop.embeddings[rows])
        crop.teach(classifier, support)
        answers = classifier.decide(crop.embeddings[scored]).answers if classifier.calibration else None
        found.append(1 / len(crop.by_class(card)) if answers is None else crop.accuracy(classifier, scored, answers))
    limits = classifier.calibration and assess(classifier).expected_range
    return [*found, limits[0] <= found[1] <= limits[1] if limits else np.nan]


def labelling(classifier: TaughtClassifier, crop: Crop, draw: int, random: np.random.Generator) -> dict[str, list]:
    on_card = (random.permutation(crop.groups.max() + 1) % 2 == 0)[crop.groups[crop.rows]]
    card, scored, classes = crop.rows[on_card], crop.rows[~on_card], crop.labels.max() + 1
    five = crop.at_random(card, 5, random)
    rest = np.setdiff1d(card, five)
    common = rest[crop.labels[rest] == draw % classes]
    uneven = np.r_[common, random.choice(np.setdiff1d(rest, common), round(len(common) / 9), replace=False)]
    suggested = card[[at for at, _ in choose(crop.embeddings[card], None, 3 * classes)]]
    crop.teach(classifier, suggested)
    more = card[[at for at, _ in choose(crop.embeddings[card], classifier, 2 * classes)]]
    lessons = {
        "3 random": (crop.at_random(card, 3, random), card),
        "3 suggested": (suggested, card),
        "5 random": (five, card),
        "3 suggested, then 2 with `--with`": (np.r_[suggested, more], card),
        "5 random; one class is 90% of the card": (five, uneven),
        "5 neighbouring names": (crop.neighbours(card, 5, random), card),
    } | ({"sittings/": (crop.sitting, card)} if len(crop.sitting) else {})
    return {name: with_and_without(classifier, crop, *lesson, scored) for name, lesson in lessons.items()}


def finds_untaught(classifier: TaughtClassifier, crop: Crop, draw: int, random: np.random.Generator) -> list[bool]:
    """Whether ten suggestions hold the disease, and whether ten random photos do."""
    names = [crop.examples[rows[0]].name.casefold() for rows in crop.by_class(crop.rows)]
    diseases = [label for label, name in enumerate(names) if not name.startswith("healthy")]
    is_new = crop.labels[crop.rows] == diseases[draw % len(diseases)]
    support = crop.at_random(crop.rows[~is_new], 5, random)
    known = np.setdiff1d(crop.rows[~is_new], support)
    new = random.choice(crop.rows[is_new], round(len(known) / 19), replace=False)
    card = random.permutation(np.r_[known, new])
    crop.teach(classifier, support)
    chosen = [at for at, _ in choose(crop.embeddings[card], classifier, 10)]
    return [np.isin(card[chosen], new).any(), np.isin(card[:10], new).any()]


def time_large_card(classifier: TaughtClassifier, crops: dict[str, Crop], random: np.random.Generator) -> None:
    """Each embedding is a mix of two real ones."""
    crop = max(crops.values(), key=lambda each: len(each.rows))
    card = torch.empty(10_000, classifier.encoder.dim)
    for part in card.split(500):
        part.copy_(crop.embeddings[random.choice(crop.rows, (2, 500))].mean(0))
    crop.teach(classifier, crop.at_random(crop.rows, 5, random))
    print_header("10,000 photos, after embedding", "seconds", "peak GB of the process")
    for name, taught in (("suggest", None), ("suggest --with", classifier)):
        began = time.perf_counter()
        choose(card, taught, 15)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
        print_row(name, f"{time.perf_counter() - began:.1f}", f"{peak:.1f}")


def main() -> None:
    options = parser_for(__doc__, draws=12).parse_args()
    classifier, crops = load_crops(options.data, options.model)
    random, found = np.random.default_rng(options.seed), defaultdict(lambda: defaultdict(list))
    time_large_card(classifier, crops, random)
    for name, crop in crops.items():
        for draw in range(options.draws):
            for kind, pair in labelling(classifier, crop, draw, random).items():
                found[kind][name].append(pair)
    print_header(
        "labels for each class", "alone", "with `--unlabelled`", "least gain of a crop", "truth in `fit`'s range"
    )
    for kind, by_crop in found.items():
        results = 100 * np.array(list(by_crop.values()), float)
        (both, alone), told = results[..., :2].mean(1).T, results[..., 2][~np.isnan(results[..., 2])]
        inside = f"{told.mean():.0f}" if 2 * told.size > results[..., 2].size else "can't tell"
        print_row(kind, f"{alone.mean():.1f}", f"{both.mean():.1f}", f"{(both - alone).min():+.1f}", inside)
    rates = {
        name: np.mean([finds_untaught(classifier, crop, draw, random) for draw in range(5 * options.draws)], 0)
        for name, crop in crops.items()
        if crop.labels.max() > 1
    }
    print_header("an untaught disease is 5% of the card", "among ten suggestions", "among ten random photos")
    for name, pair in (rates | {"mean": np.mean(list(rates.values()), 0)}).items():
        print_row(name, *(f"{100 * each:.1f}" for each in pair))


if __name__ == "__main__":
    main()
