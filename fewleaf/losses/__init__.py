"""Losses by name."""

from fewleaf.losses.base import Loss
from fewleaf.registry import Registry

__all__ = ["LOSSES", "Loss"]

LOSSES: Registry[type[Loss]] = Registry(
    "loss",
    {
        "mse": "fewleaf.losses.plain:SquaredError",
        "bce": "fewleaf.losses.plain:BinaryCrossEntropy",
        "cross-entropy": "fewleaf.losses.plain:CrossEntropy",
        "asymmetric": "fewleaf.losses.asymmetric:AsymmetricLoss",
        "arcface": "fewleaf.losses.margins:MultiLabelArcFace",
        "f-softmax": "fewleaf.losses.margins:FSoftmax",
    },
)
