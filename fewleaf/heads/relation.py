"""Relation networks (Sung et al., 2018): the comparison itself is learned."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, Support


class RelationHead(FewShotHead):
    """An MLP on concat(query, prototype). The relation score is the logit's sigmoid."""

    loss = "mse"

    def __init__(self, dim: int, hidden: int = 256) -> None:
        super().__init__(dim)
        self.pair = nn.Linear(2 * dim, hidden)
        self.score = nn.Linear(hidden, 1)

    @torch.no_grad()
    def initialise(self, source: Support) -> None:
        """From a random start it learns to know the source's classes, not to compare. So it starts as a distance.

        relu(A(q - p)) + relu(A(p - q)) is |A(q - p)|, and A spans the source's leading principal directions.
        """
        embeddings, half = source.embeddings.cpu(), self.pair.out_features // 2
        _, spreads, directions = torch.linalg.svd(embeddings - embeddings.mean(0), full_matrices=False)
        rank = min(half, int((spreads > 1e-4 * spreads[0]).sum()))
        left, _, right = torch.linalg.svd(torch.randn(half, len(embeddings.T)) @ directions[:rank].T, False)
        metric = (left @ right @ (directions[:rank] / spreads[:rank, None].sqrt())).to(self.pair.weight.device)
        metric /= ((source.embeddings - source.labels @ source.prototypes()) @ metric.T).abs().mean().clamp_min(1e-9)
        self.pair.weight.copy_(torch.kron(metric.new_tensor([[1, -1], [-1, 1]]), metric))
        self.pair.bias.zero_()
        # A photo lies 1 from its class's mean. A steeper start lets the sigmoid saturate, and learning stops.
        self.score.weight.fill_(-4 / half)
        self.score.bias.fill_(5)

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        # The first layer is linear in the concatenation, so each side is projected once and not once a pair.
        for_query, for_prototype = self.pair.weight.chunk(2, dim=1)
        prototypes = F.linear(support.prototypes(), for_prototype, self.pair.bias)
        pairs = F.linear(queries, for_query).unsqueeze(-2) + prototypes.unsqueeze(-3)
        return self.score(pairs.relu()).squeeze(-1)
