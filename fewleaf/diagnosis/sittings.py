"""Telling which examples show one leaf, and which classes were photographed in one sitting.

Such examples are more like each other than new photos will be, so they make a classifier look better than it is.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fewleaf.diagnosis.examples import Example

_STAMP = re.compile(r"(20\d\d)-?(\d\d)-?(\d\d)(?:[-_ T]| at )(\d\d)[-.]?(\d\d)[-.]?(\d\d)")  # as phones name photos
_CUT = re.compile(r"((?:img|dsc[nf]?)_?\d{3,5})(?:_\d\d?| ?\(\d\d?\))")  # IMG_4082_1 is cut from IMG_4082
_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)")
# In log cosine distance: how much nearer than usual two shots of a leaf lie, and the examples of a sitting.
_ONE_LEAF, _DESPITE_NAMES = 0.7, 0.5
_ONE_SITTING, _BY_DISEASE = 0.05, 0.85  # the same for the scene, beyond this share of how near whole embeddings lie
_FEW = 10  # photos a class; more that are much alike are likelier to be an easy class


class Clock(NamedTuple):
    """The most that lies between shots of one leaf, between photos of a sitting, and between its first and last."""

    leaf: float
    pause: float
    length: float
    evidence: str


SECONDS = Clock(15, 300, 1800, "were taken within minutes of each other")
FRAMES = Clock(2, 15, 60, "have neighbouring names")


class Moment(NamedTuple):
    clock: Clock | None
    series: str  # moments compare only within one
    value: float = 0


class Sittings(NamedTuple):
    classes: list[Any]  # those that come from one or two sittings
    evidence: str  # completes "The photos ..."
    most: bool  # whether they are so many that leaving one photo out says nothing of new photos


def same_leaf(examples: Sequence[Example], distances: np.ndarray) -> np.ndarray:
    """(pairs, 2) indices: cuts of one frame, photos that are very alike, and successive ones that are alike."""
    same, within, between = _usual_distances(examples, distances)
    # Only nearest neighbours are linked, or chains of links would join a large class into one leaf.
    among = np.where(same, distances, np.inf)
    pairs = np.c_[np.arange(len(among)), among.argmin(1)][among.min(1) < within - _ONE_LEAF].tolist()
    for (_, clock, _), moments in _series(examples).items():
        near = min(between - _ONE_LEAF, within if len(moments) > _FEW else np.inf)
        for (before, first), (after, second) in pairwise(moments):
            alike = clock and after - before <= clock.leaf and distances[first, second] < near
            # Two photos with one name are from two folders or cameras.
            if alike or (clock == FRAMES and after == before and examples[first].name != examples[second].name):
                pairs.append([first, second])
    return np.array(pairs, int).reshape(-1, 2)


def find_sittings(examples: Sequence[Example], distances: np.ndarray, whole: Callable[[], np.ndarray]) -> Sittings:
    """By capture times, or else by the numbers in the names, or else by likeness.

    `distances` are between the scenes, and `whole` gives those between whole embeddings.
    """
    photos: Counter[Any] = Counter()
    sittings: Counter[Any] = Counter()
    evidence = {}
    clocks: Counter[Clock | None] = Counter()
    for (label, clock, _), moments in _series(examples).items():
        photos[label] += len(moments)
        clocks[clock if len(moments) > 1 else None] += len(moments)
        start = last = -np.inf
        for value, _ in moments:
            if not clock or value - last > clock.pause or value - start > clock.length:
                sittings[label], start = sittings[label] + 1, value
            else:
                evidence[label] = clock.evidence
            last = value
    narrow = sorted(label for label in photos if sittings[label] <= min(2, photos[label] / 2))
    most = len(narrow) >= max(2, len(photos) / 3)
    clock = clocks.most_common(1)[0][0]
    if not most and len(examples) <= _FEW * len(photos) and clock != SECONDS:
        # An easy class is alike in its disease. A sitting is alike in its scene too.
        limit = _DESPITE_NAMES if clock else _ONE_SITTING + _BY_DISEASE * _likeness(examples, whole())
        if _likeness(examples, distances) > min(limit, _DESPITE_NAMES):
            return Sittings(sorted(photos), "are much alike within each class", True)
    return Sittings(narrow, " or ".join(sorted({evidence[label] for label in narrow})), most)


def _likeness(examples: Sequence[Example], distances: np.ndarray) -> float:
    _, within, between = _usual_distances(examples, distances)
    return between - within


def _usual_distances(examples: Sequence[Example], distances: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Which pairs are two photos of one class, and the mean distance within classes and between them."""
    labels = np.unique([example.label for example in examples], return_inverse=True)[1]
    different = labels[:, None] != labels
    same = ~different & ~np.eye(len(labels), dtype=bool)
    between = distances.mean(where=different)
    return same, distances.mean(where=same) if same.any() else between, between


def _series(examples: Sequence[Example]) -> dict[tuple[Any, Clock | None, str], list[tuple[float, int]]]:
    """For each class, clock and series: its moments in order, each with its example's index."""
    moments, found = [_moment(example) for example in examples], defaultdict(list)
    counted: dict[str, list[float]] = defaultdict(list)
    for at, (example, (clock, series, value)) in enumerate(zip(examples, moments, strict=True)):
        found[example.label, clock, series].append((value, at))
        counted[_without_folder(series)].append(value)
    ordered: dict[tuple, list] = defaultdict(list)
    for (label, clock, series), members in found.items():
        # 1, 2, 3 and so on are numbers that somebody gave afterwards, and tell nothing.
        runs = [value for value, _ in members], counted[_without_folder(series)]
        renamed = clock == FRAMES and any(max(values) <= len(values) + 1 for values in runs)
        ordered[label, None if renamed else clock, series] += sorted(members)
    return ordered


def _without_folder(name: str) -> str:
    return name.rpartition("/")[2]


def _moment(example: Example) -> Moment:
    if (time := _time(example)) is not None:
        return Moment(SECONDS, "", (time - datetime.min).total_seconds())
    folder, _, stem = re.sub(r"\.\w{3,4}$", "", example.name.casefold()).rpartition("/")
    if numbered := _NUMBERED.fullmatch(cut[1] if (cut := _CUT.fullmatch(stem)) else stem):
        return Moment(FRAMES, f"{folder}/{numbered[1]}", int(numbered[2]))
    return Moment(None, "")


def _time(example: Example) -> datetime | None:
    with suppress(ValueError):
        if example.taken:
            return datetime.fromisoformat(example.taken)
        if stamp := _STAMP.search(_without_folder(example.name)):
            return datetime.strptime("".join(stamp.groups()), "%Y%m%d%H%M%S")
    return None
