"""Per-class figures from a confusion matrix."""

from collections.abc import Sequence

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes."""
    return np.bincount((truth * classes + predicted).ravel(), minlength=classes**2).reshape(classes, classes)


def class_scores(confusion: np.ndarray, classes: Sequence[str]) -> list[dict]:
    """Columns past the last class, such as `unknown`, count as misses."""
    right, present = confusion.diagonal(), confusion.sum(1)
    called, others = confusion.sum(0)[: len(classes)], confusion.sum() - present
    columns = {
        "photos": present,
        "precision": right / called.clip(1),
        "recall": right / present.clip(1),
        "f1": 2 * right / (present + called).clip(1),
        "specificity": 1 - (called - right) / others.clip(1),
    }
    return [
        {"class": name} | {key: values[at].item() for key, values in columns.items()} for at, name in enumerate(classes)
    ]
