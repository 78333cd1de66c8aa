"""What a model has learned from, so that it is never scored on the same."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, fields
from typing import Any, Self

import numpy as np

from fewleaf.data.collection import Collection
from fewleaf.data.inspection import inspect_files
from fewleaf.data.near_duplicates import matches, short_hashes
from fewleaf.errors import FewleafError
from fewleaf.progress import note


@dataclass(frozen=True, repr=False)
class Provenance:
    digests: frozenset[str] = frozenset()
    hashes: frozenset[str] = frozenset()  # perceptual, and too short to give a picture back
    groups: frozenset[str] = frozenset()  # as the user named them
    classes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, collection: Collection) -> Self:
        photos = collection.photos
        parts = [p.digest for p in photos], _hashes(collection), [p.group_name for p in photos], collection.classes
        return cls.from_parts(*parts)

    @classmethod
    def from_parts(cls, *parts: Iterable[str]) -> Self:
        return cls(*(frozenset(filter(None, part)) for part in parts))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls.from_parts(*(stored.get(key, ()) for key in _KEYS))

    def to_json(self) -> dict[str, list[str]]:
        return dict(zip(_KEYS, map(sorted, astuple(self)), strict=True))

    def __or__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, part.name) | getattr(other, part.name) for part in fields(self)))

    def known_classes(self, collection: Collection) -> list[str]:
        known = {name.casefold() for name in self.classes}
        return [name for name in collection.classes if name.casefold() in known]

    def overlap(self, collection: Collection) -> np.ndarray:
        """For each photo, whether it, a copy of it or another of its group was learned from."""
        # Among other classes, "plant 1" is another plant.
        groups = self.groups if len(self.known_classes(collection)) == len(collection.classes) else ()
        seen = np.array([photo.digest in self.digests or photo.group_name in groups for photo in collection.photos])
        if self.hashes:
            seen |= matches(_hashes(collection), list(self.hashes))
        return np.isin(collection.groups, collection.groups[seen])

    def unseen(self, whole: Collection, within: Collection | None = None) -> Collection:
        """The photos that don't overlap. `within` is a part of `whole`, whose groups may reach outside it."""
        part, seen = within or whole, set(whole.subset(np.flatnonzero(self.overlap(whole))).paths)
        fresh = part.subset(at for at, path in enumerate(part.paths) if path not in seen)
        if not fresh:
            raise FewleafError(f"The model learned from every photo to score in {part.name}, or its group. Use others.")
        if len(fresh) < len(part):
            note(f"{part.name}: left out {len(part) - len(fresh)} photos that the model learned from, or their like.")
        return fresh


_KEYS = ("seen", "seen_hashes", "seen_groups", "seen_classes")


def _hashes(collection: Collection) -> list[str]:
    return short_hashes([facts.perceptual_hash for facts in inspect_files(collection.paths)])
