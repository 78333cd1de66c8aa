"""How far to trust a classifier, judged by leaving each of its photos out in turn."""

from dataclasses import dataclass
from typing import Any

from fewleaf.diagnosis.taught import TaughtClassifier

_SUSPECT_ODDS = 4


@dataclass(frozen=True)
class Trust:
    classes: list[dict[str, Any]]  # class, photos, leave_one_out_accuracy (None if it has only one photo or group)
    suspects: list[dict[str, Any]]  # photo, label, looks_like, confidence
    needs_photos: Any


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
        }
        for at in best.argsort(descending=True).tolist()
        if odd[at]
    ]
    return Trust(rows, suspects, min(promise, key=promise.__getitem__))
