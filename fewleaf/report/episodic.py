"""The page for `eval`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from fewleaf.evaluation.comparison import MEAN
from fewleaf.evaluation.episodic import Evaluation
from fewleaf.files import StrPath
from fewleaf.report import figures
from fewleaf.report.comparison import about_lines, comparison_table
from fewleaf.report.page import Block, figure, heading, table, text, write_page
from fewleaf.report.tables import records_table


def write_episodic_report(evaluation: Evaluation, folder: StrPath) -> Path:
    title = "Few-shot evaluation" + (" on drawn leaves" if evaluation.about["drawn"] else "")
    return write_page(folder, title, _blocks(evaluation))


def _blocks(evaluation: Evaluation) -> Iterator[Block]:
    first, models = evaluation.results[0], list(dict.fromkeys(row.model for row in evaluation.comparison))
    yield from map(text, about_lines(evaluation))
    yield table(comparison_table(evaluation))
    yield text(
        f"Each row is {first.episodes} episodes with {first.queries} queries a class, seed {evaluation.about['seed']}. "
        "±95% is 1.96 sd / √episodes, and covers the draw of episodes. “With photos”, and the figure in brackets, also "
        "cover the draw of photos. “Background only” is what the colour of the four corners scores."
    )
    curves, crowded = defaultdict(list), len(evaluation.sets) > 1 and len(models) > 1
    for row in evaluation.comparison:
        if (row.data == MEAN) == crowded:
            curves[f"{row.model if len(models) > 1 else row.data}, {row.label}"].append(
                (row.shots, row.accuracy, row.ci95)
            )
    caption = f"Accuracy against K{', as the mean over the sets' * crowded}, with intervals."
    yield figure(figures.accuracy_by_shots(curves), "accuracy-by-shots", caption)
    if losses := {name: history["loss"] for name, history in evaluation.histories.items()}:
        yield figure(figures.loss_curves(losses, "episode"), "loss", "The loss in training.")
    if checks := {name: each["validation"] for name, each in evaluation.histories.items() if "validation" in each}:
        series = {name: ([p["episode"] for p in c], [100 * p["accuracy"] for p in c]) for name, c in checks.items()}
        drawing = figures.lines(series, "episode", "validation accuracy, %")
        yield figure(drawing, "validation", "On validation episodes. The best weights were kept.")
    for number, (name, model) in enumerate(product(evaluation.sets, models), 1):
        yield from _one_set(evaluation, name, model, f"{number}-{Path(name).name[:40]}")


def _one_set(evaluation: Evaluation, name: str, model: str, stem: str) -> Iterator[Block]:
    collection, results = evaluation.sets[name], [r for r in evaluation.results if (r.data, r.model) == (name, model)]
    results = [each for each in results if each.head == results[0].head]
    mark = " (transductive)" * results[0].transductive
    yield heading(f"{name}: {len(collection)} photos, {model}, {results[0].head} head{mark}")
    series = {
        f"{each.shots}-shot": (np.arange(each.episodes) + 1, 100 * np.array(each.episode_accuracies))
        for each in results
    }
    yield figure(figures.lines(series, "episode", "accuracy, %", 0.7), f"{stem}-episodes", "Accuracy in each episode.")
    labels = [photo.labels[0] for photo in collection.photos]
    drawing = figures.projection(evaluation.embeddings[name, model].numpy(), labels, "t-SNE")
    yield figure(drawing, f"{stem}-tsne", "t-SNE of the embeddings.")
    for each in results:
        prefix = f"{stem}-{each.shots}shot"
        yield text(f"{each.shots}-shot, counted over the queries of all episodes:")
        yield table(records_table(each.classes))
        drawing = figures.confusion(each.confusion, collection.classes)
        yield figure(drawing, f"{prefix}-confusion", "Confusion, in % of each true class.")
        yield figure(figures.class_bars(each.classes), f"{prefix}-classes", "Precision, recall and F1.")
