"""The labelled photos that a classifier keeps: no pixels beyond a thumbnail, no metadata and no folders."""

import base64
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fewleaf.data.collection import Collection
from fewleaf.data.framing import thumbnail
from fewleaf.data.inspection import Facts, inspect_files, look_at
from fewleaf.data.near_duplicates import merged_groups, near_duplicates
from fewleaf.data.photos import PhotoLike
from fewleaf.parallel import thread_map

THUMBNAIL = 112


class Example(NamedTuple):
    label: Any
    name: str
    digest: str
    group: str
    likeness: str  # base64, for finding copies among photos that are added later
    thumbnail: str  # a base64 JPEG


class Sorted(NamedTuple):
    examples: list[Example]
    photos: list[PhotoLike]  # one for each example
    left_out: list[str]


def make_examples(
    photos: Sequence[PhotoLike], labels: Sequence[Any], groups: Sequence[Any], names: Sequence[str] | None = None
) -> Sorted:
    """Leaves out what is unreadable or labelled two ways, and counts a copy once."""
    names = names or [
        os.path.basename(photo) if isinstance(photo, str | os.PathLike) else f"photo {at}"
        for at, photo in enumerate(photos)
    ]
    found, copies = Sorted([], [], []), defaultdict(list)
    looks = list(thread_map(_facts_and_thumbnail, photos))
    for at, (facts, _) in enumerate(looks):
        if facts.error:
            found.left_out.append(f"{names[at]}: {facts.error}")
        else:
            copies[facts.digest, facts.perceptual_hash].append(at)
    for (digest, perceptual_hash), same in copies.items():
        if len({labels[at] for at in same}) > 1:
            found.left_out.extend(f"{names[at]}: the same photo has another label too" for at in same)
            continue
        at, encoded = same[0], base64.b64encode(perceptual_hash).decode()
        found.photos.append(photos[at])
        found.examples.append(Example(labels[at], names[at], digest, str(groups[at]), encoded, looks[at][1]))
    return found


def _facts_and_thumbnail(photo: PhotoLike) -> tuple[Facts, str]:
    facts, image = look_at(photo)
    return facts, thumbnail(image, THUMBNAIL) if image else ""


def example_groups(examples: Sequence[Example]) -> np.ndarray:
    pairs = near_duplicates([base64.b64decode(example.likeness) for example in examples])
    return merged_groups(pairs, [example.group for example in examples])


def copies_among(collection: Collection, examples: Sequence[Example]) -> set[str]:
    """The digests of the photos that are examples, also where those were taught resized or as arrays."""
    hashes = [base64.b64decode(example.likeness) for example in examples]
    hashes += [facts.perceptual_hash for facts in inspect_files(collection.paths)]
    digests = [example.digest for example in examples] + [photo.digest for photo in collection.photos]
    groups = merged_groups(near_duplicates(hashes), digests)
    return {digests[at] for at in np.flatnonzero(np.isin(groups, groups[: len(examples)]))}
