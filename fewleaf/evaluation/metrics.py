"""Per-class figures from counts."""

from collections.abc import Sequence

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes."""
    return np.bincount((truth * classes + predicted).ravel(), minlength=classes**2).reshape(classes, classes)


def one_against_rest(confusion: np.ndarray) -> np.ndarray:
    """(classes, 2, 2), laid out as scikit-learn's `multilabel_confusion_matrix`."""
    right = confusion.diagonal()
    missed, false_alarms = confusion.sum(1) - right, confusion.sum(0) - right
    return np.c_[confusion.sum() - right - missed - false_alarms, false_alarms, missed, right].reshape(-1, 2, 2)


def class_scores(counts: np.ndarray, classes: Sequence[str]) -> list[dict]:
    """Recall is sensitivity. A rate with nothing to count is None."""

    def rate(hits: int, misses: int) -> float | None:
        return hits / (hits + misses) if hits + misses else None

    return [
        {
            "class": name,
            "photos": right + missed,
            "precision": rate(right, false_alarms),
            "recall": rate(right, missed),
            "specificity": rate(cleared, false_alarms),
            "f1": rate(2 * right, missed + false_alarms),
        }
        for name, ((cleared, false_alarms), (missed, right)) in zip(classes, counts.tolist(), strict=True)
    ]
