"""The page for `test`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import precision_recall_curve

from fewleaf.diagnosis.feature_maps import feature_panels
from fewleaf.diagnosis.validation import Validation
from fewleaf.evaluation.labelled import f1_curves
from fewleaf.files import StrPath
from fewleaf.report import figures
from fewleaf.report.page import Block, figure, heading, table, text, write_page
from fewleaf.report.tables import class_table, metrics_table, validation_counts


def write_validation_report(validation: Validation, folder: StrPath) -> Path:
    return write_page(folder, f"Test on {validation.summary['data']}", _blocks(validation))


def _blocks(validation: Validation) -> Iterator[Block]:
    summary, classes = validation.summary, [str(name) for name in validation.classifier.classes]
    yield text(validation_counts(summary))
    yield table(metrics_table(summary))
    yield heading("Classes")
    yield table(class_table(summary))
    yield figure(figures.class_bars(summary["classes"]), "classes", "Precision, recall and F1.")
    if "confusion" in summary:
        drawing = figures.confusion(summary["confusion"], classes)
        yield figure(drawing, "confusion", "Confusion, in % of each true class.")

    truth, scores, grid = validation.truth, validation.probabilities, np.linspace(0.02, 0.98, 49)
    present = {classes[at]: at for at in np.flatnonzero(truth.any(0))}
    curves = {name: precision_recall_curve(truth[:, at], scores[:, at])[1::-1] for name, at in present.items()}
    yield figure(figures.lines(curves, "recall", "precision"), "precision-recall", "Precision against recall.")
    f1 = f1_curves(truth, scores, grid)
    drawing = figures.lines({name: (grid, f1[:, at]) for name, at in present.items()}, "threshold", "F1")
    yield figure(drawing, "f1-threshold", "F1 against the threshold, on the test photos.")

    yield heading("Features")
    names = [photo.labels[0] if len(photo.labels) == 1 else "several or none" for photo in validation.collection.photos]
    embeddings = validation.classifier.encoder.embed(validation.collection.photos).numpy()
    for method in ("t-SNE", "PCA") if len(names) > 4 else ():
        drawing = figures.projection(embeddings, names, method)
        yield figure(drawing, method.lower().replace("-", ""), f"{method} of the embeddings.")
    if history := validation.history:
        shown = [validation.collection.photos[at].path for at in dict.fromkeys(truth.argmax(0)[truth.any(0)])][:4]
        drawing = figures.panels([feature_panels(validation.classifier, path) for path in shown])
        yield figure(drawing, "feature-maps", "Each stage's mean over channels, and the region of interest.")
        yield heading(f"Training: epoch {history['best_epoch']} of {len(history['epochs'])} was kept")
        yield figure(figures.loss_curves({"loss": history["loss"]}, "step"), "loss", "The training loss.")
        epochs = np.arange(len(history["epochs"])) + 1
        series = {key: (epochs, [epoch[key] for epoch in history["epochs"]]) for key in ("loss", "score")}
        caption = "On validation photos. The score is accuracy, or macro AP for multi-label data."
        yield figure(figures.lines(series, "epoch", "validation"), "validation", caption)
