"""What in a labelled collection would mislead."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch

from fewleaf.data.collection import Collection
from fewleaf.data.episodes import EpisodeSampler
from fewleaf.data.inspection import inspect_files
from fewleaf.data.loading import check, locate
from fewleaf.data.near_duplicates import merged_groups, near_duplicates
from fewleaf.data.reading import Reading
from fewleaf.data.splits import fold_numbers
from fewleaf.data.summary import summary
from fewleaf.errors import FewleafError
from fewleaf.evaluation.scoring import background_accuracy, corner_colours
from fewleaf.files import StrPath
from fewleaf.model.opening import ModelLike, open_model
from fewleaf.progress import note

_GIVEAWAY = 0.25  # of the way from chance to perfect
_SUSPECT_MARGIN = 0.5


@dataclass(frozen=True)
class Audit:
    """`identical`, `near_duplicates` and `leaks` are lists of groups of paths."""

    data: str
    files: int
    usable: int
    classes: list[dict[str, Any]]
    left_out: list[dict[str, Any]]
    identical: list[list[Path]]
    near_duplicates: list[list[Path]]
    leaks: list[list[Path]]
    background: dict[str, Any] | None
    suspects: list[dict[str, Any]] | None
    not_checked: list[str]
    root: Path


def audit(
    data: StrPath,
    *,
    model: ModelLike | None = "builtin-small",
    seed: int = 0,
    device: str | None = None,
    **reading: Unpack[Reading],
) -> Audit:
    """`model` looks for wrong labels; None skips that, the only slow part."""
    name, root, listing = locate(data, **reading)
    collection = check(name, root, listing)
    note(summary(collection, listing))
    inspected = zip(listing.photos, inspect_files([photo.path for photo in listing.photos]), strict=True)
    readable = [(photo, facts) for photo, facts in inspected if not facts.error]
    paths, digests = [photo.path for photo, _ in readable], [facts.digest for _, facts in readable]
    pairs = near_duplicates([facts.perceptual_hash for _, facts in readable])
    alike, related = [], []
    if readable:
        alike = _groups(merged_groups(pairs, digests))
        named = [photo.group for photo, _ in readable], [photo.group_name for photo, _ in readable]
        related = _groups(merged_groups(pairs, digests, *named))

    not_checked: list[str] = []
    background = suspects = None
    try:
        background = _background(_with_at_least(collection, 10), seed)
    except FewleafError as error:
        not_checked.append(f"Backgrounds: {error}")
    try:
        suspects = _suspects(_with_at_least(collection, 3), model, seed, device) if model else None
    except FewleafError as error:
        not_checked.append(f"Labels: {error}")
    return Audit(
        data=name,
        files=len(listing.photos),
        usable=len(collection),
        classes=_class_counts(collection, listing.class_folders),
        left_out=[item._asdict() for item in collection.left_out],
        identical=[[paths[at] for at in group] for group in _groups(digests)],
        near_duplicates=[[paths[at] for at in group] for group in alike if len({digests[at] for at in group}) > 1],
        leaks=[[paths[at] for at in group] for group in related if len({readable[at][0].split for at in group}) > 1],
        background=background,
        suspects=suspects,
        not_checked=not_checked,
        root=root,
    )


def _groups(keys: Iterable[Any]) -> list[list[int]]:
    members = defaultdict(list)
    for at, key in enumerate(keys):
        members[key].append(at)
    return [group for group in members.values() if len(group) > 1]


def _class_counts(collection: Collection, folders: Iterable[str]) -> list[dict[str, Any]]:
    by_split = Counter((label, photo.split) for photo in collection.photos for label in photo.labels)
    splits = [split for split in ("train", "val", "test") if any(split == found for _, found in by_split)]
    named = {label.casefold() for label in collection.classes}
    counts = collection.counts | {label: 0 for label in folders if label.casefold() not in named}
    return [{"class": c, "photos": n} | {split: by_split[c, split] for split in splits} for c, n in counts.items()]


def _with_at_least(collection: Collection, least: int) -> Collection:
    """The photos with one label, in the classes that have enough of them."""
    counts = Counter(photo.labels for photo in collection.photos)
    photos = [photo for photo in collection.photos if len(photo.labels) == 1 and counts[photo.labels] >= least]
    classes = tuple(sorted({photo.labels[0] for photo in photos}))
    if len(classes) < 2:
        raise FewleafError(f"this needs 2 classes with {least} photos each.")
    return replace(collection, photos=photos, classes=classes)


def _background(collection: Collection, seed: int) -> dict[str, Any]:
    sampler = EpisodeSampler(collection, shots=5, queries=min(15, min(collection.counts.values()) - 5), seed=seed)
    accuracy, chance = background_accuracy(corner_colours(collection), list(sampler.episodes())), 1 / sampler.ways
    return {"accuracy": accuracy, "chance": chance, "gives_class_away": accuracy > chance + _GIVEAWAY * (1 - chance)}


def _suspects(collection: Collection, model: ModelLike, seed: int, device: str | None) -> list[dict[str, Any]]:
    """Photos that a ridge classifier, trained without them, puts firmly in another class."""
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    embeddings = open_model(model, device).encoder.embed(collection.photos)
    features = torch.nn.functional.normalize(embeddings - embeddings.mean(0), dim=-1).numpy()
    folds = PredefinedSplit(fold_numbers(collection, 5, seed))
    if folds.get_n_splits() < 2:
        raise FewleafError("all the photos are in one group.")
    scores = cross_val_predict(Ridge(alpha=0.3), features, collection.multi_hot.astype(np.float32), cv=folds)
    margins = scores.max(1) - scores[collection.multi_hot]
    return [
        {
            "path": collection.photos[at].path,
            "label": collection.photos[at].labels[0],
            "looks_like": collection.classes[scores[at].argmax()],
        }
        for at in np.argsort(-margins)
        if margins[at] > _SUSPECT_MARGIN
    ]
