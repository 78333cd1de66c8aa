"""A checked list of labelled photos."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewleaf.cache import key_of
from fewleaf.errors import FewleafError, option


class Photo(NamedTuple):
    path: Path
    labels: tuple[str, ...]
    split: str | None = None  # train, val or test
    group: str = ""  # photos that share a group stay on one side of every cut
    digest: str = ""  # SHA-256 of the file
    group_name: str = ""  # the user's own name for the group, case-folded


class LeftOut(NamedTuple):
    path: Path
    kind: str  # unreadable, missing, unlabelled, copy, conflict or leak
    cause: str


@dataclass
class Listing:
    """What folders, tables and file names say together, before any photo is opened."""

    photos: list[Photo] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    class_folders: dict[str, Path] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=dict)  # where "classes", "splits" and "groups" came from
    ignored: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Collection:
    name: str
    root: Path
    photos: Sequence[Photo] = field(repr=False)
    classes: tuple[str, ...]
    left_out: Sequence[LeftOut] = field(default=(), repr=False)

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def paths(self) -> list[Path]:
        return [photo.path for photo in self.photos]

    @cached_property
    def multi_label(self) -> bool:
        return any(len(photo.labels) != 1 for photo in self.photos)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each photo's index into `classes`."""
        if self.multi_label:
            raise FewleafError(
                f"{self.name} has photos with several labels or none, and episodes need exactly one. "
                f"Use `fewleaf train` or `fit`, or {option('label_separator', 'none')} if each cell is one name."
            )
        return self.multi_hot.argmax(1)

    @cached_property
    def multi_hot(self) -> np.ndarray:
        """(photos, classes) of booleans."""
        columns = {name: column for column, name in enumerate(self.classes)}
        hot = np.zeros((len(self), len(columns)), bool)
        for row, photo in enumerate(self.photos):
            hot[row, [columns[label] for label in photo.labels]] = True
        return hot

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique([photo.group for photo in self.photos], return_inverse=True)[1]

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(label for photo in self.photos for label in photo.labels)
        return {name: counted[name] for name in self.classes}

    @property
    def fingerprint(self) -> str:
        """Changes when a photo, label, split or group does, and not when the folder moves."""
        return key_of([(photo.labels, photo.split, photo.group, photo.digest) for photo in self.photos]).hex()

    def subset(self, indices: Iterable[int]) -> "Collection":
        return replace(self, photos=[self.photos[index] for index in indices])

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else path.name

    def left_out_records(self) -> list[dict[str, str]]:
        return [{"path": self.relative(path), "kind": kind, "cause": cause} for path, kind, cause in self.left_out]
