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
from fewleaf.errors import FewleafError, option
from fewleaf.evaluation.metrics import class_scores, confusion_matrix, one_against_rest
from fewleaf.evaluation.scoring import (
    background_accuracy,
    corner_colours,
    episode_accuracies,
    interval95,
    predict_episodes,
)
from fewleaf.heads import FewShotHead
from fewleaf.model.opening import ModelLike, find_run, open_model
from fewleaf.model.run import Run, newest_run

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
    if (model := model or newest_run("meta-train", finished=True)) is None:
        raise FewleafError(f"No run was finished here. Meta-train first, or use {option('model', 'builtin')}.")
    chosen, run = open_model(model, device), find_run(model)
    encoder = chosen.encoder
    scorers = {name: chosen.head_named(name) for name in _listed(heads or chosen.head_name)}
    loaded = [load_collection(each, **reading) for each in _listed(data)]
    collections = {name: chosen.provenance.unseen(each) for name, each in zip(_names(loaded), loaded, strict=True)}
    # Every set's episodes are drawn first, so that a class that is too small is named before the long work.
    draw = episode_source or partial(_sampled, ways)
    plans = {
        name: [draw(each, k, queries, episodes, seed) for k in dict.fromkeys(_listed(shots))]
        for name, each in collections.items()
    }
    about = {
        "model": str(model.folder if isinstance(model, Run) else model),
        "backbone": encoder.spec.name,
        "recipe": run and run.recipe["name"],
        "mode": run and run.mode,
        "photos_used": run and run.photos_used,
        "seed": seed,
        "device": encoder.runtime.name,
        "precision": encoder.precision,
        "fewleaf": __version__,
        "drawn": any((each.root / MARKER).exists() for each in loaded),
        "sets": {
            name: {"photos": len(each), "seen_in_training": len(whole) - len(each), "left_out": each.left_out_records()}
            for (name, each), whole in zip(collections.items(), loaded, strict=True)
        },
    }
    evaluation = Evaluation(about, run.history["loss"] if run else [])
    for name, collection in collections.items():
        embeddings = encoder.embed(collection.photos)
        evaluation.sets[name] = collection, embeddings
        evaluation.results += _results(name, collection, embeddings, plans[name], scorers)
    return evaluation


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
