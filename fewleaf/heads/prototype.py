"""Prototypical networks (Snell et al., 2017): the nearest class mean wins."""

from collections.abc import Callable

from torch import Tensor

from fewleaf.heads.base import FewShotHead, Support


def nearness(queries: Tensor, prototypes: Tensor) -> Tensor:
    """Minus the squared distance, less the query's own length, which is the same for every class."""
    return 2 * (queries @ prototypes.mT) - prototypes.square().sum(-1).unsqueeze(-2)


class PrototypeHead(FewShotHead):
    uses_inner_products = True

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        return nearness(queries, support.prototypes())

    def training_loss(self, support: Support, queries: Support, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Squared distances in hundreds of dimensions would saturate the softmax, so they are scaled by the support."""
        logits, spread = self(support, queries.embeddings), support.embeddings.detach().var(-2).sum().clamp_min(1e-12)
        return loss((logits - logits.mean(-1, keepdim=True)) * (10 / spread), queries.labels)
