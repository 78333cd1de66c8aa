"""What every backbone offers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
T = TypeVar("T")


class Pretrained(Protocol):
    """Where a backbone gets timm's weights."""

    def __call__(self, name: str, size: int | None) -> Any:
        """timm's network, at this input size."""

    def around(self, name: str, build: Callable[[dict[str, Tensor]], T]) -> T:
        """What `build` makes of the tensors. `name` must have its tag."""


@dataclass(frozen=True)
class BackboneSpec:
    """All that is needed to build a backbone again."""

    name: str
    blocks: int | None = 0  # how many of the last blocks train; None trains everything
    size: int | None = None  # None takes the backbone's own
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Preprocessing:
    size: int = 224
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    crop: str = "none"

    def normalise(self, images: Tensor) -> Tensor:
        mean, std = torch.tensor([self.mean, self.std], device=images.device)[..., None, None]
        return (images - mean) / std


class Backbone(nn.Module):
    """Normalised images (photos, 3, size, size) -> embeddings (photos, dim).

    A subclass sets `dim` and writes `trained`. If it starts with layers that never train, it moves them to `frozen`
    and sets `frozen_stage`, and training then computes them once for each view of a photo.
    """

    dim: int
    frozen_stage: object = None  # says where `frozen` stops; part of the cache key, and a tuple if it gives tokens
    preprocessing = Preprocessing()
    cpu_batch = 8  # photos in one inference pass on a CPU; fewer are padded to this

    def frozen(self, images: Tensor) -> Tensor:
        return images

    def trained(self, hidden: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.trained(self.frozen(images))

    def thin(self, hidden: Tensor, keep: int, lots: Tensor) -> Tensor:
        """A cheaper stand-in for `frozen`'s output in training: the `keep` patches with the lowest `lots`."""
        return hidden

    def scene(self, embeddings: Tensor) -> Tensor:
        """The part of an embedding that says what kind of picture it is, for telling when a photo is out of place."""
        return embeddings

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """(photos, channels, height, width) for each stage, finest first."""
        raise NotImplementedError
