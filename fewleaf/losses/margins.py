"""Angular margins. They need the true label, so they shape the loss and never a prediction."""

import math

from torch import Tensor
from torch.nn import functional as F

from fewleaf.losses.base import Loss


def turn(cosines: Tensor, angles: Tensor) -> Tensor:
    """cos(θ + angle). In float32, and the sine is kept off 0, where its gradient is infinite."""
    cosines = cosines.float().clamp(-1, 1)
    return cosines * angles.cos() - (1 - cosines.square()).clamp_min(1e-6).sqrt() * angles.sin()


class MultiLabelArcFace(Loss):
    """BCE on 32·cos(θ + 0.3) for the classes that are present, and 32·cos θ for the rest."""

    scale: float = 32.0
    margin = 0.3

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        cosines = turn(logits / self.scale, self.margin * targets)
        return F.binary_cross_entropy_with_logits(self.scale * cosines, targets)


class FSoftmax(Loss):
    """CViT's loss: a focal, class-weighted softmax on 30·cos(θ + 0.2) for the true class and 30·cos(θ - 0.2) else."""

    multi_label = False
    scale: float = 30.0
    margin, focus = 0.2, 2
    class_weights: Tensor | None = None

    def weigh(self, counts: Tensor) -> None:
        weights = (math.log(counts.sum()) - counts.clamp_min(1).log()).clamp_min(1e-6)
        self.class_weights = weights / weights.mean()

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        cosines = turn(logits / self.scale, self.margin * (2 * targets - 1))
        log_p = ((self.scale * cosines).log_softmax(-1) * targets).sum(-1)
        weights = 1 if self.class_weights is None else targets @ self.class_weights
        return -(weights * (1 - log_p.exp()) ** self.focus * log_p).mean()
