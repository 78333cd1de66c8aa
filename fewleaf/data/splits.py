"""Seeded, stratified splits that never cut through a group."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from fewleaf.data.collection import Collection
from fewleaf.errors import FewleafError

_PARTS = 7  # a split that is made takes one part in seven


def fold_numbers(collection: Collection, folds: int, seed: int) -> np.ndarray:
    """A fold for each photo. Each combination of labels is dealt out evenly, whole groups at a time.

    scikit-learn's StratifiedGroupKFold does the same, but takes minutes when 50,000 photos are each a group.
    """
    members: dict[int, list[int]] = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(collection)):
        members[collection.groups[index]].append(index)
    numbers, sizes = np.zeros(len(collection), int), np.zeros(folds)
    dealt: dict[tuple[str, ...], np.ndarray] = defaultdict(lambda: np.zeros(folds))
    for group in sorted(members.values(), key=len, reverse=True):
        strata = Counter(collection.photos[index].labels for index in group)
        crowding = np.sum([count * dealt[labels] for labels, count in strata.items()], 0)
        numbers[group] = fold = np.lexsort((sizes, crowding))[0]
        sizes[fold] += len(group)
        for labels, count in strata.items():
            dealt[labels][fold] += count
    return numbers


def with_splits(collection: Collection, splits: np.ndarray) -> Collection:
    photos = [photo._replace(split=str(split)) for photo, split in zip(collection.photos, splits, strict=True)]
    return replace(collection, photos=photos)


def split_collection(collection: Collection, seed: int) -> dict[str, Collection]:
    """train, val and test. Given splits are kept, less any photo whose group is also in an earlier split."""
    splits = np.array([photo.split or "train" for photo in collection.photos], "U5")
    groups, pool = collection.groups, np.flatnonzero(splits == "train")
    if missing := [name for name in ("val", "test") if name not in splits]:
        free = pool[~np.isin(groups[pool], groups[splits != "train"])]
        numbers = fold_numbers(collection.subset(free), min(_PARTS, max(3, len(set(groups[free])))), seed)
        for number, name in enumerate(missing):
            splits[free[numbers == number]] = name
        for column in collection.multi_hot[pool].T:  # a rare class is learned before it is scored
            if column.any() and "train" not in splits[pool[column]]:
                splits[pool[groups[pool] == groups[pool[column][0]]]] = "train"
    parts, taken = {}, np.zeros(len(collection), bool)
    for name in ("train", "val", "test"):
        parts[name] = collection.subset(np.flatnonzero((splits == name) & ~taken[groups]))
        taken[groups[splits == name]] = True
    if not parts["train"].photos or not parts["val"].photos:
        raise FewleafError(
            f"{collection.name} has too few photos, or too few groups, for training and validation "
            f"({len(parts['train'])} and {len(parts['val'])}). With a few photos, use `fewleaf fit`."
        )
    return parts
