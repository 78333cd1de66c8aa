"""Counting each class in each plot."""

from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np

from fewleaf.errors import FewleafError
from fewleaf.trial.columns import INCIDENCE
from fewleaf.trial.intervals import Estimate, blend, prediction_powered, wilson

COUNTED, CORRECTED = "classifier answers", "corrected by checked sample"
Answers = Mapping[Path, frozenset | None]  # None for `unknown`. An unreadable photo is absent.
_BEYOND_CHANCE = 5  # standard deviations


def incidence_rows(
    plots: Sequence[Sequence[Path]], classes: Sequence[Any], answers: Answers, truths: Mapping[Path, frozenset] | None
) -> Iterator[list[dict[str, Any]]]:
    """For each plot, a row for each class."""
    counts = np.zeros((len(classes), len(plots), 3, 3), int)  # [no, yes, unchecked][no, yes, unknown]
    for at, photos in enumerate(plots):
        for photo in filter(answers.__contains__, photos):
            truth, answer = (
                [2 if said is None else int(name in said) for name in classes]
                for said in ((truths or {}).get(photo), answers[photo])
            )
            counts[np.arange(len(classes)), at, truth, answer] += 1
    if truths is not None:
        _require_random(counts, classes)
    everywhere = counts[:, :, :2, :2].sum(1)
    for at, photos in enumerate(plots):
        rows = []
        for name, own, checked in zip(classes, counts[:, at], everywhere, strict=True):
            no, yes, unknown = own.sum(0).tolist()
            estimate = wilson(yes, no + yes) if truths is None else _corrected(own, checked)
            apart = unknown, len(photos) - no - yes - unknown, int(own[:2].sum())
            cells = name, no + yes, yes, *estimate, *apart, COUNTED if truths is None else CORRECTED
            rows.append(dict(zip(INCIDENCE, cells, strict=True)))
        yield rows


def _corrected(own: np.ndarray, everywhere: np.ndarray) -> Estimate:
    """The `unknown` photos may be the sickest, so they are a stratum that only their checked ones speak for."""
    answered = prediction_powered(own[2, :2], own[:2, :2], everywhere - own[:2, :2])
    unknown = wilson(int(own[1, 2]), int(own[:2, 2].sum()))
    return blend(answered, unknown, float(own[:, 2].sum() / max(1, own.sum())))


def _require_random(counts: np.ndarray, classes: Sequence[Any]) -> None:
    """Photos that were picked for their answer would lend other plots a wrong error rate."""
    if not counts[:, :, :2].any():
        raise FewleafError("None of the checked photos is readable and in a plot. Check a random sample of those.")
    for name, each in zip(classes, counts[..., :2], strict=True):
        total, checked = each.sum((1, 2)).clip(1), each[:, :2].sum((1, 2))
        share, found = each[..., 1].sum(1) / total, each[:, :2, 1].sum()
        variance = checked * share * (1 - share) * (total - checked) / (total - 1).clip(1)  # hypergeometric
        if len(each) > 1 and abs(found - checked @ share) > _BEYOND_CHANCE * sqrt(variance.sum() + 1):
            raise FewleafError(
                f"The checked photos are no random sample: {found} of them were called {name!r}, where chance would "
                f"give about {checked @ share:.0f}. Check photos that are drawn at random, whatever their answer."
            )
