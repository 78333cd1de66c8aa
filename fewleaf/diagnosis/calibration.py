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

MOST_FOLDS, MOST_PHOTOS = 100, 500  # up to these, groups are left out one by one; above, in ten parts
_PRIOR_FACTOR, _FACTOR_SPREAD = 8.0, 0.25
_PRIOR_SPREAD, _PRIOR_WEIGHT, _SPREADS_AWAY = 0.2, 6, 2.2


class Calibration(NamedTuple):
    inverse_temperature: float
    ood_threshold: float
    ood_spread: float


@torch.no_grad()
def held_out_logits(head: FewShotHead, support: Support, groups: np.ndarray) -> Tensor:
    """Each photo scored with its group left out. NaN where that would leave a class with no photo."""
    folds = torch.from_numpy(groups if groups.max() < MOST_FOLDS and len(groups) <= MOST_PHOTOS else groups % 10)
    logits = torch.full_like(support.labels, math.nan)
    for fold in folds.unique():
        held = folds == fold
        rest = Support(support.embeddings[~held], support.labels[~held])
        if rest.counts().all():
            logits[held] = head(rest, support.embeddings[held])
    return logits


def fit_inverse_temperature(own_logits: Tensor, held_out: Tensor, labels: Tensor) -> float:
    """The factor on logits that best explains the held-out answers, pulled toward what suits most crops.

    That prior is in units of the support's own margin, so it carries over between heads.
    """
    centred = own_logits - own_logits.mean(-1, keepdim=True)
    margin = (centred * labels).sum(-1).mean() / (1 - 1 / labels.shape[1])
    steps = torch.linspace(-2, 2, 161)
    factors = _PRIOR_FACTOR / margin.clamp_min(1e-6) * steps.exp()
    scored = ~held_out.isnan().any(-1)
    held_out, truth = held_out[scored], labels[scored].argmax(-1)
    likelihood = -torch.stack([F.cross_entropy(factor * held_out, truth, reduction="sum") for factor in factors])
    return factors[(likelihood - (steps / _FACTOR_SPREAD) ** 2 / 2).argmax()].item()


def log_distances(unit_support: Tensor, unit_queries: Tensor) -> Tensor:
    """The log of the cosine distance to each support photo: (queries, support)."""
    return (1 - unit_queries @ unit_support.T).clamp_min(1e-6).log()


def fit_ood(unit_support: Tensor, groups: np.ndarray) -> tuple[float, float]:
    """The log distance beyond which a photo is `unknown`, and the spread of true photos' log distances."""
    distances = log_distances(unit_support, unit_support)
    others = torch.from_numpy(groups[:, None] != groups if groups.any() else ~np.eye(len(groups), dtype=bool))
    nearest = distances.masked_fill(~others, math.inf).amin(-1)
    scatter = (nearest - nearest.mean()).square().sum().item()
    spread = math.sqrt((scatter + _PRIOR_WEIGHT * _PRIOR_SPREAD**2) / (len(nearest) - 1 + _PRIOR_WEIGHT))
    return nearest.mean().item() + _SPREADS_AWAY * spread, spread
