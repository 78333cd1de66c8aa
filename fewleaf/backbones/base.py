"""What every backbone offers."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# (a timm model's name, input size) -> a function that builds it.
Pretrained = Callable[[str, int | None], Callable[[], Any]]


class Preprocessing(NamedTuple):
    size: int = 224
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


class Backbone(nn.Module):
    """An encoder's network: normalised images (photos, 3, size, size) -> embeddings (photos, dim).

    A subclass sets `dim` and writes `trained`. If it starts with layers that never train, it moves them to `frozen`
    and sets `has_tokens`, and training then computes them once for each view of a photo.
    """

    dim: int
    version = 1  # raise it when the same settings and weights would give another output
    has_tokens = False  # whether `frozen` gives (photos, tokens, width), the patches last
    preprocessing = Preprocessing()

    def options(self) -> Mapping[str, Any]:
        """The settings that shape the output, as `spec.options` would give them."""
        return {}

    def load(self) -> None:
        """Builds the frozen layers, where that is slow enough to be put off until torch must run them."""

    def frozen(self, images: Tensor) -> Tensor:
        return images

    def trained(self, hidden: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.trained(self.frozen(images))

    def drop_tokens(self, tokens: Tensor, keep: int, noise: Tensor) -> Tensor:
        """A cheaper stand-in for `frozen`'s output in training: the `keep` patches with the lowest `noise`."""
        return tokens

    def members(self, embeddings: Tensor) -> list[Tensor]:
        """The parts of an embedding that each get a loss of their own in meta-training, as an ensemble's do."""
        return [embeddings]

    def ignore(self, changes: Callable[[], Tensor]) -> None:
        """Ends meta-training. `changes` gives what bad light and focus do to embeddings: (photos, dim)."""

    def ood_features(self, embeddings: Tensor) -> Tensor:
        """The part of an embedding that says what kind of picture it is, for telling when a photo is out of place."""
        return embeddings

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """(photos, channels, height, width) for each stage, finest first. By default, the embedding as one cell."""
        return [self(images)[..., None, None]]
