"""The one way in: a catalogue name or a path becomes a checked `Collection`."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Unpack

from fewleaf.data.catalogue import CATALOGUE, download
from fewleaf.data.collection import Collection, LeftOut, Listing, Photo
from fewleaf.data.inspection import inspect_files
from fewleaf.data.join import list_photos
from fewleaf.data.labels import commonest_spellings
from fewleaf.data.near_duplicates import merged_groups, near_duplicates
from fewleaf.data.reading import Reading
from fewleaf.data.summary import summary
from fewleaf.errors import FewleafError, option, some
from fewleaf.files import StrPath
from fewleaf.progress import note

DataLike = StrPath | Collection
SPLIT_ORDER = {"train": 0, None: 1, "val": 2, "test": 3}


def load_collection(data: DataLike, *, min_classes: int = 2, **reading: Unpack[Reading]) -> Collection:
    """Lists and checks labelled photos. Whatever would mislead is moved to `left_out`, with its cause."""
    if isinstance(data, Collection):
        return data
    name, root, listing = locate(data, **reading)
    collection = check(name, root, listing)
    note(summary(collection, listing))
    _report(collection)
    present = {label.casefold() for label in collection.classes}
    for label, folder in listing.class_folders.items():
        if label.casefold() not in present:
            raise FewleafError(
                f"The class {label!r} has no usable photo ({_reasons(collection, folder)}). "
                f"Add photos to {folder}, or remove it."
            )
    if not collection.photos:
        raise FewleafError(f"{data} has no usable photo ({_reasons(collection, root)}).")
    if len(collection.classes) < min_classes:
        raise FewleafError(
            f"{data} holds one class ({some(collection.classes)}: {len(collection)} photos), and at least "
            f"{min_classes} are needed. Give the folder that holds one folder for each class, "
            f"or say where the classes are with {option('class_level')} or {option('label_column')}."
        )
    return collection


def locate(data: StrPath, **reading: Unpack[Reading]) -> tuple[str, Path, Listing]:
    if unknown := reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    path = Path(data).expanduser()
    if not path.exists():
        if str(data).lower() not in CATALOGUE:
            raise FewleafError(f"{data} is neither a path that exists nor a named set ({', '.join(CATALOGUE)}).")
        path = download(str(data).lower())
    path = Path(os.path.abspath(path))
    return (path.name if path.is_dir() else path.stem), *list_photos(path, reading)


def check(name: str, root: Path, listing: Listing) -> Collection:
    left_out = list(listing.left_out)
    spelling = commonest_spellings([label for photo in listing.photos for label in photo.labels])
    copies: dict[str, list[Photo]] = defaultdict(list)
    hashes = {}
    for photo, facts in zip(listing.photos, inspect_files([photo.path for photo in listing.photos]), strict=True):
        if facts.error:
            left_out.append(LeftOut(photo.path, "unreadable", facts.error))
            continue
        labels = tuple(sorted({spelling[label] for label in photo.labels}))
        copies[facts.digest].append(photo._replace(labels=labels, digest=facts.digest))
        hashes[facts.digest] = facts.perceptual_hash

    usable: list[Photo] = []
    for same in copies.values():
        if len({photo.labels for photo in same}) > 1:
            cause = f"the same photo is labelled {' and '.join(sorted({'+'.join(photo.labels) for photo in same}))}"
            left_out += [LeftOut(photo.path, "conflict", cause) for photo in same]
        else:
            usable += sorted(same, key=lambda photo: SPLIT_ORDER[photo.split])

    kept: dict[str, Photo] = {}
    first_digests: dict[int, str] = {}
    if usable:
        digests = [photo.digest for photo in usable]
        pairs = near_duplicates([hashes[digest] for digest in digests])
        groups = merged_groups(pairs, digests, [p.group for p in usable], [p.group_name for p in usable])
        for photo, group in zip(usable, groups, strict=True):
            if first := kept.get(photo.digest):
                kind = "copy" if first.split == photo.split else "leak"
                left_out.append(LeftOut(photo.path, kind, f"the same bytes as {os.path.relpath(first.path, root)}"))
            else:
                kept[photo.digest] = photo._replace(group=first_digests.setdefault(group, photo.digest))
    classes = tuple(sorted({label for photo in kept.values() for label in photo.labels}))
    return Collection(name, root, list(kept.values()), classes, left_out)


def _reasons(collection: Collection, folder: Path) -> str:
    inside = [item for item in collection.left_out if item.path.is_relative_to(folder)] or None
    return some(f"{collection.relative(item.path)}: {item.cause}" for item in inside) if inside else "none was found"


def _report(collection: Collection, most_of_a_kind: int = 10) -> None:
    seen: Counter[str] = Counter()
    for path, kind, cause in collection.left_out:
        seen[kind] += 1
        if seen[kind] <= most_of_a_kind:
            note(f"{collection.name}: left out {collection.relative(path)}: {cause}")
    for kind, count in seen.items():
        if count > most_of_a_kind:
            note(f"{collection.name}: left out {count} in all as {kind}; `fewleaf data audit --json FILE` lists them")
