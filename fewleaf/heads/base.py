"""What every few-shot head offers."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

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

    def crowding(self) -> Tensor:
        """The size of each photo's class, over the mean size: (..., photos, 1)."""
        return self.labels @ (self.counts() / self.counts().mean(-1, keepdim=True)).unsqueeze(-1)

    def centre(self) -> Tensor:
        """The mean of the classes' means of unit vectors: (..., 1, dim)."""
        weights = 1 / self.crowding() / self.embeddings.norm(dim=-1, keepdim=True).clamp_min(1e-12)
        return weights.mT @ self.embeddings / self.labels.shape[-2]


def centred(embeddings: Tensor, centre: Tensor) -> Tensor:
    return F.normalize(F.normalize(embeddings, dim=-1) - centre, dim=-1)


def compact(embeddings: Tensor) -> Tensor:
    """The same inner products, in no more dimensions than there are photos."""
    if len(embeddings) >= embeddings.shape[1] or not embeddings.is_cpu:
        return embeddings
    gram = (exact := embeddings.double()) @ exact.T
    gram.diagonal().mul_(1 + 1e-10).add_(1e-30)  # copies of a photo would make it singular
    return torch.linalg.cholesky(gram).float().contiguous()


def softmax(logits: Tensor) -> Tensor:
    """Over the last dimension. Where that holds only a few ways, torch's own is several times as slow."""
    return logits.mT.softmax(-2).mT


class FewShotHead(nn.Module):
    """A few-shot method. A subclass writes `forward`, or else `classify`, with `adapt` for the support's share."""

    loss = "cross-entropy"  # in meta-training
    is_transductive = False  # whether a query's answer depends on the other queries
    uses_inner_products = False  # whether it sees nothing else of the embeddings, so that fewer dimensions will do
    works_untrained = False  # for a head with weights

    def __init__(self, dim: int) -> None:
        super().__init__()

    @property
    def has_weights(self) -> bool:
        return any(True for _ in self.parameters())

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
