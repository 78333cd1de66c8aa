"""From the support alone: how sure to be, and how far away a photo must lie to be `unknown`.

The constants were chosen on the tuning crops; benchmarks/trust.py measures what they give.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.heads import FewShotHead, Support
from fewleaf.heads.base import compact

MOST_FOLDS, MOST_PHOTOS = 100, 500  # up to these, groups are left out one by one; above, in ten parts
_PRIOR_FACTOR, _FACTOR_SPREAD, _SITTING_FACTOR = 7.0, 0.25, 5.5
_PRIOR_SPREAD, _PRIOR_WEIGHT, _SPREADS_AWAY, _SPREADS_BETWEEN = 0.2, 6, 1.7, 1.3
_SITTING_SLACK, _MOST_SLACK = 0.1, 0.6
# For the built-in backbones: a log distance that is usual within a crop, and its part in the limit.
_USUAL_DISTANCE = {"lesion-vit": -2.1, "lesion-vit-pair": -2.2, "lesion-vit-large": -1.5, "lesion-vit-small": -2.3}
_USUAL_SHARE = 0.3
UNKNOWN_SLACK = {"normal": 0.0, "loose": 0.3, "off": 100.0}  # added to the limit


class Calibration(NamedTuple):
    inverse_temperature: float
    ood_threshold: float
    ood_spread: float


def compact_for(head: FewShotHead, embeddings: Tensor) -> Tensor:
    """In fewer dimensions, where the head sees only inner products and that saves time."""
    return compact(embeddings) if head.uses_inner_products and 4 * len(embeddings) < embeddings.shape[1] else embeddings


@torch.no_grad()
def held_out_logits(head: FewShotHead, support: Support, groups: np.ndarray) -> Tensor:
    """Each photo scored with its group left out. NaN where that would leave a class on no photo, or on all."""
    support = Support(compact_for(head, support.embeddings), support.labels)
    folds = torch.from_numpy(groups if groups.max() < MOST_FOLDS and len(groups) <= MOST_PHOTOS else groups % 10)
    logits = torch.full_like(support.labels, math.nan)
    for fold in folds.unique():
        held = folds == fold
        rest = Support(support.embeddings[~held], support.labels[~held])
        if rest.counts().all() and (rest.counts() < len(rest.labels)).all():
            logits[held] = head(rest, support.embeddings[held])
    return logits


def fit_inverse_temperature(own_logits: Tensor, held_out: Tensor, labels: Tensor, one_sitting: bool) -> float:
    """The factor on logits that best explains the held-out answers, pulled toward what suits most crops.

    That prior is in units of the support's own margin, so it carries over between heads.
    After one sitting the held-out answers are too good to go by.
    """
    centred = own_logits - own_logits.mean(-1, keepdim=True)
    margin = (centred * labels).sum(-1).mean() / (1 - 1 / labels.shape[1])
    if one_sitting:
        return _SITTING_FACTOR / margin.clamp_min(1e-6).item()
    steps = torch.linspace(-2, 2, 161)
    factors = _PRIOR_FACTOR / margin.clamp_min(1e-6) * steps.exp()
    scored = ~held_out.isnan().any(-1)
    held_out, truth = held_out[scored], labels[scored].argmax(-1)
    likelihood = -torch.stack([F.cross_entropy(factor * held_out, truth, reduction="sum") for factor in factors])
    return factors[(likelihood - (steps / _FACTOR_SPREAD) ** 2 / 2).argmax()].item()


def log_distances(unit_support: Tensor, unit_queries: Tensor) -> Tensor:
    """The log of the cosine distance to each support photo: (queries, support)."""
    return (1 - unit_queries @ unit_support.T).clamp_min(1e-6).log()


def fit_ood(
    distances: np.ndarray, groups: np.ndarray, labels: np.ndarray, one_sitting: bool, backbone: str
) -> tuple[float, float]:
    """The log distance beyond which a photo is `unknown`, and the spread of true photos' log distances.

    A class's examples may all be of one plant. So the limit is widened by how far apart the classes lie, which is
    about as far as a class strays on another day.
    """
    different = labels[:, None] != labels
    usual, spread = _nearest(distances, groups[:, None] != groups if groups.any() else different)
    if backbone in _USUAL_DISTANCE:
        widened = (1 - _USUAL_SHARE) * distances.mean(where=different) + _USUAL_SHARE * _USUAL_DISTANCE[backbone]
    else:
        between, spread_between = _nearest(distances, different)
        widened = between + _SPREADS_BETWEEN * spread_between
    least = usual + _SPREADS_AWAY * spread
    return float(np.clip(widened + _SITTING_SLACK * one_sitting, least, least + _MOST_SLACK)), spread


def _nearest(distances: np.ndarray, among: np.ndarray) -> tuple[float, float]:
    """The mean and spread of each photo's distance to its nearest."""
    nearest = distances.min(-1, where=among, initial=math.inf)
    scatter = len(nearest) * nearest.var() + _PRIOR_WEIGHT * _PRIOR_SPREAD**2
    return float(nearest.mean()), math.sqrt(scatter / (len(nearest) - 1 + _PRIOR_WEIGHT))
