"""Heads with a fixed set of classes, on the backbone's embedding."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ClassScores(nn.Module):
    """One weight vector a class. With a `scale`, a logit is that multiple of a cosine, as angular margins need."""

    def __init__(self, dim: int, classes: int, scale: float | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(classes, dim).uniform_(-(dim**-0.5), dim**-0.5))
        self.bias, self.scale = None if scale else nn.Parameter(torch.zeros(classes)), scale

    def forward(self, features: Tensor) -> Tensor:
        """(photos, dim), or (photos, classes, dim) with each class's own features. In float32, to keep ranks apart."""
        features, weight = features.float(), self.weight.float()
        if self.scale:
            features, weight = self.scale * F.normalize(features, dim=-1), F.normalize(weight, dim=-1)
        with torch.autocast(features.device.type, enabled=False):
            logits = features @ weight.T if features.ndim == 2 else (features * weight).sum(-1)
        return logits if self.bias is None else logits + self.bias


class LinearHead(nn.Module):
    """`widths` are the channels of what a head is given: the embedding, or each feature map if it `uses_maps`."""

    uses_maps = False

    def __init__(self, widths: list[int], classes: int, scale: float | None) -> None:
        super().__init__()
        self.body, self.scores = self.make_body(widths[-1]), ClassScores(widths[-1], classes, scale)

    def make_body(self, dim: int) -> nn.Module:
        return nn.Identity()

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.scores(self.body(embeddings))


class MlpHead(LinearHead):
    def make_body(self, dim: int) -> nn.Module:
        return nn.Sequential(nn.Linear(dim, dim), nn.GELU(), nn.Linear(dim, dim))


class Standardise(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("spread", torch.ones(dim))

    def fit(self, embeddings: Tensor) -> None:
        """One spread for all dimensions, so that the backbone's own weighting of them stays."""
        self.mean.copy_(embeddings.float().mean(0))
        self.spread.fill_((embeddings - self.mean).square().mean().sqrt().clamp_min(1e-6))
        self.spread *= max(1, len(self.mean) / 768)  # Adam's step moves a logit in proportion to the width

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.mean) / self.spread


class ProbeHead(LinearHead):
    """A linear head on standardised embeddings, so that one learning rate suits every frozen backbone."""

    def make_body(self, dim: int) -> nn.Module:
        return nn.Sequential(Standardise(dim), nn.Dropout(0.3))
