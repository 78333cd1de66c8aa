"""How often a trial's intervals hold the true incidence. DATA holds tuning/.

A classifier is taught five photos a class. Plots are drawn, with replacement, from the crop's other photos: one class
at a known rate, and the rest in a mix of the plot's own.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.examples import make_examples
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.model.opening import open_model
from fewleaf.trial.incidence import incidence_rows

RATES = (0.05, 0.1, 0.2, 0.35, 0.5)


class Design(NamedTuple):
    plots: int
    photos: int  # in each
    checked: int  # in all
    unlike: bool = False  # each plot sees only one half of each class, cut along the way that its photos differ most


DESIGNS = {
    "1 plot of 1,000, 30 checked": Design(1, 1000, 30),
    "1 plot of 1,000, 100 checked": Design(1, 1000, 100),
    "5 plots of 200, 100 checked": Design(5, 200, 100),
    "25 plots of 40, 100 checked": Design(25, 40, 100),
    "25 plots of 8, 30 checked": Design(25, 8, 30),
    "5 unlike plots of 200, 100 checked": Design(5, 200, 100, True),
    "25 unlike plots of 40, 100 checked": Design(25, 40, 100, True),
}


def draw_plot(pools: list[np.ndarray], rate: float, target: int, size: int, random: np.random.Generator) -> np.ndarray:
    mix = np.insert((1 - rate) * random.dirichlet(np.ones(len(pools) - 1)), target, rate)
    return np.concatenate([random.choice(*each) for each in zip(pools, random.multinomial(size, mix), strict=True)])


def one_trial(
    design: Design, pools: list[np.ndarray], labels: np.ndarray, said: list, number: int, random: np.random.Generator
) -> list[tuple[float, list[float]]]:
    """For each plot its rate, and whether the interval holds it, its width and the error: counted, then corrected."""
    target, rates = random.integers(len(pools)), [RATES[(number + at) % len(RATES)] for at in range(design.plots)]
    seen = ([np.array_split(pool, 2)[random.integers(2)] if design.unlike else pool for pool in pools] for _ in rates)
    drawn = np.concatenate([draw_plot(*each, target, design.photos, random) for each in zip(seen, rates, strict=True)])
    answers = {at: said[photo] for at, photo in enumerate(drawn)}
    truths = {at: {labels[drawn[at]]} for at in random.choice(len(drawn), design.checked, replace=False)}
    plots, found = np.arange(len(drawn)).reshape(design.plots, -1).tolist(), [[] for _ in rates]
    for checked in (None, truths):
        for scores, rate, (row,) in zip(found, rates, incidence_rows(plots, [target], answers, checked), strict=True):
            value, low, high = (np.nan if row[key] is None else row[key] for key in ("incidence", "ci_low", "ci_high"))
            scores += [low <= rate <= high, high - low, value - rate]
    return list(zip(rates, found, strict=True))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=20, help="classifiers for each crop")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    classifier, random = TaughtClassifier(open_model("builtin")), np.random.default_rng(options.seed)
    found, by_crop = defaultdict(list), defaultdict(list)
    for folder in sorted((options.data / "tuning").iterdir()):
        collection = fewleaf.load_collection(folder)
        labels, embeddings = collection.labels, classifier.encoder.embed(collection.photos)
        examples = make_examples(collection.paths, labels.tolist(), [""] * len(collection)).examples
        members = [np.flatnonzero(labels == label) for label in range(len(collection.classes))]
        spread = (torch.linalg.svd(embeddings[at] - embeddings[at].mean(0), False).U[:, 0] for at in members)
        members = [at[along.argsort().numpy()] for at, along in zip(members, spread, strict=True)]
        for support, _ in fewleaf.EpisodeSampler(collection, episodes=options.draws, seed=options.seed).episodes():
            classifier.hold([examples[at] for at in support.flat], embeddings[support.ravel()])
            said = [{int(row.argmax())} if row.any() else None for row in classifier.decide(embeddings).answers.numpy()]
            pools = [at[~np.isin(collection.groups[at], collection.groups[support])] for at in members]
            for name, design in DESIGNS.items():
                for number in range(max(1, len(RATES) // design.plots) * (1 + (design.plots < 25))):
                    for rate, scores in one_trial(design, pools, labels, said, number, random):
                        found[name, rate].append(scores)
                        by_crop[name, folder.name].append(scores[3])
    for title, first in (("counted", 0), ("corrected", 3)):
        print_header(title, *(f"holds {rate:.0%}" for rate in RATES), "width", "error", "bias at 5%")
        for name in DESIGNS:
            each = np.array([found[name, rate] for rate in RATES], float)[..., first : first + 3]
            points = np.nanmean(each[..., 1]), np.nanmean(abs(each[..., 2])), np.nanmean(each[0, :, 2])
            print_row(name, *(f"{share:.0%}" for share in each[..., 0].mean(1)), *(f"{100 * x:.1f}" for x in points))
    print_header("corrected", "the crop that holds least")
    for name in DESIGNS:
        share, crop = min((np.mean(held), crop) for (design, crop), held in by_crop.items() if design == name)
        print_row(name, f"{crop}, {share:.0%}")


if __name__ == "__main__":
    main()
