"""A supervised model's classes, and how its logits become answers."""

from typing import NamedTuple

import torch
from torch import Tensor


class Labels(NamedTuple):
    """Empty for a few-shot model, whose classes come with each support."""

    classes: tuple[str, ...] = ()
    multi_label: bool = False
    scale: float | None = None  # if set, logits are this multiple of a cosine
    thresholds: tuple[float, ...] = ()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.multi_label else logits.softmax(-1)

    def decide(self, probabilities: Tensor) -> Tensor:
        """(photos, classes) of booleans."""
        if self.multi_label:
            return probabilities >= torch.tensor(self.thresholds or 0.5)
        return probabilities.argmax(-1, keepdim=True) == torch.arange(len(self.classes))
