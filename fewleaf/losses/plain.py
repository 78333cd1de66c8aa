"""The losses that torch provides."""

from torch import Tensor
from torch.nn import functional as F

from fewleaf.losses.base import Loss


class SquaredError(Loss):
    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.mse_loss(logits.sigmoid(), targets)


class BinaryCrossEntropy(Loss):
    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, targets)


class CrossEntropy(Loss):
    multi_label = False

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(logits, targets)
