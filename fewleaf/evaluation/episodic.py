"""Few-shot evaluation: seeded episodes on crops that the models have not seen."""

import operator
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Any, Unpack

import numpy as np
from torch import Tensor

from fewleaf import __version__
from fewleaf.data.collection import Collection
from fewleaf.data.drawn import MARKER
from fewleaf.data.episodes import Episode, EpisodeSampler, EpisodeSource
from fewleaf.data.loading import DataLike, load_collection
from fewleaf.data.reading import Reading
from fewleaf.data.selection import classes_by_split, select
from fewleaf.errors import option
from fewleaf.evaluation.comparison import Row, Scores, compare
from fewleaf.evaluation.entrants import Entrant, methods_of, open_entrants
from fewleaf.evaluation.metrics import class_scores, confusion_matrix, one_against_rest
from fewleaf.evaluation.resampling import resampled, unbalanced
from fewleaf.evaluation.scoring import Scorer, background_accuracy, corner_colours, interval95
from fewleaf.model.opening import ModelLike
from fewleaf.model.run import History, Run
from fewleaf.model.streaming import embed_together
from fewleaf.progress import note, track

TARGETS = ("guava", "jamun", "cassava")


@dataclass(frozen=True)
class Result:
    data: str
    ways: int
    shots: int
    episodes: int
    accuracy: float
    ci95: float
    model: str
    head: str
    transductive: bool
    queries: int
    background_accuracy: float
    classes: list[dict] = field(repr=False)
    confusion: list[list[int]] = field(repr=False)
    episode_accuracies: list[float] = field(repr=False)


@dataclass(frozen=True)
class Evaluation:
    about: dict[str, Any]
    results: list[Result]
    comparison: list[Row]
    sets: dict[str, Collection] = field(repr=False)
    embeddings: dict[tuple[str, str], Tensor] = field(repr=False)  # by set and model
    histories: dict[str, History] = field(repr=False)  # of the models that are runs

    def to_json(self) -> dict[str, Any]:
        return self.about | {key: list(map(asdict, getattr(self, key))) for key in ("comparison", "results")}


def evaluate(
    model: ModelLike | Sequence[ModelLike] | None = None,
    data: DataLike | Sequence[DataLike] = TARGETS,
    *,
    shots: int | Sequence[int] = (1, 5, 15),
    heads: str | Sequence[str] | None = None,
    ways: int | None = None,
    queries: int = 15,
    episodes: int = 300,
    split: str | None = None,
    classes: str | Sequence[str] = (),
    seed: int = 0,
    device: str | None = None,
    episode_source: EpisodeSource | None = None,
    **reading: Unpack[Reading],
) -> Evaluation:
    """Scores every model and head on the same episodes, for each set and K. `ways=None` takes every class."""
    entrants = open_entrants(_listed(model or []), _listed(heads or []), device)
    methods = methods_of(entrants)
    loaded = [load_collection(each, **reading) for each in _listed(data)]
    chosen = [_photos_to_score(each, entrants, split, _listed(classes)) for each in loaded]
    sets, facts = (dict(zip(_names(loaded), part, strict=True)) for part in zip(*chosen, strict=True))

    # Every set's episodes are drawn first, so that a class that is too small is named before the long work.
    plans: dict[tuple[str, int], tuple[list[Episode], ...]] = {}
    for name, photos in sets.items():
        for k in _listed(shots):
            if episode_source:
                plain, again = episode_source(photos, k, queries, episodes, seed), []
            else:
                shape: dict[str, Any] = {"ways": ways, "shots": k, "queries": queries, "episodes": episodes}
                plain = list(EpisodeSampler(photos, seed=seed, **shape).episodes())
                again = resampled(photos, plain, seed)
            uneven = unbalanced(photos, plain, seed) if any(method.transductive for method in methods) else []
            plans[name, k] = plain, again, uneven

    encoders, embeddings = [each.model.encoder for each in entrants], {}
    for name, photos in sets.items():
        for entrant, found in zip(entrants, embed_together(encoders, photos.photos), strict=True):
            embeddings[name, entrant.name] = found
    results, scores = _score(entrants, sets, embeddings, plans)
    models = [each.about() for each in entrants]
    about = models[0] | {
        "models": models,
        "seed": seed,
        "device": entrants[0].model.encoder.runtime.name,
        "fewleaf": __version__,
        "drawn": any((each.root / MARKER).exists() for each in loaded),
        "sets": facts,
    }
    histories = {each.name: each.run.history for each in entrants if each.run}
    return Evaluation(about, results, compare(scores, methods), sets, embeddings, histories)


def _photos_to_score(
    whole: Collection, entrants: Sequence[Entrant], split: str | None, patterns: Sequence[str]
) -> tuple[Collection, dict[str, Any]]:
    """Less whatever any of the models learned from, so that all get the same episodes."""
    by_split = classes_by_split(whole)
    if split is None:
        held_out = [name for name in ("test", "val") if name in by_split]
        split = held_out[0] if held_out and by_split[held_out[0]] - by_split.get("train", set()) else "all"
    wanted = select(whole, split, patterns)
    if split != "all":
        note(f"{whole.name}: scoring the {split} split. {option('split')} chooses another.")
    provenance = reduce(operator.or_, (each.model.provenance for each in entrants))
    fresh = provenance.unseen(whole, within=wanted)
    known = {each.name: names for each in entrants if (names := each.model.provenance.known_classes(wanted))}
    left_out = {"seen_in_training": len(wanted) - len(fresh), "left_out": whole.left_out_records()}
    return fresh, {"photos": len(fresh), "split": split, "trained_on_classes": known, **left_out}


def _score(
    entrants: Sequence[Entrant],
    sets: dict[str, Collection],
    embeddings: dict[tuple[str, str], Tensor],
    plans: dict[tuple[str, int], tuple[list[Episode], ...]],
) -> tuple[list[Result], dict[tuple[str, int, str, str], Scores]]:
    results, scores = [], {}
    scorers = {key: Scorer(each) for key, each in embeddings.items()}
    corners = {name: corner_colours(photos) for name, photos in sets.items()}
    for (name, shots), kinds in track(plans.items(), "Scoring", len(plans), "set"):
        photos, plain = sets[name], kinds[0]
        episodes, ends = [each for kind in kinds for each in kind], np.cumsum(list(map(len, kinds[:-1])))
        truth = photos.labels[np.stack([each.queries.ravel() for each in episodes])]
        classes = photos.labels[np.stack([each.support[:, 0] for each in episodes])]
        background = background_accuracy(corners[name], plain)
        for entrant in entrants:
            for head_name, head in entrant.heads.items():
                ways = scorers[name, entrant.name].predict(head, episodes).reshape(truth.shape)
                answers = np.take_along_axis(classes, ways, 1)
                scores[name, shots, entrant.name, head_name] = own = Scores(*np.split((answers == truth).mean(1), ends))
                confusion = confusion_matrix(truth[: len(plain)], answers[: len(plain)], len(photos.classes))
                result = Result(
                    data=name,
                    ways=classes.shape[1],
                    shots=shots,
                    episodes=len(plain),
                    accuracy=float(own.plain.mean()),
                    ci95=interval95(own.plain),
                    model=entrant.name,
                    head=head_name,
                    transductive=head.is_transductive,
                    queries=plain[0].queries.shape[1],
                    background_accuracy=background,
                    classes=class_scores(one_against_rest(confusion), photos.classes),
                    confusion=confusion.tolist(),
                    episode_accuracies=own.plain.tolist(),
                )
                results.append(result)
    return results, scores


def _listed(value: Any) -> list:
    return [value] if isinstance(value, str | int | os.PathLike | Collection | Run) else list(value)


def _names(collections: list[Collection]) -> list[str]:
    """Folders of one name are told apart by their paths."""
    names = [each.name for each in collections]
    paths = [each.name if names.count(each.name) == 1 else str(each.root) for each in collections]
    return [path if paths.count(path) == 1 else f"{path} ({at + 1})" for at, path in enumerate(paths)]
