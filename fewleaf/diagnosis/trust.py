"""How far to trust a classifier, judged by leaving each of its leaves out in turn. Guessed labels have no part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewleaf.diagnosis.examples import SEPARATOR
from fewleaf.diagnosis.expectation import expect
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import some

_SUSPECT_ODDS, _SUSPECT_ODDS_OF_ONE_LABEL = 4, 19
_TEST = "To measure it, label some other photos and run `fewleaf test`."


@dataclass(frozen=True)
class Trust:
    classes: list[dict[str, Any]]  # class, photos, leave_one_out_accuracy (None if it has only one photo or group)
    suspects: list[dict[str, Any]]  # photo, label, looks_like, confidence, digest
    needs_photos: Any
    expected_accuracy: float | None  # on new photos, as a mean over classes; None where the examples can't tell
    expected_range: tuple[float, float] | None
    advice: list[str]  # sentences: why it can't tell, and what to photograph next


def assess(classifier: TaughtClassifier) -> Trust:
    logits = classifier.require_classes().inverse_temperature * classifier.held_out_logits
    truth, scored = classifier.support.labels.bool(), ~logits.isnan().any(-1)
    right = classifier.verdict(logits.nan_to_num()).answers == truth
    rows, promise = [], {}
    for at, name in enumerate(classifier.classes):
        # A multi-label class is also scored on the photos without it, and the two sides weigh the same.
        sides = [right[scored & side, at] for side in (truth[:, at], ~truth[:, at])[: 1 + classifier.multi_label]]
        accuracy = float(np.mean([side.float().mean() for side in sides])) if all(map(len, sides)) else None
        rows.append({"class": name, "photos": int(truth[:, at].sum()), "leave_one_out_accuracy": accuracy})
        promise[name] = int(sides[0].sum()) / (len(sides[0]) + 2)  # few photos count against a class, as errors do
    weakest = min(promise, key=promise.__getitem__)
    advice, expected, limits = _advice(classifier), None, None
    if unscored := [row["class"] for row in rows if row["leave_one_out_accuracy"] is None]:
        advice.insert(0, f"There is only one leaf or group of {some(unscored)}, so it can't be checked. Add another.")
    elif classifier.multi_label:
        advice.append(f"With several labels a photo, no accuracy is estimated. {_TEST}")
    elif not classifier.sittings.most:
        expected, limits = _expected(logits[scored], truth[scored], classifier.groups[scored.numpy()])
        if limits[0] <= 1 / len(rows):
            advice.append("It may do no better than chance. Check the labels, and that the symptoms show.")
    advice.append(f"More photos would help most for: {weakest}")
    return Trust(rows, _suspects(classifier, logits, scored), weakest, expected, limits, advice)


def _expected(logits: Tensor, truth: Tensor, groups: np.ndarray) -> tuple[float, tuple[float, float]]:
    margins, labels = logits[truth] - logits.masked_fill(truth, -torch.inf).amax(-1), truth.int().argmax(-1).numpy()
    leaves = len(set(zip(groups, labels, strict=True)))
    return expect(margins.double().numpy(), logits.softmax(-1).amax(-1).numpy(), labels, leaves)


def _advice(classifier: TaughtClassifier) -> list[str]:
    (narrow, evidence, most), advice = classifier.sittings, []
    if narrow:
        advice.append(f"The photos of {some(narrow)} {evidence}, so they may come from one sitting.")
        if most:
            advice.append(f"If so, leave-one-out accuracy is far higher than new photos will get. {_TEST}")
        advice.append("Photograph other plants next, in another part of the field, on another day or in other light.")
    ungrouped = [n for each, n in zip(classifier.examples, classifier.groups, strict=True) if not each.group]
    if (leaves := len(set(ungrouped))) < len(ungrouped):
        advice.append(f"Shots of one leaf count as one: {len(ungrouped)} photos seem to show {leaves} leaves.")
    if classifier.guesses and not classifier.guesses.weight:
        advice.append("The unlabelled photos were not used: too few fit, or most look like one class.")
    return advice


def _suspects(classifier: TaughtClassifier, logits: Tensor, scored: Tensor) -> list[dict[str, Any]]:
    truth, logits = classifier.support.labels.bool(), logits.nan_to_num()
    chances, answers, confidence = classifier.verdict(logits)
    if classifier.multi_label:
        against = logits.where(~truth, -logits).amax(-1)
        odd, confidence = (against.exp() > _SUSPECT_ODDS_OF_ONE_LABEL) & (answers != truth).any(-1), against.sigmoid()
    else:
        odd = (confidence > _SUSPECT_ODDS * chances[truth]) & (confidence > 0.5)
        # Without a group that is most of its class, the class is all but untaught.
        left_out = torch.from_numpy(np.bincount(classifier.groups)[classifier.groups])
        odd &= 2 * left_out <= truth.sum(0)[truth.nonzero()[:, 1]]
    suspects = []
    for at in confidence.argsort(descending=True).tolist():
        if odd[at] and scored[at]:
            example, named = classifier.examples[at], [classifier.classes[each] for each in answers[at].nonzero()]
            found = SEPARATOR.join(named) if classifier.multi_label else named[0]
            row = {"photo": example.name, "label": example.label, "looks_like": found}
            suspects.append(row | {"confidence": confidence[at].item(), "digest": example.digest})
    return suspects
