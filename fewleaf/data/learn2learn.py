"""learn2learn's data classes, in both directions. The package is optional and installed apart."""

import random
from typing import Any

import numpy as np

from fewleaf.data.collection import Collection
from fewleaf.data.dataset import PhotoDataset
from fewleaf.data.episodes import Episode, EpisodeSource
from fewleaf.errors import FewleafError

_TRIES = 200


def meta_dataset(collection: Collection, size: int = 224) -> Any:
    """A `MetaDataset`, made without decoding every photo to learn its label."""
    from learn2learn.data import MetaDataset

    return MetaDataset(PhotoDataset(collection, size), indices_to_labels=dict(enumerate(collection.labels.tolist())))


def taskset_episodes(taskset: Any) -> EpisodeSource:
    """An `episode_source` from a `Taskset` over `meta_dataset`, whose `KShots` is shots + queries."""
    photos = taskset.dataset.dataset.collection.photos

    def draw(collection: Collection, shots: int, queries: int, count: int, seed: int) -> list[Episode]:
        places = {photo.digest: at for at, photo in enumerate(collection.photos)}

        def episode() -> Episode:
            for _ in range(_TRIES):
                drawn = [places.get(photos[item.index].digest, -1) for item in taskset.sample_task_description()]
                if -1 not in drawn and (found := _as_episode(collection, np.array(drawn), shots, queries)):
                    return found
            raise FewleafError(
                f"The taskset gives no task that lies within {collection.name}, repeats no photo and keeps "
                "each group on one side."
            )

        state = random.getstate()  # learn2learn draws from the global generator
        try:
            random.seed(seed)
            return [episode() for _ in range(count)]
        finally:
            random.setstate(state)

    return draw


def _as_episode(collection: Collection, drawn: np.ndarray, shots: int, queries: int) -> Episode | None:
    rows = [drawn[collection.labels[drawn] == label] for label in np.unique(collection.labels[drawn])]
    if (least := min(map(len, rows))) < shots + queries:
        raise FewleafError(f"The taskset gives {least} photos a class. Use KShots(dataset, {shots + queries}).")
    episode = Episode(*np.split(np.stack([row[: shots + queries] for row in rows]), [shots], axis=1))
    leaks = np.isin(collection.groups[episode.queries], collection.groups[episode.support]).any()
    return None if leaks or len(set(episode.photos)) < len(episode.photos) else episode
