"""Ridge regression onto one-hot labels, solved in closed form (Bertinetto et al., 2019)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, State, Support


class RidgeHead(FewShotHead):
    """Works on unit vectors centred on the support. Every class weighs the same, whatever its size."""

    alpha = 0.1
    scale = 10.0
    saturation = 20

    def adapt(self, support: Support) -> State:
        unit = Support(F.normalize(support.embeddings, dim=-1), support.labels)
        centre, counts = unit.prototypes().mean(-2, keepdim=True), support.counts()
        ways = counts.shape[-1]
        examples = F.normalize(unit.embeddings - centre, dim=-1)
        crowding = support.labels @ (counts / counts.mean(-1, keepdim=True)).unsqueeze(-1)
        gram = examples @ examples.mT + torch.diag_embed(self.alpha * crowding.squeeze(-1))
        solver = "cpu" if gram.is_mps else gram.device  # on MPS, solve's gradient has been missing or wrong
        solved = torch.linalg.solve(gram.to(solver), support.labels.to(solver) - 1 / ways).to(gram.device)
        # New photos of a class with few examples score lower, by about this factor, however examples are weighted.
        shrinkage = (counts / (counts + self.saturation)).sqrt().unsqueeze(-2)
        return centre, examples.mT @ solved, self.scale * shrinkage.mean(-1, keepdim=True) / shrinkage

    def classify(self, state: State, queries: Tensor) -> Tensor:
        centre, weights, gains = state
        return gains * (F.normalize(F.normalize(queries, dim=-1) - centre, dim=-1) @ weights + 1 / gains.shape[-1])
