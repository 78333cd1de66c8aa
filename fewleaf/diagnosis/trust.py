"""How far to trust a classifier, judged by leaving each of its photos out in turn."""

from dataclasses import dataclass
from typing import Any

from fewleaf.diagnosis.taught import TaughtClassifier

_SUSPECT_ODDS = 4


@dataclass(frozen=True)
class Trust:
    classes: list[dict[str, Any]]  # class, photos, leave_one_out_accuracy (None if it has only one photo or group)
    suspects: list[dict[str, Any]]  # photo, label, looks_like, confidence, digest
    needs_photos: Any
    expected_accuracy: float | None  # on new photos; None where the examples can't tell
    expected_range: tuple[float, float] | None
    advice: list[str]  # sentences


def assess(classifier: TaughtClassifier) -> Trust:
    chances = (classifier.require_classes().inverse_temperature * classifier.held_out_logits).softmax(-1)
    scored, truth = ~chances.isnan().any(-1), classifier.support.labels.argmax(-1)
    best, answers = chances.nan_to_num().max(-1)
    rows, promise = [], {}
    for at, name in enumerate(classifier.classes):
        right = (answers == at)[scored & (truth == at)]
        accuracy = right.float().mean().item() if len(right) else None
        rows.append({"class": name, "photos": int((truth == at).sum()), "leave_one_out_accuracy": accuracy})
        promise[name] = int(right.sum()) / (len(right) + 2)  # few photos count against a class, as errors do
    odd = scored & (best > _SUSPECT_ODDS * chances.gather(1, truth[:, None])[:, 0]) & (best > 0.5)
    suspects = [
        {
            "photo": classifier.examples[at].name,
            "label": classifier.examples[at].label,
            "looks_like": classifier.classes[int(answers[at])],
            "confidence": best[at].item(),
            "digest": classifier.examples[at].digest,
        }
        for at in best.argsort(descending=True).tolist()
        if odd[at]
    ]
    weakest = min(promise, key=promise.__getitem__)
    advice = [f"More photos would help most for: {weakest}"]
    if any(row["leave_one_out_accuracy"] is None for row in rows):
        return Trust(rows, suspects, weakest, None, None, ["Each class needs photos of two leaves to tell.", *advice])
    expected = sum(row["leave_one_out_accuracy"] for row in rows) / len(rows)
    return Trust(rows, suspects, weakest, expected, (max(expected - 0.12, 0), min(expected + 0.12, 1)), advice)
