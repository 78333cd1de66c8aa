"""Choosing a collection's split and classes."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from fewleaf.data.collection import Collection
from fewleaf.errors import FewleafError, option, require_one_of, some

SPLITS = ("train", "val", "test", "all")


def classes_by_split(collection: Collection) -> dict[str, set[str]]:
    """A photo with no split is for training."""
    found: dict[str, set[str]] = {}
    for photo in collection.photos:
        found.setdefault(photo.split or "train", set()).update(photo.labels)
    return found


def select(collection: Collection, split: str = "all", patterns: Sequence[str] = ()) -> Collection:
    """The split's photos, in the classes that match. A pattern takes * and ?, and one that starts with ! excludes."""
    require_one_of(SPLITS, split=split)
    if split != "all" and split not in classes_by_split(collection):
        raise FewleafError(f"{collection.name} has no {split} split. To use all of it, say {option('split', 'all')}.")
    wanted = _matching(collection, [patterns] if isinstance(patterns, str) else patterns)
    photos = [p for p in collection.photos if split in ("all", p.split or "train") and wanted.issuperset(p.labels)]
    classes = tuple(sorted({label for photo in photos for label in photo.labels}))
    if len(classes) < 2:
        part = collection.name if split == "all" else f"{collection.name}'s {split} split"
        raise FewleafError(f"Episodes need at least 2 classes, and {part} leaves {some(classes) or 'none'}.")
    return replace(collection, photos=photos, classes=classes)


def _matching(collection: Collection, patterns: Sequence[str]) -> set[str]:
    chosen: dict[bool, set[str]] = {True: set(), False: set()}
    for pattern in patterns:
        plain = pattern.removeprefix("!").casefold().replace("[", "[[]")
        if not (names := {name for name in collection.classes if fnmatchcase(name.casefold(), plain)}):
            raise FewleafError(f"No class of {collection.name} matches {pattern!r}. It has {some(collection.classes)}.")
        chosen[not pattern.startswith("!")] |= names
    return (chosen[True] or set(collection.classes)) - chosen[False]
