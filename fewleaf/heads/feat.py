"""FEAT (Ye et al., 2020): self-attention over an episode's prototypes moves them apart for that episode."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, State, Support


class FeatHead(FewShotHead):
    """On layer-normed embeddings, which is the scale that the attention's own norm gives the prototypes."""

    works_untrained = True  # the attention then adds nothing
    scale = 20.0
    contrast = 0.1  # the weight of the paper's second loss

    def __init__(self, dim: int, width: int = 256) -> None:
        super().__init__(dim)
        self.qkv, self.out, self.norm = nn.Linear(dim, 3 * width, bias=False), nn.Linear(width, dim), nn.LayerNorm(dim)
        for weight in self.out.parameters():
            nn.init.zeros_(weight)

    def adapt(self, support: Support) -> State:
        return (self._attend(Support(_normed(support.embeddings), support.labels).prototypes()),)

    def classify(self, state: State, queries: Tensor) -> Tensor:
        """`nearness` to the normed queries. They are many, so the norm is applied to their products instead."""
        (prototypes,), dim = state, queries.shape[-1]
        sums = queries.sum(-1, keepdim=True)
        spread = ((queries.norm(dim=-1, keepdim=True).square() - sums.square() / dim) / dim).clamp_min(1e-12).sqrt()
        products = ((prototypes - prototypes.mean(-1, keepdim=True)) @ queries.mT).mT / spread
        return self.scale / dim * (2 * products - prototypes.square().sum(-1).unsqueeze(-2))

    def training_loss(self, support: Support, queries: Support, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Each class's photos, after attending to each other, must also lie nearest to their own mean."""
        embeddings, labels = (torch.cat(parts) for parts in zip(support, queries, strict=True))
        moved = Support(self._attend(_normed(embeddings), labels @ labels.T > 0), labels)
        apart = loss(self.classify((moved.prototypes(),), moved.embeddings), labels)
        return super().training_loss(support, queries, loss) + self.contrast * apart

    def _attend(self, items: Tensor, mask: Tensor | None = None) -> Tensor:
        query, key, value = self.qkv(items).chunk(3, -1)
        return self.norm(items + self.out(F.scaled_dot_product_attention(query, key, value, mask)))


def _normed(embeddings: Tensor) -> Tensor:
    return F.layer_norm(embeddings, embeddings.shape[-1:], eps=1e-12)
