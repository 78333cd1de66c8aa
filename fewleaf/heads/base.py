"""What every few-shot head offers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn


class Support(NamedTuple):
    """Labelled examples; classes may have unequal numbers. Leading dimensions are episodes."""

    embeddings: Tensor  # (..., photos, dim)
    labels: Tensor  # (..., photos, ways), one-hot

    @classmethod
    def from_grid(cls, embeddings: Tensor) -> Self:
        """From (..., ways, shots, dim)."""
        *episodes, ways, shots, _ = embeddings.shape
        labels = torch.eye(ways, device=embeddings.device).repeat_interleave(shots, 0)
        return cls(embeddings.flatten(-3, -2), labels.expand(*episodes, -1, -1))

    def counts(self) -> Tensor:
        """(..., ways)."""
        return self.labels.sum(-2)

    def prototypes(self) -> Tensor:
        """Each class's mean: (..., ways, dim)."""
        return self.labels.mT @ self.embeddings / self.counts().unsqueeze(-1)


class FewShotHead(nn.Module):
    """Scores each query on its own against a support. A subclass writes `forward`."""

    def __init__(self, dim: int) -> None:
        super().__init__()

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        """(..., queries, dim) -> logits (..., queries, ways)."""
        raise NotImplementedError

    def adapt(self, support: Support) -> Callable[[Tensor], Tensor]:
        """The head with its support fixed. Override it to do the support's share of the work once."""
        return partial(self, support)
