"""Prototypical networks (Snell et al., 2017): the nearest class mean wins."""

from collections.abc import Callable

from torch import Tensor

from fewleaf.heads.base import FewShotHead, Support


class PrototypeHead(FewShotHead):
    """Minus the squared distance, less the query's own length, which is the same for every class."""

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        prototypes = support.prototypes()
        return 2 * queries @ prototypes.mT - prototypes.square().sum(-1).unsqueeze(-2)

    def training_loss(self, support: Support, queries: Support, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Squared distances in hundreds of dimensions would saturate the softmax, so they are scaled by the support."""
        logits, spread = self(support, queries.embeddings), support.embeddings.detach().var(-2).sum().clamp_min(1e-12)
        return loss((logits - logits.mean(-1, keepdim=True)) * (10 / spread), queries.labels)
