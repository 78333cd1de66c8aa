"""Estimates with 95% intervals.

Prediction-powered inference (Angelopoulos et al., 2023) corrects a model's many answers by its errors on a few checked
ones. Its normal interval has no width when the sample shows no error, and needs a sample in every plot. So here the
checked photos and the answers share one likelihood. On a single plot its maximum is the power-tuned estimate of PPI++.
"""

from collections.abc import Sequence
from math import hypot, log, sinh, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import stdtrit

Z = 1.959964
# A classifier errs differently from plot to plot, so all the other plots' checked photos count as at most this many.
MOST_BORROWED = 20
_TINY = 1e-6
_RIGHT_UNLESS_SHOWN = np.array([[0.01, _TINY], [_TINY, 0.01]])


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None


def wilson(count: int, total: int) -> Estimate:
    if not total:
        return Estimate()
    centre, reach = count + Z**2 / 2, Z * sqrt(count * (total - count) / total + Z**2 / 4)
    low, high = ((centre + side * reach) / (total + Z**2) for side in (-1, 1))
    return Estimate(count / total, low if count else 0.0, high if count < total else 1.0)


def student(shares: Sequence[float]) -> Estimate:
    """The mean. One value gives no interval."""
    if len(shares) < 2:
        return Estimate(*shares)
    mean, reach = fmean(shares), float(stdtrit(len(shares) - 1, 0.975)) * stdev(shares) / sqrt(len(shares))
    return Estimate(mean, max(0.0, mean - reach), min(1.0, mean + reach))


def prediction_powered(answers: np.ndarray, checked: np.ndarray, elsewhere: np.ndarray) -> Estimate:
    """`answers` counts a plot's unchecked photos as [no, yes]. `checked` counts its checked ones as [truth][answer],
    and `elsewhere` those of the other plots."""
    truths = checked.sum(1)
    if not answers.any():
        return wilson(int(truths[1]), int(truths.sum()))
    errors = checked + elsewhere / (1 + elsewhere.sum(1, keepdims=True) / MOST_BORROWED)
    value = round(_Likelihood(truths + _TINY, errors + _RIGHT_UNLESS_SHOWN, answers + _TINY).best(), 5)
    # Half a photo in every cell, so that a sample without an error does not pass for a classifier without one.
    wary = _Likelihood(truths + 0.25, errors + 0.5, answers + 0.25)
    best = wary.best()
    floor = wary(best) - Z**2 / 2
    low, high = (
        round(end) if wary(end) >= floor else brentq(lambda rate: wary(rate) - floor, end, best, xtol=1e-6)
        for end in (1e-4, 1 - 1e-4)
    )
    return Estimate(value, float(min(low, value) * bool(value)), float(1 if value == 1 else max(high, value)))


def blend(first: Estimate, second: Estimate, share: float) -> Estimate:
    """Of two strata together, with `share` in the second. One without an estimate could lie anywhere."""
    if first.value is None or not share:
        return second if share else first
    parts = np.array([first, (first.value, 0, 1) if second.value is None else second])
    weighted = parts * [[1 - share], [share]]
    value, (_, below, above) = float(weighted[:, 0].sum()), (weighted - weighted[:, :1]).T
    return Estimate(value, max(0.0, value - hypot(*below)), min(1.0, value + hypot(*above)))


class _Likelihood:
    """Of an incidence, under the sensitivity and specificity that suit it best. Every count is [no, yes]."""

    def __init__(self, truths: np.ndarray, errors: np.ndarray, answers: np.ndarray) -> None:
        self.truths, self.counts = truths.tolist(), [*errors.tolist(), answers.tolist()]

    def __call__(self, rate: float) -> float:
        # The chance of a yes mixes those for the two truths. A Lagrange multiplier holds the three to that.
        parts = list(zip(self.counts, (1 - rate, rate, -1), strict=True))

        def gap(pull: float) -> float:
            return sum(weight * _pulled(no, yes, sinh(pull) * weight)[1] for (no, yes), weight in parts)

        pull = sinh(brentq(gap, -30, 30, xtol=1e-9))
        total = self.truths[0] * log(1 - rate) + self.truths[1] * log(rate)
        for (no, yes), weight in parts:
            against, chance = _pulled(no, yes, pull * weight)
            total += no * log(against) + yes * log(chance) + pull * weight * chance
        return total

    def best(self) -> float:
        return float(minimize_scalar(lambda rate: -self(rate), bounds=(0, 1), options={"xatol": 1e-6}).x)


def _pulled(no: float, yes: float, pull: float) -> tuple[float, float]:
    """1 - x and x, for the x that maximises no log(1 - x) + yes log(x) + pull x."""
    if pull > 0:
        return _pulled(yes, no, -pull)[::-1]
    chance = 2 * yes / (no + yes - pull + sqrt((yes - no + pull) ** 2 + 4 * no * yes))
    return 1 - chance, chance
