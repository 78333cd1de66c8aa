"""What every few-shot head offers."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

State = tuple[Tensor, ...]  # all that a method keeps of a support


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
    """A few-shot method. A subclass writes `forward`, or else `classify`, with `adapt` for the support's share."""

    loss = "cross-entropy"  # in meta-training
    is_transductive = False  # whether a query's answer depends on the other queries

    def __init__(self, dim: int) -> None:
        super().__init__()

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        """(..., queries, dim) -> logits (..., queries, ways)."""
        return self.classify(self.adapt(support), queries)

    def initialise(self, source: Support) -> None:
        """Starts the weights from a sample of the photos that it will train on."""

    def training_loss(self, support: Support, queries: Support, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        return loss(self(support, queries.embeddings), queries.labels)

    def adapt(self, support: Support) -> State:
        return support

    def classify(self, state: State, queries: Tensor) -> Tensor:
        return self(Support(*state), queries)
