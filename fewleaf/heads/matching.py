"""Matching networks (Vinyals et al., 2016): a query attends to every example, and takes their labels.

This is the paper's form with cosine attention and no full context embeddings.
"""

from torch import Tensor
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, State, Support


class MatchingHead(FewShotHead):
    uses_inner_products = True
    scale = 30.0

    def adapt(self, support: Support) -> State:
        return F.normalize(support.embeddings, dim=-1), support.labels / support.counts().unsqueeze(-2)

    def classify(self, state: State, queries: Tensor) -> Tensor:
        examples, votes = state
        return ((self.scale * (F.normalize(queries, dim=-1) @ examples.mT)).softmax(-1) @ votes).log()
