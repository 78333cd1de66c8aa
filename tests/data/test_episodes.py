from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewleaf import EpisodeSampler, FewleafError
from fewleaf.data.collection import Collection, Photo
from fewleaf.data.episodes import bounded_pool
from fewleaf.data.splits import fold_numbers, split_collection, with_splits


def made_up(counts, group=lambda label, number: f"{label}{number}"):
    photos = [
        Photo(Path(f"{c}{n}"), (c,), None, group(c, n), f"{c}{n}") for c, count in counts.items() for n in range(count)
    ]
    return Collection("set", Path(), photos, tuple(counts))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(2, 4), st.integers(1, 5), st.integers(1, 10), st.integers(1, 8), st.booleans(), st.integers(0, 99))
def test_no_photo_or_group_is_on_both_sides(ways, shots, queries, size, across_classes, seed):
    data = made_up(dict.fromkeys("abcd", 24), lambda label, n: f"{'' if across_classes else label}{n // size}")
    for episode in EpisodeSampler(data, ways=ways, shots=shots, queries=queries, episodes=5, seed=seed).episodes():
        assert len(set(episode.photos)) == ways * (shots + queries)
        assert not set(data.groups[episode.support].flat) & set(data.groups[episode.queries].flat)
        assert (data.labels[np.hstack(episode)] == data.labels[episode.support[:, :1]]).all()


def test_episodes_depend_on_the_seed_alone():
    data = made_up({"a": 30, "b": 30})
    assert list(EpisodeSampler(data, episodes=3)) == EpisodeSampler(data)[:3] != EpisodeSampler(data, seed=1)[:3]


def test_a_small_class_is_named_with_what_would_fit():
    with pytest.raises(FewleafError, match=r"'b' has 18\. shots=5 queries=13 or shots=3 queries=15 would fit"):
        EpisodeSampler(made_up({"a": 30, "b": 18}))
    with pytest.raises(FewleafError, match="30 photos in 1 groups"):
        EpisodeSampler(made_up({"a": 30, "b": 30}, lambda label, n: label))[0]


def test_the_pool_is_bounded():
    assert bounded_pool(made_up({"a": 500, "b": 7}), 20, 0).counts == {"a": 20, "b": 7}


def test_splits_are_stratified_and_keep_groups_whole():
    parts = split_collection(made_up({"a": 140, "b": 28, "c": 1}, lambda label, n: f"{label}{n // 2}"), 0)
    assert parts["train"].counts == {"a": 100, "b": 20, "c": 1}
    assert parts["val"].counts == parts["test"].counts == {"a": 20, "b": 4, "c": 0}
    groups = [{photo.group for photo in part.photos} for part in parts.values()]
    assert sum(map(len, groups)) == len(set.union(*groups))


def test_a_given_test_photo_whose_twin_trains_is_dropped():
    data = made_up({"a": 20, "b": 20}, lambda label, n: f"{label}{max(n, 1)}")
    parts = split_collection(with_splits(data, np.where(np.isin(np.arange(40), [0, 5, 25]), "test", "train")), 0)
    assert [photo.digest for photo in parts["test"].photos] == ["a5", "b5"]


def test_folds_are_even():
    assert np.bincount(fold_numbers(made_up({"a": 52, "b": 48}), 5, 0)).tolist() == [20] * 5
