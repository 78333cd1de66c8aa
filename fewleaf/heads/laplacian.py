"""LaplacianShot (Ziko et al., 2020): the nearest prototype wins, but queries that lie close should agree."""

import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, Support, centred, softmax
from fewleaf.heads.prototype import nearness


class LaplacianHead(FewShotHead):
    is_transductive = uses_inner_products = True
    neighbours, agreement, steps = 2, 0.1, 20

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        centre = support.centre()
        support, queries = Support(centred(support.embeddings, centre), support.labels), centred(queries, centre)
        alike = queries @ queries.mT
        nearest = alike.topk(min(self.neighbours + 1, alike.shape[-1])).indices[..., 1:]
        links = torch.zeros_like(alike).scatter(-1, nearest, self.agreement)
        logits = own = nearness(queries, _rectified(support, queries))
        for _ in range(self.steps):
            logits = own + links @ softmax(logits)
        return logits


def _rectified(support: Support, queries: Tensor) -> Tensor:
    """Prototypes that also take in the queries nearest to them (Liu et al., 2020)."""
    shifted = queries + support.embeddings.mean(-2, keepdim=True) - queries.mean(-2, keepdim=True)
    photos, known = torch.cat([support.embeddings, shifted], -2), support.labels.shape[-2]
    cosines = photos @ F.normalize(support.prototypes(), dim=-1).mT / photos.norm(dim=-1, keepdim=True)
    guesses = F.one_hot(cosines[..., known:, :].argmax(-1), cosines.shape[-1])
    return Support(photos, cosines.exp() * torch.cat([support.labels, guesses], -2)).prototypes()
