"""Several labels on one photo: a few-shot head decides each class, present or absent, by itself."""

from typing import Any

import torch
from torch import Tensor

from fewleaf.heads import FewShotHead, Support


class OneVsRest(FewShotHead):
    """Its support's labels are multi-hot. Its logits are log odds, as if a class were on half of the photos."""

    def __init__(self, head: FewShotHead) -> None:
        super().__init__(0)
        self.head, self.uses_inner_products = head, head.uses_inner_products

    def adapt(self, support: Support) -> Any:
        return [self.head.adapt(Support(support.embeddings, labels)) for labels in two_ways(support.labels).unbind(-2)]

    def classify(self, state: Any, queries: Tensor) -> Tensor:
        pairs = torch.stack([self.head.classify(each, queries) for each in state], -2)
        return pairs[..., 1] - pairs[..., 0]


def two_ways(labels: Tensor) -> Tensor:
    """(..., classes) multi-hot -> (..., classes, 2) one-hot: absent, present."""
    return torch.stack([1 - labels, labels], -1)


def as_two_ways(log_odds: Tensor) -> Tensor:
    """(photos, classes) -> logits (photos × classes, 2)."""
    return torch.stack([0 * log_odds, log_odds], -1).flatten(0, 1)
