"""The asymmetric loss (Ridnik et al., 2021): easy negatives, which are most labels, count for little."""

from timm.loss import AsymmetricLossMultiLabel
from torch import Tensor

from fewleaf.losses.base import Loss


class AsymmetricLoss(Loss):
    options = ("gamma_positive", "gamma_negative")

    def __init__(self, gamma_positive: float = 1.0, gamma_negative: float = 4.0) -> None:
        super().__init__()
        self.summed = AsymmetricLossMultiLabel(gamma_negative, gamma_positive, clip=0.05)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.summed(logits.float(), targets) / targets.numel()
