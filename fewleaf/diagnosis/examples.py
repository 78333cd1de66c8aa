"""The labelled photos that a classifier keeps: no pixels beyond a thumbnail, and no metadata but the capture time."""

import base64
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fewleaf.data.exif import capture_time
from fewleaf.data.framing import thumbnail
from fewleaf.data.inspection import Facts, look_at
from fewleaf.data.near_duplicates import merged_groups, near_duplicates, short_hashes
from fewleaf.data.photos import PhotoLike
from fewleaf.model.provenance import Provenance
from fewleaf.parallel import thread_map
from fewleaf.progress import note

THUMBNAIL = 112
SEPARATOR = ";"  # between the labels of one photo


class Example(NamedTuple):
    label: Any  # in a multi-label classifier, the names joined with SEPARATOR
    name: str
    digest: str
    group: str
    perceptual_hash: str  # base64, for finding copies among photos that are added later
    thumbnail: str  # a base64 JPEG
    taken: str = ""  # ISO 8601, by the camera's clock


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
    looks = list(thread_map(_look, photos))
    for at, (facts, *_) in enumerate(looks):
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
        found.examples.append(
            Example(labels[at], names[at], digest, name_of(groups[at]).casefold(), encoded, *looks[at][1:])
        )
    return found


def _look(photo: PhotoLike) -> tuple[Facts, str, str]:
    facts, image = look_at(photo)
    taken = capture_time(photo) if image else None
    return facts, thumbnail(image, THUMBNAIL) if image else "", taken.isoformat() if taken else ""


def name_of(value: Any) -> str:
    """A label or group as text. Empty for the ways in which Python, NumPy and pandas say that there is none."""
    text = " ".join(str(value).split())
    return text if isinstance(value, str) or text not in ("None", "nan", "<NA>", "NaT") else ""


def example_groups(examples: Sequence[Example], linked: np.ndarray) -> np.ndarray:
    """A number shared by copies, by the user's own groups, and by the (pairs, 2) that are `linked`."""
    pairs = np.concatenate([near_duplicates(_hashes(examples)), linked])
    return merged_groups(pairs, [example.group for example in examples])


def replaced_by(new: Sequence[Example], held: Sequence[Example]) -> np.ndarray:
    """Which held examples give way: the same photo, or a copy of it under another label."""
    both, digests = [*held, *new], {example.digest for example in new}
    replaced = np.array([example.digest in digests for example in held], bool)
    for old, other in near_duplicates(_hashes(both)).tolist():
        if old < len(held) <= other and both[old].label != both[other].label and not replaced[old]:
            note(f"{both[other].name} is a copy of {both[old].name}, which is no longer taught as {both[old].label}.")
            replaced[old] = True
    return replaced


def provenance_of(examples: Sequence[Example], classes: Sequence[Any]) -> Provenance:
    digests, groups = [each.digest for each in examples], [each.group for each in examples]
    return Provenance.from_parts(digests, short_hashes(_hashes(examples)), groups, map(str, classes))


def _hashes(examples: Sequence[Example]) -> list[bytes]:
    return [base64.b64decode(example.perceptual_hash) for example in examples]
