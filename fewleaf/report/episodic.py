"""The page for `eval`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fewleaf.evaluation.episodic import Evaluation
from fewleaf.files import StrPath
from fewleaf.report import figures
from fewleaf.report.page import Block, figure, heading, table, text, write_page
from fewleaf.report.tables import episodic_table, provenance, records_table


def write_episodic_report(evaluation: Evaluation, folder: StrPath) -> Path:
    title = "Few-shot evaluation" + (" on drawn leaves" if evaluation.about["drawn"] else "")
    return write_page(folder, title, _blocks(evaluation, folder))


def _blocks(evaluation: Evaluation, folder: StrPath) -> Iterator[Block]:
    first = evaluation.results[0]
    yield text(provenance(evaluation))
    yield table(episodic_table(evaluation))
    yield text(
        f"Each row is {first.episodes} episodes with {first.queries} queries a class, seed {evaluation.about['seed']}. "
        "The interval is 1.96 sd / √episodes: it covers the draw of episodes, not of photos or of training. "
        "“Background only” is what the colour of the four corners scores on the same episodes."
    )
    curves = defaultdict(list)
    for result in evaluation.results:
        curves[f"{result.data}, {result.head}"].append((result.shots, result.accuracy, result.ci95))
    yield figure(figures.accuracy_by_shots(curves), folder, "accuracy-by-shots", "Accuracy against K, with intervals.")
    if evaluation.losses:
        yield figure(figures.loss_curve(evaluation.losses, "episode"), folder, "loss", "The loss in meta-training.")
    for number, name in enumerate(evaluation.sets, 1):
        yield from _one_set(evaluation, name, folder, f"{number}-{Path(name).name}")


def _one_set(evaluation: Evaluation, name: str, folder: StrPath, stem: str) -> Iterator[Block]:
    collection, embeddings = evaluation.sets[name]
    results = [each for each in evaluation.results if each.data == name and each.head == evaluation.results[0].head]
    yield heading(f"{name}: {len(collection)} photos, {results[0].head} head")
    series = {
        f"{each.shots}-shot": (np.arange(each.episodes) + 1, 100 * np.array(each.episode_accuracies))
        for each in results
    }
    drawing = figures.lines(series, "episode", "accuracy, %", 0.7)
    yield figure(drawing, folder, f"{stem}-episodes", "Accuracy in each episode.")
    drawing = figures.projection(embeddings.numpy(), [photo.labels[0] for photo in collection.photos], "t-SNE")
    yield figure(drawing, folder, f"{stem}-tsne", "t-SNE of the embeddings.")
    for each in results:
        prefix = f"{stem}-{each.shots}shot"
        yield text(f"{each.shots}-shot, counted over the queries of all episodes:")
        yield table(records_table(each.classes))
        drawing = figures.confusion(each.confusion, collection.classes)
        yield figure(drawing, folder, f"{prefix}-confusion", "Confusion, in % of each true class.")
        yield figure(figures.class_bars(each.classes), folder, f"{prefix}-classes", "Precision, recall and F1.")
