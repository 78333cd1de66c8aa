"""Drawing seeded N-way K-shot episodes."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, overload

import numpy as np

from fewleaf.data.collection import Collection
from fewleaf.errors import FewleafError, option, require_at_least, some

_TRIES = 200


class Episode(NamedTuple):
    """Indices into a collection, one row for each way."""

    support: np.ndarray  # (ways, shots)
    queries: np.ndarray  # (ways, queries)

    @property
    def photos(self) -> list[int]:
        """The support, way by way, and then the queries."""
        return [*self.support.ravel().tolist(), *self.queries.ravel().tolist()]


# (collection, shots, queries, episodes, seed) -> episodes drawn in another way than `EpisodeSampler`'s
EpisodeSource = Callable[[Collection, int, int, int, int], list[Episode]]


class EpisodeSampler(Sequence[list[int]]):
    """Episode i depends only on the seed and i. Iterating gives index lists, as a `DataLoader` batch sampler does.

    No photo is used twice in an episode, and no group is in both the support and the queries.
    `ways=None` takes every class. With `within_crop`, an episode has up to `ways` classes of one crop, which is
    what stands before "___" or "/" in a class's name. With `few_crops`, it is filled crop by crop.
    """

    def __init__(
        self,
        collection: Collection,
        *,
        ways: int | None = None,
        shots: int = 5,
        queries: int = 15,
        episodes: int = 300,
        seed: int = 0,
        within_crop: bool = False,
        few_crops: bool = False,
    ) -> None:
        require_at_least(1, shots=shots, queries=queries, episodes=episodes)
        require_at_least(2, ways=ways)
        require_at_least(0, seed=seed)
        self.collection, self.ways = collection, ways or len(collection.classes)
        self.shots, self.queries, self.length, self.seed = shots, queries, episodes, seed
        self.members = [np.flatnonzero(collection.labels == label) for label in range(len(collection.classes))]
        named = ["".join(re.findall(r"^(.*?)(?:___|/)", name)) for name in collection.classes]
        crops = named if within_crop else [""] * len(named)
        self.crops = np.unique(named, return_inverse=True)[1] if few_crops else None
        # One entry for each class, so a crop with more diseases is drawn more often.
        self.pools = [np.flatnonzero(np.equal(crops, crop)) for crop in crops if crops.count(crop) > 1]
        if not self.pools:
            raise FewleafError(f"{collection.name} has no crop with 2 classes or more.")
        if self.ways > len(crops) and not within_crop:
            raise FewleafError(
                f"{collection.name} has {len(crops)} classes, too few for {ways} ways. Lower {option('ways')}."
            )
        self._check_sizes()

    def __len__(self) -> int:
        return self.length

    @overload
    def __getitem__(self, index: int) -> list[int]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[int]]: ...
    def __getitem__(self, index: int | slice) -> list:
        chosen = range(self.length)[index]
        return self.episode(chosen).photos if isinstance(chosen, int) else [self[at] for at in chosen]

    def episodes(self) -> Iterator[Episode]:
        return map(self.episode, range(self.length))

    def episode(self, index: int) -> Episode:
        random, groups = np.random.default_rng([self.seed, index]), self.collection.groups
        pool = self.pools[0]
        if len(pool) < len(self.members):
            pool = self.pools[random.integers(len(self.pools))]
        if self.crops is not None:
            order = np.lexsort((random.random(len(pool)), random.random(len(self.crops))[self.crops[pool]]))
            pool = pool[order[: self.ways]]
        classes = np.sort(random.choice(pool, min(self.ways, len(pool)), replace=False))
        for attempt in range(_TRIES):
            orders = [random.permutation(self.members[label]) for label in classes]
            if attempt >= 5:  # few, large groups: take the support from as few of them as possible
                rank = random.permutation(groups.max() + 1)
                support = np.stack([o[np.argsort(rank[groups[o]], kind="stable")[: self.shots]] for o in orders])
            else:
                support = np.stack([order[: self.shots] for order in orders])
            taken = np.zeros(len(groups), bool)
            taken[groups[support]] = True
            free = [order[~taken[groups[order]]][: self.queries] for order in orders]
            if all(len(photos) == self.queries for photos in free):
                return Episode(support, np.stack(free))
        label, left = min(zip(classes, free, strict=True), key=lambda pair: len(pair[1]))
        members = self.members[label]
        raise FewleafError(
            f"{self.collection.name}: {self.collection.classes[label]!r} has {len(members)} photos in "
            f"{len(set(groups[members]))} groups (copies of a photo, or the table's `group`). A group can't be in both "
            f"the support and the queries, so {self.shots} shots left {len(left)} of the {self.queries} queries. "
            f"Lower {option('shots')} or {option('queries')}, or add photos from other groups."
        )

    def _check_sizes(self) -> None:
        name, counts = self.collection.name, self.collection.counts
        needed, least = self.shots + self.queries, min(counts.values())
        if least >= needed:
            return
        shapes = [(self.shots, least - self.shots), (least - self.queries, self.queries)]
        shapes = [shape for shape in shapes if min(shape) > 0] or [(least // 2, least - least // 2)] * (least > 1)
        fits = [f"{option('shots', shots)} {option('queries', queries)}" for shots, queries in shapes]
        small = some(f"{label!r} has {count}" for label, count in counts.items() if count < needed)
        remedy = f"{' or '.join(fits)} would fit." if fits else "Add photos: a class needs at least 2."
        raise FewleafError(
            f"{name}: {self.shots} shots and {self.queries} queries need {needed} photos a class, but {small}. {remedy}"
        )


def bounded_pool(collection: Collection, most_per_class: int, seed: int) -> Collection:
    """A seeded sample with at most so many photos of each class."""
    random = np.random.default_rng(seed)
    chosen = [random.permutation(np.flatnonzero(column))[:most_per_class] for column in collection.multi_hot.T]
    return collection.subset(np.unique(np.concatenate(chosen)))
