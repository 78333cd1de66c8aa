"""Few-shot evaluation: seeded episodes on crops that the model has not seen."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Unpack

import numpy as np
from torch import Tensor

from fewleaf import __version__
from fewleaf.data.collection import Collection
from fewleaf.data.drawn import MARKER
from fewleaf.data.episodes import Episode, EpisodeSampler, EpisodeSource
from fewleaf.data.loading import DataLike, load_collection
from fewleaf.data.reading import Reading
from fewleaf.errors import FewleafError
from fewleaf.evaluation.metrics import class_scores, confusion_matrix, one_against_rest
from fewleaf.evaluation.scoring import (
    background_accuracy,
    corner_colours,
    episode_accuracies,
    interval95,
    predict_episodes,
)
from fewleaf.heads import FewShotHead
from fewleaf.model.choice import ModelLike, choose_model
from fewleaf.model.device import choose_device
from fewleaf.model.embedding import Embedder
from fewleaf.progress import note

TARGETS = ("guava", "jamun", "cassava")


@dataclass(frozen=True)
class Result:
    data: str
    ways: int
    shots: int
    episodes: int
    accuracy: float
    ci95: float
    head: str
    queries: int
    background_accuracy: float
    classes: list[dict] = field(repr=False)
    confusion: list[list[int]] = field(repr=False)
    episode_accuracies: list[float] = field(repr=False)


@dataclass
class Evaluation:
    about: dict[str, Any]
    losses: list[float] = field(repr=False)
    results: list[Result] = field(default_factory=list)
    sets: dict[str, tuple[Collection, Tensor]] = field(default_factory=dict, repr=False)  # with each one's embeddings

    def to_json(self) -> dict[str, Any]:
        return self.about | {"results": [asdict(result) for result in self.results]}


def evaluate(
    model: ModelLike | None = None,
    data: DataLike | Sequence[DataLike] = TARGETS,
    *,
    shots: int | Sequence[int] = (1, 5, 15),
    heads: str | Sequence[str] | None = None,
    ways: int | None = None,
    queries: int = 15,
    episodes: int = 300,
    seed: int = 0,
    device: str | None = None,
    episode_source: EpisodeSource | None = None,
    **reading: Unpack[Reading],
) -> Evaluation:
    """Scores every head on the same episodes, for each set and number of shots. `ways=None` takes every class."""
    chosen, place = choose_model(model), choose_device(device)
    scorers = {name: chosen.model.head_named(name) for name in _listed(heads or chosen.model.head_name)}
    loaded = [load_collection(each, **reading) for each in _listed(data)]
    collections = {name: unseen(each, chosen.model.seen) for name, each in zip(_names(loaded), loaded, strict=True)}
    # Every set's episodes are drawn first, so that a class that is too small is named before the long work.
    draw = episode_source or partial(_sampled, ways)
    plans = {
        name: [draw(each, k, queries, episodes, seed) for k in dict.fromkeys(_listed(shots))]
        for name, each in collections.items()
    }
    record = chosen.run.record if chosen.run else {}
    about = {
        "model": chosen.name,
        "backbone": chosen.model.spec.name,
        "recipe": record.get("recipe", {}).get("name"),
        "mode": record.get("mode"),
        "photos_used": record.get("photos_used"),
        "seed": seed,
        "device": place.name,
        "precision": place.precision,
        "fewleaf": __version__,
        "drawn": any((each.root / MARKER).exists() for each in loaded),
        "sets": {
            name: {"photos": len(each), "seen_in_training": len(whole) - len(each), "left_out": each.left_out_records()}
            for (name, each), whole in zip(collections.items(), loaded, strict=True)
        },
    }
    evaluation, embedder = Evaluation(about, record.get("history", {}).get("loss", [])), Embedder(chosen.model, place)
    for name, collection in collections.items():
        embeddings = embedder.embed(collection.photos)
        evaluation.sets[name] = collection, embeddings
        evaluation.results += _results(name, collection, embeddings, plans[name], scorers)
    return evaluation


def unseen(collection: Collection, seen: set[str]) -> Collection:
    """Without the photos that the model learned from, or their copies."""
    groups = {photo.group for photo in collection.photos if photo.digest in seen}
    rest = collection.subset(at for at, photo in enumerate(collection.photos) if photo.group not in groups)
    if not rest.photos:
        raise FewleafError(f"The model learned from every photo in {collection.name}. Score it on other photos.")
    if groups:
        note(f"{collection.name}: left out {len(collection) - len(rest)} photos that the model learned from.")
    return rest


def _sampled(
    ways: int | None, collection: Collection, shots: int, queries: int, count: int, seed: int
) -> list[Episode]:
    return list(
        EpisodeSampler(collection, ways=ways, shots=shots, queries=queries, episodes=count, seed=seed).episodes()
    )


def _results(
    name: str, collection: Collection, embeddings: Tensor, plans: list[list[Episode]], heads: dict[str, FewShotHead]
) -> Iterator[Result]:
    corners = corner_colours(collection)
    for episodes in plans:
        ways, shots = episodes[0].support.shape
        truth = collection.labels[np.stack([episode.queries for episode in episodes])]
        background = background_accuracy(corners, episodes)
        for head_name, head in heads.items():
            answers = predict_episodes(head, embeddings, episodes)
            accuracies = episode_accuracies(answers)
            confusion = confusion_matrix(truth, np.take_along_axis(truth, answers, 1), len(collection.classes))
            yield Result(
                data=name,
                ways=ways,
                shots=shots,
                episodes=len(episodes),
                accuracy=float(accuracies.mean()),
                ci95=interval95(accuracies),
                head=head_name,
                queries=truth.shape[2],
                background_accuracy=background,
                classes=class_scores(one_against_rest(confusion), collection.classes),
                confusion=confusion.tolist(),
                episode_accuracies=accuracies.tolist(),
            )


def _listed(value: Any) -> list:
    return [value] if isinstance(value, str | int | os.PathLike | Collection) else list(value)


def _names(collections: list[Collection]) -> list[str]:
    """Folders of one name are told apart by their paths."""
    names = [each.name for each in collections]
    paths = [each.name if names.count(each.name) == 1 else str(each.root) for each in collections]
    return [path if paths.count(path) == 1 else f"{path} ({at + 1})" for at, path in enumerate(paths)]
