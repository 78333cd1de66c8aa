"""Ridge regression onto one-hot labels, solved in closed form (Bertinetto et al., 2019)."""

import torch
from torch import Tensor

from fewleaf.heads.base import FewShotHead, State, Support, centred


class RidgeHead(FewShotHead):
    """Works on unit vectors centred on the support. Every class weighs the same, whatever its size."""

    uses_inner_products = True
    alpha = 0.1
    scale = 10.0
    saturation = 20

    def adapt(self, support: Support) -> State:
        centre, counts, ways = support.centre(), support.counts(), support.labels.shape[-1]
        examples = centred(support.embeddings, centre)
        gram = examples @ examples.mT + torch.diag_embed(self.alpha * support.crowding().squeeze(-1))
        solver = "cpu" if gram.is_mps else gram.device  # on MPS, solve's gradient has been missing or wrong
        solved = torch.linalg.solve(gram.to(solver), support.labels.to(solver) - 1 / ways).to(gram.device)
        # New photos of a class with few examples score lower, by about this factor, however examples are weighted.
        shrinkage = (counts / (counts + self.saturation)).sqrt().unsqueeze(-2)
        return centre, examples.mT @ solved, self.scale * shrinkage.mean(-1, keepdim=True) / shrinkage

    def classify(self, state: State, queries: Tensor) -> Tensor:
        centre, weights, gains = state
        return gains * (centred(queries, centre) @ weights + 1 / gains.shape[-1])
