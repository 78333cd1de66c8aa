"""Testing a classifier or a supervised run on labelled photos that it has not learned from."""

import os
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import torch

from fewleaf.data.collection import Collection
from fewleaf.data.loading import DataLike, load_collection
from fewleaf.data.reading import Reading
from fewleaf.diagnosis.classifiers import PredictorLike, open_predictor
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import FewleafError, some
from fewleaf.evaluation.labelled import summarise
from fewleaf.evaluation.metrics import confusion_matrix
from fewleaf.model.classifier import Classifier
from fewleaf.model.opening import find_run
from fewleaf.model.run import History, Run
from fewleaf.model.streaming import collect
from fewleaf.progress import note


@dataclass(frozen=True)
class Validation:
    summary: dict[str, Any]  # what `--json` writes
    classifier: Classifier = field(repr=False)
    collection: Collection = field(repr=False)
    truth: np.ndarray = field(repr=False)  # (photos, classes)
    probabilities: np.ndarray = field(repr=False)
    history: History = field(repr=False)  # of a run's training


def validate(
    model: PredictorLike, data: DataLike, *, device: str | None = None, **reading: Unpack[Reading]
) -> Validation:
    """Scores the test split if `data` has one, and otherwise all of it. `unknown` counts as a wrong answer."""
    classifier = open_predictor(model, device)
    whole = load_collection(data, min_classes=1, **reading)
    tested = whole.subset(at for at, photo in enumerate(whole.photos) if photo.split == "test") or whole
    collection = classifier.provenance.unseen(whole, tested)
    classes = [str(name) for name in classifier.classes]
    truth = _truth(collection, classes, classifier.multi_label)
    outputs = collect(classifier.stream(collection.photos, cached=True), len(collection))
    with torch.no_grad():
        verdicts = [classifier.decide(output[None]) for output in outputs]
    probabilities, answers, _ = (torch.cat(part).numpy() for part in zip(*verdicts, strict=True))

    summary = summarise(truth, probabilities, answers, classes, classifier.multi_label)
    commonest = np.isin(classes, [str(name) for name in classifier.commonest_answer])
    always = np.broadcast_to(commonest, truth.shape)
    baseline = summarise(truth, always.astype(float), always, classes, classifier.multi_label)
    summary |= {
        "data": whole.name,
        "photos": len(collection),
        "unknown": int((~answers.any(1)).sum()),
        "seen_in_training": len(tested) - len(collection),
        "left_out": whole.left_out_records(),
        "commonest_answer": {key: value for key, value in baseline.items() if key != "classes"},
    }
    if isinstance(classifier, TaughtClassifier) and classifier.guesses and classifier.guesses.weight:
        seen = summary["seen_unlabelled"] = len(
            {p.digest for p in collection.photos} & {*classifier.unlabelled.digests}
        )
        if seen:
            note(f"{seen} of these photos were seen without their labels, so the score is for this card, not the next.")
    if not classifier.multi_label:
        given = np.where(answers.any(1), answers.argmax(1), len(classes))
        confusion = confusion_matrix(truth.argmax(1), given, len(classes) + 1)[:-1]
        summary["confusion"] = (confusion if isinstance(classifier, TaughtClassifier) else confusion[:, :-1]).tolist()
    run = find_run(model) if isinstance(model, str | os.PathLike | Run) else None
    return Validation(summary, classifier, collection, truth, probabilities, run.history if run else {})


def _truth(collection: Collection, classes: list[str], multi_label: bool) -> np.ndarray:
    exact = {name: at for at, name in enumerate(classes)}
    columns = {name.casefold(): at for name, at in exact.items()} | exact
    used = {name: columns.get(name, columns.get(name.casefold(), -1)) for name, n in collection.counts.items() if n}
    if strange := [name for name, column in used.items() if column < 0]:
        raise FewleafError(
            f"{collection.name} has classes that the model lacks: {some(strange)}. The model's are {some(classes, 10)}."
        )
    if collection.multi_label and not multi_label:
        raise FewleafError(f"{collection.name} is multi-label, and the model gives one label a photo.")
    truth = np.zeros((len(collection), len(classes)), bool)
    for row, photo in enumerate(collection.photos):
        truth[row, [used[label] for label in photo.labels]] = True
    return truth
