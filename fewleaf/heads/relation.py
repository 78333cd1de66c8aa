"""Relation networks (Sung et al., 2018): the comparison itself is learned."""

from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, Support


class RelationHead(FewShotHead):
    """An MLP on concat(query, prototype). The relation score is the logit's sigmoid."""

    def __init__(self, dim: int, hidden: int = 256) -> None:
        super().__init__(dim)
        self.pair = nn.Linear(2 * dim, hidden)
        self.score = nn.Linear(hidden, 1)

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        # The first layer is linear in the concatenation, so each side is projected once and not once a pair.
        for_query, for_prototype = self.pair.weight.chunk(2, dim=1)
        prototypes = F.linear(support.prototypes(), for_prototype, self.pair.bias)
        pairs = F.linear(queries, for_query).unsqueeze(-2) + prototypes.unsqueeze(-3)
        return self.score(pairs.relu()).squeeze(-1)
