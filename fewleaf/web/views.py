"""What the page shows. Every answer is worked out from the classifier as it is now, and none is stored."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from fewleaf.diagnosis.suggestion import choose
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.diagnosis.trust import assess
from fewleaf.errors import FewleafError, some
from fewleaf.model.classifier import UNKNOWN, Diagnosis
from fewleaf.parallel import batched
from fewleaf.report.rows import DIAGNOSIS_COLUMNS, csv_encoding, csv_writer, diagnosis_row
from fewleaf.web.lessons import as_text, page_classes
from fewleaf.web.workspace import Workspace

SUGGESTIONS = 12


def state(workspace: Workspace) -> dict[str, Any]:
    with workspace.lock:
        classifier, store = workspace.classifier, workspace.store
        results, names, awaited = store.results(), store.class_names(), store.awaited()
        undoable = [{"change": key, "text": c.text} for key, c in workspace.history.items() if not c.is_undo]
        versions = {"version": workspace.version, "lesson": workspace.lesson}
    answers = _known_answers(classifier)
    if classifier.calibration:
        new = [result.digest for result in results if result.digest and result.digest not in answers]
        answers |= zip(new, _answers(classifier, [store.embeddings[digest] for digest in new]), strict=True)
    classes: dict[str, list] = {as_text(label): [] for label in page_classes(classifier, names)}
    for example in classifier.examples:
        classes[as_text(example.label)].append({"digest": example.digest, "name": example.name})
    return versions | {
        "file": workspace.path.name,
        "classes": [{"name": name, "photos": photos} for name, photos in classes.items()],
        "trust": _trust(classifier) if classifier.calibration else None,
        "results": [result._asdict() | answers.get(result.digest, {}) for result in results],
        "awaited": {"count": len(awaited), "names": some(awaited, 3)},
        "undo": undoable[-1] if undoable else None,
    }


def details(workspace: Workspace, digest: str) -> dict[str, Any]:
    """Each class's chance, and the nearest examples besides the photo itself."""
    classifier, embedding = workspace.classifier, workspace.store.embeddings.get(digest)
    taught = [at for at, example in enumerate(classifier.examples) if example.digest == digest]
    found = {"whole": embedding is not None, "chances": [], "nearest": []}
    if embedding is None and not taught:
        raise FewleafError("That photo is no longer here.")
    if not classifier.calibration:
        return found
    embedding = classifier.embeddings[taught[0]] if embedding is None else embedding
    chances = sorted(classifier.diagnosis_of(embedding).probabilities.items(), key=lambda pair: -pair[1])
    nearest = [example for example in classifier.nearest(embedding, 4) if example.digest != digest][:3]
    return found | {
        "chances": [{"label": as_text(label), "chance": chance} for label, chance in chances[:3]],
        "nearest": [
            {"digest": example.digest, "name": example.name, "label": as_text(example.label)} for example in nearest
        ],
    }


def suggestions(workspace: Workspace) -> dict[str, Any]:
    with workspace.lock:
        classifier, results = workspace.classifier, workspace.store.results()
    taught = {example.digest for example in classifier.examples}
    numbers = {result.digest: result.number for result in results if result.digest and result.digest not in taught}
    rows = [workspace.store.embeddings[digest] for digest in numbers]
    chosen, listed = choose(torch.stack(rows), classifier, SUGGESTIONS) if rows else [], list(numbers.values())
    return {"suggestions": [{"number": listed[choice.at], "reason": choice.reason} for choice in chosen]}


def spreadsheet(workspace: Workspace) -> bytes:
    """`predict`'s columns, and `corrected` for a photo whose label is the user's own."""
    with workspace.lock:
        classifier, results = workspace.classifier, workspace.store.results()
    taught, text = {example.digest: example.label for example in classifier.examples}, io.StringIO(newline="")
    write = csv_writer(text, [*DIAGNOSIS_COLUMNS, "corrected"])
    for _, name, digest, error in results:
        diagnosis = Diagnosis(taught.get(digest), error=error or None)
        if digest and digest not in taught and classifier.calibration:
            diagnosis = classifier.diagnosis_of(workspace.store.embeddings[digest])
        write(diagnosis_row(name, diagnosis) | {"corrected": "yes" if digest in taught else ""})
    return text.getvalue().encode(csv_encoding([text.getvalue()]), "backslashreplace")


@torch.no_grad()
def _answers(classifier: TaughtClassifier, embeddings: Sequence[Tensor]) -> Iterator[dict[str, Any]]:
    """`diagnosis_of` for thousands at once. `unknown` gets no confidence, since its own is not a chance."""
    names = [as_text(label) for label in classifier.classes]
    for part in batched(embeddings, 512):
        _, answers, confidence = classifier.decide(torch.stack(part))
        for known, at, sure in zip(*(each.tolist() for each in (*answers.byte().max(-1), confidence)), strict=True):
            yield {"label": names[at], "confidence": round(sure, 4)} if known else {"label": UNKNOWN}


@lru_cache(1)
def _known_answers(classifier: TaughtClassifier) -> dict[str, dict[str, Any]]:
    """By digest. `state` adds to them, so that a long upload answers for each photo once."""
    return {example.digest: {"label": as_text(example.label), "taught": True} for example in classifier.examples}


@lru_cache(1)
def _trust(classifier: TaughtClassifier) -> dict[str, Any]:
    return asdict(assess(classifier))
