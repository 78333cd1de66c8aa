"""Further episodes: with unbalanced queries, and on other draws of the photos."""

from collections.abc import Sequence

import numpy as np

from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode

DRAWS = 50  # of the photos
_TRIES = 20


def unbalanced(collection: Collection, episodes: Sequence[Episode], seed: int) -> list[Episode]:
    """The same supports and numbers of queries, with the classes' shares from Dirichlet(2) (Veilleux et al., 2021)."""
    random, labels, changed = np.random.default_rng([seed, 1]), collection.labels, []
    for support, queries in episodes:
        classes, shares = labels[support[:, 0]], np.zeros(len(collection.classes))
        free = np.flatnonzero(np.isin(labels, classes) & ~_shares_a_group(collection, support))
        shares[classes] = random.dirichlet(np.full(len(classes), 2)) / np.bincount(labels[free])[classes]
        chances = shares[labels[free]]
        changed.append(Episode(support, random.choice(free, queries.shape, False, chances / chances.sum())))
    return changed


def resampled(collection: Collection, episodes: Sequence[Episode], seed: int) -> list[Episode]:
    """Episodes of the same shapes, an equal number for each of `DRAWS` bootstrap samples of each class's groups.

    Empty if the groups are too few for that.
    """
    random, labels, groups = np.random.default_rng([seed, 2]), collection.labels, collection.groups
    first_label = labels[np.unique(groups, return_index=True)[1]]
    members = [np.flatnonzero(labels == label) for label in range(len(collection.classes))]
    strata = [np.unique(groups[each][first_label[groups[each]] == label]) for label, each in enumerate(members)]
    count, drawn = max(4, 2 * len(episodes) // DRAWS), list[Episode]()
    for _ in range(DRAWS * _TRIES):
        picked = np.concatenate([random.choice(each, len(each)) for each in strata])
        pools = [each.repeat(np.bincount(picked, minlength=len(labels))[groups[each]]) for each in members]
        models = [episodes[at % len(episodes)] for at in range(len(drawn), len(drawn) + count)]
        found = [episode for model in models if (episode := _like(model, collection, pools, random))]
        drawn += found if len(found) == count else []
        if len(drawn) == DRAWS * count:
            return drawn
    return []


def photo_variance(accuracies: np.ndarray) -> float:
    """How much the mean accuracy varies with the photos: that between the draws, less what their episodes explain."""
    draws = accuracies.reshape(DRAWS, -1)
    return max(0.0, float(draws.mean(1).var(ddof=1) - draws.var(1, ddof=1).mean() / draws.shape[1]))


def _like(
    model: Episode, collection: Collection, pools: list[np.ndarray], random: np.random.Generator
) -> Episode | None:
    orders = [random.permutation(pools[label]) for label in collection.labels[model.support[:, 0]]]
    if min(map(len, orders)) <= model.support.shape[1]:
        return None
    support = np.stack([order[: model.support.shape[1]] for order in orders])
    taken = _shares_a_group(collection, support)
    free = [order[~taken[order]] for order in orders]
    wanted = np.arange(model.queries.shape[1])
    return Episode(support, np.stack([each[wanted % len(each)] for each in free])) if all(map(len, free)) else None


def _shares_a_group(collection: Collection, photos: np.ndarray) -> np.ndarray:
    taken = np.zeros(len(collection), bool)
    taken[collection.groups[photos]] = True
    return taken[collection.groups]
