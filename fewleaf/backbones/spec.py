"""All that decides what an encoder computes. It is what a file stores, and the key of every cached feature."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Weights:
    """Pretrained weights. The SHA-256 says which they are, and the rest only where to get them."""

    name: str
    sha256: str
    repository: str = field(default="", repr=False, compare=False)
    revision: str = field(default="", repr=False, compare=False)


@dataclass(frozen=True)
class EncoderSpec:
    """What is left open takes the backbone's own value. `Encoder.spec` leaves nothing open."""

    name: str
    blocks: int | None = 0  # how many of the last blocks train; None trains everything
    size: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    crop: str = "none"
    version: int | None = None
    weights: tuple[Weights, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        parts: dict[str, Any] = {"mean": tuple(stored["mean"]), "std": tuple(stored["std"])}
        return cls(**{**stored, **parts, "weights": tuple(Weights(**each) for each in stored["weights"])})
