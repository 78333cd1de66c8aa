"""Heads by name."""

from collections.abc import Callable

from fewleaf.heads.base import FewShotHead, Support
from fewleaf.registry import Registry

__all__ = ["HEADS", "FewShotHead", "Support"]

HEADS: Registry[Callable[[int], FewShotHead]] = Registry(
    "head",
    {
        "relation": "fewleaf.heads.relation:RelationHead",
        "prototype": "fewleaf.heads.prototype:PrototypeHead",
        "cosine": "fewleaf.heads.cosine:CosineHead",
        "ridge": "fewleaf.heads.ridge:RidgeHead",
    },
)
