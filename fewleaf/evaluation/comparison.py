"""Methods side by side: seeds pooled, and each one's paired difference from the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewleaf.evaluation.resampling import photo_variance
from fewleaf.evaluation.scoring import interval95

MEAN = "(mean)"


class Scores(NamedTuple):
    """The accuracy in each episode. Every method of an evaluation gets the same ones."""

    plain: np.ndarray
    resampled: np.ndarray  # empty where it was not scored, as is the next
    unbalanced: np.ndarray


class Method(NamedTuple):
    models: tuple[str, ...]  # runs that differ only in their seed
    head: str
    transductive: bool
    untrained: bool


@dataclass(frozen=True)
class Row:
    """`ci95` covers the draw of episodes, `ci95_photos` that of the photos too, and `sd` is over the seeds."""

    data: str
    shots: int
    model: str
    head: str
    transductive: bool
    untrained: bool
    seeds: int
    accuracy: float
    sd: float | None
    ci95: float
    ci95_photos: float | None
    best: bool
    difference: float
    difference_ci95: float
    difference_ci95_photos: float | None
    unbalanced_accuracy: float | None

    @property
    def label(self) -> str:
        return self.head + " (transductive)" * self.transductive + " (untrained)" * self.untrained


def compare(scores: Mapping[tuple[str, int, str, str], Scores], methods: Sequence[Method]) -> list[Row]:
    """`scores` are by data, shots, model and head. With several sets, their mean follows them as `MEAN`."""
    sets, shots = list(dict.fromkeys(key[0] for key in scores)), dict.fromkeys(key[1] for key in scores)
    rows = []
    for name, parts in [(each, [each]) for each in sets] + [(MEAN, sets)] * (len(sets) > 1):
        for k in shots:
            found = [[[scores[part, k, model, m.head] for model in m.models] for part in parts] for m in methods]
            rows += _rows(name, k, methods, found)
    return rows


def _rows(data: str, shots: int, methods: Sequence[Method], found: list[list[list[Scores]]]) -> list[Row]:
    """`found` is by method, set and seed."""
    pooled = [[Scores(*(np.mean(each, 0) for each in zip(*seeds, strict=True))) for seeds in sets] for sets in found]
    by_seed = [np.mean([[each.plain.mean() for each in seeds] for seeds in sets], 0) for sets in found]
    best = int(np.argmax([each.mean() for each in by_seed]))
    rows = []
    for method, own, seeds in zip(methods, pooled, by_seed, strict=True):
        gaps = [Scores(*map(np.subtract, ours, theirs)) for ours, theirs in zip(own, pooled[best], strict=True)]
        ci95, ci95_photos = _intervals(own)
        gap_ci95, gap_ci95_photos = _intervals(gaps)
        row = Row(
            data=data,
            shots=shots,
            model=method.models[0],
            head=method.head,
            transductive=method.transductive,
            untrained=method.untrained,
            seeds=len(seeds),
            accuracy=float(seeds.mean()),
            sd=float(seeds.std(ddof=1)) if len(seeds) > 1 else None,
            ci95=ci95,
            ci95_photos=ci95_photos,
            best=bool(seeds.mean() == by_seed[best].mean()),
            difference=float(seeds.mean() - by_seed[best].mean()),
            difference_ci95=gap_ci95,
            difference_ci95_photos=gap_ci95_photos,
            unbalanced_accuracy=float(np.mean([each.unbalanced for each in own])) if own[0].unbalanced.size else None,
        )
        rows.append(row)
    return rows


def _intervals(sets: Sequence[Scores]) -> tuple[float, float | None]:
    """Of the mean over the sets, which are independent."""
    episodes = sum(interval95(each.plain) ** 2 for each in sets)
    if not all(each.resampled.size for each in sets):
        return episodes**0.5 / len(sets), None
    photos = sum(1.96**2 * photo_variance(each.resampled) for each in sets)
    return episodes**0.5 / len(sets), (episodes + photos) ** 0.5 / len(sets)
