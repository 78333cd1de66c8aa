"""The accuracy to expect on new photos, from a few held-out answers.

Counting 25 answers is some 10 points out. So their margins and confidence are used too, and the result is weighed
against what is usual for a crop's diseases. With more photos, both aids fade.
"""

import numpy as np
import scipy

_SKILL = np.arange(400) / 400  # from chance to no mistakes
_USUAL_SKILL, _UNUSUAL = (6.5, 2.8), 0.1  # a beta distribution, and the chance that the classes are not of that kind
_SMOOTHING = 10  # photos
_MASS, _USEFUL_WIDTH, _LEAST_MASS = 0.94, 0.24, 0.8


def expect(
    margins: np.ndarray, confidence: np.ndarray, truth: np.ndarray, groups: int
) -> tuple[float, tuple[float, float]]:
    """The mean over classes, and its range. A margin is the true class's logit less the best other's."""
    weights, chance = 1 / np.bincount(truth)[truth], 1 / (truth.max() + 1)
    blur, mean = min(1, _SMOOTHING / groups), np.average(margins, weights=weights)
    spread = np.sqrt(blur * np.cov(margins, aweights=weights, ddof=0)) + 1e-9
    smoothed = scipy.special.ndtr((mean + (margins - mean) * np.sqrt(1 - blur)) / spread)
    seen = np.average(smoothed + np.sqrt(blur) / 2 * (confidence - smoothed), weights=weights)
    # Where classes differ in size, the small ones decide how much is known.
    evidence = groups * weights.sum() ** 2 / np.square(weights).sum() / len(weights)

    accuracy = chance + _SKILL * (1 - chance)
    usual = _SKILL ** (_USUAL_SKILL[0] - 1) * (1 - _SKILL) ** (_USUAL_SKILL[1] - 1)
    belief = scipy.special.softmax(
        np.log((1 - _UNUSUAL) * usual / usual.mean() + _UNUSUAL)
        + evidence * (seen * np.log(accuracy) + (1 - seen) * np.log1p(-accuracy))
    )
    # The likeliest accuracies, down to a width that still says something, unless too little lies within it.
    order = np.argsort(-belief)
    mass, low, high = belief[order].cumsum(), *(each.accumulate(accuracy[order]) for each in (np.minimum, np.maximum))
    full, narrow = np.searchsorted(mass, _MASS), np.searchsorted(high - low, _USEFUL_WIDTH) - 1
    at = min(full, narrow) if mass[narrow] >= _LEAST_MASS else full
    return float(np.clip(belief @ accuracy, low[at], high[at])), (float(low[at]), float(high[at]))
