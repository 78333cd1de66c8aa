"""Which photos of a card are most worth labelling."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.data.walk import find_photos
from fewleaf.diagnosis.self_training import embed_readable
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import FewleafError, option
from fewleaf.files import StrPath
from fewleaf.model.opening import ModelLike, open_model

MAX_COUNT = 500
_DIRECTIONS = 16
_WEAK_SCORE, _CROWDING = 0.4, 5.0  # beside a photo's distance from the examples, in standard deviations
_UNSURE_EVERY, _MOST_UNKNOWN = 5, 0.3


class Choice(NamedTuple):
    at: int  # the row of `embeddings`
    reason: str


class Suggestion(NamedTuple):
    path: Path
    reason: str


def suggest(
    photos: StrPath | Iterable[StrPath],
    classifier: StrPath | TaughtClassifier | None = None,
    count: int = 15,
    *,
    model: ModelLike | None = None,
    device: str | None = None,
) -> list[Suggestion]:
    """From folders or photos' paths, the most useful first. With a `classifier`, it goes on from what was taught."""
    if not 1 <= count <= MAX_COUNT:
        raise FewleafError(f"{option('count')} must be from 1 to {MAX_COUNT}, not {count}.")
    if classifier is not None and model:
        raise FewleafError(f"A classifier brings its own model. Leave out {option('model')}.")
    paths = find_photos(photos)
    if isinstance(classifier, str | os.PathLike):
        classifier = TaughtClassifier.load(classifier, device)
    readable, embeddings = embed_readable((classifier or open_model(model or "builtin", device)).encoder, paths)
    return [Suggestion(paths[readable[at]], reason) for at, reason in choose(embeddings, classifier, count)]


@torch.no_grad()
def choose(embeddings: Tensor, classifier: TaughtClassifier | None = None, count: int = 10) -> list[Choice]:
    """At most `count` rows of (photos, dim), the most useful first. `classifier` may have any number of classes."""
    if not len(embeddings):
        return []
    if classifier is None or not classifier.examples:
        return _typical(_centred(embeddings), count)
    return list(islice(_next(embeddings, classifier), count))


def _typical(points: Tensor, count: int) -> list[Choice]:
    """The middle photo of each k-means cluster, the largest cluster first."""
    from sklearn.cluster import KMeans
    from sklearn.utils.extmath import randomized_svd

    directions = randomized_svd(points.numpy(), _DIRECTIONS, random_state=0)[2]
    reduced = F.normalize(points @ torch.from_numpy(directions).T).numpy()
    count = min(count, len(np.unique(reduced.round(3), axis=0)))  # copies are one photo
    clusters, choices = KMeans(count, n_init=3, random_state=0).fit_predict(reduced), []
    for cluster in np.argsort(-np.bincount(clusters), kind="stable")[: len(set(clusters))]:
        members = np.flatnonzero(clusters == cluster)
        middle = members[int((points[members] @ points[members].mean(0)).argmax())]
        reason = f"typical of {len(members)} similar photos" if len(members) > 1 else "unlike the other photos"
        choices.append(Choice(int(middle), reason))
    return choices


def _next(embeddings: Tensor, classifier: TaughtClassifier) -> Iterator[Choice]:
    """Mostly photos that lie far from every class, and now and then an unsure one; none like an earlier choice."""
    lengths, parts = embeddings.norm(dim=1), embeddings.split(500)  # a large card is never copied whole
    distances = 1 - embeddings @ F.normalize(classifier.embeddings).T / lengths[:, None]
    points, nearest, repeat = _centred(embeddings), distances.amin(1), 0.02 * distances.mean() + 1e-6
    left, unknown, unsure = nearest > repeat, torch.zeros(len(points), dtype=torch.bool), None
    far = _standard(distances.mean(1).clamp_min(1e-6).log())
    if classifier.calibration:
        logits, labels = torch.cat([classifier.scores(part) for part in parts]), classifier.support.labels
        unknown = torch.cat([classifier.strangeness(part) for part in parts]) > 0
        far = _standard((distances @ labels / labels.sum(0)).amin(1).clamp_min(1e-6).log())
        if classifier.multi_label:
            doubt, between = logits.abs().min(1, keepdim=True)
            unsure = -_standard(doubt[:, 0])
        else:
            top, between = (logits - logits.mean(1, keepdim=True)).topk(2)
            far, unsure = _standard(far - _WEAK_SCORE * _standard(top[:, 0])), _standard(top[:, 1] - top[:, 0])
    crowding, unknowns = torch.zeros(len(points)), 0
    for turn in range(1, len(points) + 1):
        asks_unsure = unsure is not None and turn % _UNSURE_EVERY == 0
        # Boots, sky and labels lie furthest of all, and must not fill the list.
        barred = unknown & (asks_unsure or unknowns >= _MOST_UNKNOWN * turn)
        worth = (unsure if unsure is not None and asks_unsure else far) - _CROWDING * crowding**2 - 1000 * barred
        if not left.any():
            return
        at = int(worth.masked_fill(~left, -torch.inf).argmax())
        apart = 1 - embeddings @ embeddings[at] / lengths / lengths[at]
        left &= apart > repeat
        left[at], crowding, unknowns = False, crowding.maximum(points @ points[at]), unknowns + int(unknown[at])
        if asks_unsure and not unknown[at]:
            names = " or ".join(str(classifier.classes[each]) for each in between[at])
            yield Choice(at, f"unsure: {names}" + " or not" * classifier.multi_label)
        else:
            like = int((left & (apart < nearest)).sum())
            how = "unlike anything taught" if unknown[at] else "far from every example"
            yield Choice(at, how + f" (a group of {like + 1} photos)" * bool(like))


def _centred(embeddings: Tensor) -> Tensor:
    points = F.normalize(embeddings)
    points -= points.mean(0)
    return F.normalize(points, out=points)


def _standard(values: Tensor) -> Tensor:
    return (values - values.mean()) / values.std(correction=0).clamp_min(1e-9)
