"""Making or opening whatever can diagnose."""

from pathlib import Path
from typing import Unpack

from fewleaf.data.loading import DataLike, load_collection
from fewleaf.data.reading import Reading
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import FewleafError
from fewleaf.files import StrPath
from fewleaf.model.classifier import Classifier
from fewleaf.model.opening import ModelLike, open_model
from fewleaf.model.run import Run
from fewleaf.model.runtime import choose_runtime


def open_predictor(source: StrPath | Run, device: str | None = None) -> Classifier:
    """A classifier's file, or a supervised run."""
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
    data: DataLike,
    *,
    add_to: StrPath | None = None,
    model: ModelLike | None = None,
    head: str | None = None,
    device: str | None = None,
    **reading: Unpack[Reading],
) -> TaughtClassifier:
    """Teaches a new classifier, or one that is loaded from `add_to`. Photos in a test split are not taught."""
    if add_to and (model or head):
        raise FewleafError("--add keeps the classifier's own model and head. Leave out --model and --head.")
    collection = load_collection(data, min_classes=1 if add_to else 2, **reading)
    if taught := [at for at, photo in enumerate(collection.photos) if photo.split != "test"]:
        collection = collection.subset(taught)
    indices = collection.labels
    if add_to:
        classifier = TaughtClassifier.load(add_to, device)
    else:
        classifier = TaughtClassifier(open_model(model or "builtin", device), head)
    labels = [classifier.spelling(collection.classes[index]) for index in indices]
    names = [collection.relative(path) for path in collection.paths]
    classifier.teach(collection.paths, labels, [photo.group_name for photo in collection.photos], names)
    classifier.require_classes()
    return classifier
