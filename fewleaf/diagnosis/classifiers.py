"""Making or opening whatever can diagnose."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol, Unpack, runtime_checkable

from fewleaf.data.collection import Collection
from fewleaf.data.loading import DataLike, load_collection
from fewleaf.data.reading import Reading
from fewleaf.data.walk import find_photos
from fewleaf.diagnosis.examples import SEPARATOR
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import FewleafError, option
from fewleaf.files import StrPath
from fewleaf.model.classifier import Classifier
from fewleaf.model.opening import ModelLike, open_model
from fewleaf.model.run import Run
from fewleaf.model.runtime import choose_runtime


@runtime_checkable
class Estimator(Protocol):
    """A fitted `FewShotClassifier`, without the wait for scikit-learn."""

    classifier_: TaughtClassifier

    def fitted(self) -> Classifier: ...


PredictorLike = StrPath | Run | Classifier | Estimator


def open_predictor(source: PredictorLike, device: str | None = None) -> Classifier:
    """A classifier, its file, a fitted estimator, or a supervised run."""
    if isinstance(source, Classifier):
        return source
    if isinstance(source, Estimator):
        return source.fitted()
    if not isinstance(source, str | os.PathLike | Run):
        raise FewleafError(f"Expected a fitted classifier, its file or a supervised run, not {source!r}.")
    if not isinstance(source, Run) and not Path(source).is_dir():
        return TaughtClassifier.load(source, device)
    run = source if isinstance(source, Run) else Run.open(source)
    if run.command != "train":
        raise FewleafError(
            f"{run.folder} is a few-shot model with no classes yet. "
            f"Teach it some: `fewleaf fit --model {run.folder} --data D --out CLASSIFIER`."
        )
    return run.load_model(choose_runtime(device))


def fit_classifier(
    data: DataLike | None = None,
    *,
    add_to: StrPath | None = None,
    unlabelled: StrPath | Iterable[StrPath] | None = None,
    unknown: str | None = None,
    model: ModelLike | None = None,
    head: str | None = None,
    device: str | None = None,
    **reading: Unpack[Reading],
) -> TaughtClassifier:
    """Teaches a new classifier, or one that is loaded from `add_to`. Photos in a test split are not taught.

    `unlabelled` are folders or photos to learn from as well. `unknown` is "normal", "loose" or "off".
    """
    if add_to and (model or head):
        raise FewleafError("--add keeps the classifier's own model and head. Leave out --model and --head.")
    if data is None and not (add_to and (unlabelled is not None or unknown)):
        raise FewleafError(f"Name the labelled photos with {option('data')}.")
    card = [] if unlabelled is None else find_photos(unlabelled)
    collection = None if data is None else load_collection(data, min_classes=1 if add_to else 2, **reading)
    if add_to:
        classifier = TaughtClassifier.load(add_to, device)
    else:
        classifier = TaughtClassifier(open_model(model or "builtin", device), head)
    classifier.set_unknown(unknown or classifier.unknown)
    if collection:
        _teach(classifier, collection)
    classifier.require_classes()
    if card:
        classifier.learn_from(card)
    return classifier


def _teach(classifier: TaughtClassifier, collection: Collection) -> None:
    if taught := [at for at, photo in enumerate(collection.photos) if photo.split != "test"]:
        collection = collection.subset(taught)
    labels: list[Any] = [sorted(map(classifier.spelling, photo.labels), key=str) for photo in collection.photos]
    if collection.multi_label or classifier.multi_label:
        classifier.allow_several_labels(collection.classes)
    labels = [SEPARATOR.join(names) if classifier.multi_label else names[0] for names in labels]
    names = [collection.relative(path) for path in collection.paths]
    classifier.teach(collection.paths, labels, [photo.group_name for photo in collection.photos], names)
