"""Ridge regression onto one-hot labels, solved in closed form (Bertinetto et al., 2019)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, Support


class RidgeHead(FewShotHead):
    """Works on unit vectors centred on the support. Every class weighs the same, whatever its size."""

    alpha = 0.1
    scale = 10.0
    saturation = 20

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        return self.adapt(support)(queries)

    def adapt(self, support: Support) -> Callable[[Tensor], Tensor]:
        unit = Support(F.normalize(support.embeddings, dim=-1), support.labels)
        centre, counts = unit.prototypes().mean(-2, keepdim=True), support.counts()
        ways = counts.shape[-1]
        examples = F.normalize(unit.embeddings - centre, dim=-1)
        crowding = support.labels @ (counts / counts.mean(-1, keepdim=True)).unsqueeze(-1)
        gram = examples @ examples.mT + torch.diag_embed(self.alpha * crowding.squeeze(-1))
        weights = examples.mT @ torch.linalg.solve(gram, support.labels - 1 / ways)
        # New photos of a class with few examples score lower, by about this factor, however examples are weighted.
        reach = (counts / (counts + self.saturation)).sqrt().unsqueeze(-2)
        gains = self.scale * reach.mean(-1, keepdim=True) / reach
        return lambda queries: gains * (F.normalize(F.normalize(queries, dim=-1) - centre, dim=-1) @ weights + 1 / ways)
