"""Decisions and metrics for a model with fixed classes. Truths and answers are (photos, classes) of booleans."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from fewleaf.data.collection import Collection
from fewleaf.evaluation.metrics import class_scores


def commonest_answer(collection: Collection) -> list[str]:
    return list(Counter(photo.labels for photo in collection.photos).most_common(1)[0][0])


def macro_f1(truth: np.ndarray, answers: np.ndarray) -> float:
    """Over the classes that have photos."""
    return float(metrics.f1_score(truth, answers, average=None, zero_division=0)[truth.any(0)].mean())


def average_precisions(truth: np.ndarray, scores: np.ndarray) -> list[float | None]:
    columns = zip(truth.T, scores.T, strict=True)
    return [float(metrics.average_precision_score(*pair)) if pair[0].any() else None for pair in columns]


def quality(truth: np.ndarray, scores: np.ndarray, multi_label: bool) -> float:
    """Macro AP for multi-label data, and accuracy otherwise."""
    if multi_label:
        return float(np.mean([value for value in average_precisions(truth, scores) if value is not None]))
    return float((truth.argmax(1) == scores.argmax(1)).mean())


def f1_curves(truth: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(thresholds, classes)."""
    return np.stack([metrics.f1_score(truth, scores >= each, average=None, zero_division=0) for each in thresholds])


def choose_thresholds(truth: np.ndarray, scores: np.ndarray, shared: bool) -> tuple[float, ...]:
    """By F1: one for all classes from 0.3 to 0.7, or one each from 0.05 to 0.95. Ties go to the one nearest 0.5."""
    grid = np.array(sorted(range(30, 75, 5) if shared else range(5, 100, 5), key=lambda value: abs(value - 50))) / 100
    curves = f1_curves(truth, scores, grid)
    best = np.full(truth.shape[1], curves.mean(1).argmax()) if shared else curves.argmax(0)
    return tuple(grid[best].tolist())


def summarise(
    truth: np.ndarray, scores: np.ndarray, answers: np.ndarray, classes: Sequence[str], multi_label: bool
) -> dict[str, Any]:
    """Macro averages cover the classes that have photos."""
    present, precisions = truth.any(0), average_precisions(truth, scores)
    summary: dict[str, Any] = {"exact_match" if multi_label else "accuracy": metrics.accuracy_score(truth, answers)}
    for average in ("macro", "micro", "weighted"):
        among = np.flatnonzero(present) if average == "macro" else None
        found = metrics.precision_recall_fscore_support(truth, answers, labels=among, average=average, zero_division=0)
        summary |= {f"{average}_{name}": float(found[at]) for at, name in enumerate(("precision", "recall", "f1"))}
    summary["macro_ap"] = float(np.mean([value for value in precisions if value is not None]))
    summary["micro_ap"] = float(metrics.average_precision_score(truth.ravel(), scores.ravel()))
    if multi_label:
        summary["hamming_loss"] = float(metrics.hamming_loss(truth, answers))
    rows = class_scores(metrics.multilabel_confusion_matrix(truth, answers), classes)
    return summary | {"classes": [row | {"ap": value} for row, value in zip(rows, precisions, strict=True)]}
