import random

import pytest
from torch.utils.data import DataLoader

from fewleaf import EpisodeSampler, FewleafError, evaluate, load_collection, meta_train
from fewleaf.data.dataset import PhotoDataset
from fewleaf.data.learn2learn import meta_dataset, taskset_episodes
from tests.support import QUICK


def test_the_sampler_feeds_spawned_workers(source):
    leaves = load_collection(source)
    sampler = EpisodeSampler(leaves, ways=2, shots=1, queries=2, episodes=3)
    loader = DataLoader(PhotoDataset(leaves, 32), batch_sampler=sampler, num_workers=1, multiprocessing_context="spawn")
    for (images, labels), indices in zip(loader, sampler, strict=True):
        assert images.shape == (6, 3, 32, 32)
        assert labels.tolist() == leaves.labels[indices].tolist()


def test_a_learn2learn_taskset_supplies_the_episodes(source, target):
    data = pytest.importorskip("learn2learn").data

    def taskset(folder, per_class):
        dataset, steps = meta_dataset(load_collection(folder), 32), data.transforms
        return data.Taskset(
            dataset, [steps.NWays(dataset, 2), steps.KShots(dataset, per_class), steps.LoadData(dataset)]
        )

    assert taskset(source, 4).sample()[0].shape == (8, 3, 32, 32)
    run, state = meta_train(source, episode_source=taskset_episodes(taskset(source, 4)), **QUICK), random.getstate()
    options = {"shots": 1, "queries": 3, "episodes": 9, "episode_source": taskset_episodes(taskset(target, 4))}
    first, second = (evaluate(run, target, **options).results[0] for _ in range(2))
    assert (first.ways, first.episodes, first) == (2, 9, second)
    assert random.getstate() == state
    with pytest.raises(FewleafError, match=r"KShots\(dataset, 8\)"):
        evaluate(run, target, **options | {"shots": 5})
