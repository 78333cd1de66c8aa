"""The figures, sized for a paper's column."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from fewleaf.report.lettering import lettering

_COLOUR_BLIND_SAFE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MOST_POINTS, _LEGEND_ROWS, _LARGEST = 1500, 60, 12  # the last in inches


def _axes(x: str, y: str, series: int = 1, size: tuple[float, float] = (5, 3.4)) -> tuple[Figure, Axes]:
    drawing = Figure(size if series <= 7 else (9.5, max(5, 0.3 + min(series, _LEGEND_ROWS) / 5)), layout="constrained")
    axes = drawing.add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    many = [*colormaps["tab20"](range(20)), *colormaps["tab20b"](range(20))]
    axes.set_prop_cycle(color=_COLOUR_BLIND_SAFE if series <= 7 else many)
    return drawing, axes


def _legend(drawing: Figure, handles: Sequence[Any], names: Iterable[str]) -> Figure:
    """Past 60 series the colours repeat, and a legend would tell nothing."""
    if len(handles) > _LEGEND_ROWS:
        return drawing
    labels, font, key = lettering(names)
    drawing.set_label(key or drawing.get_label())
    # As many columns as fit in the figure's width.
    for columns in range(1 if len(labels) > 7 else min(len(labels), 3), 0, -1):
        where: Any = "outside right upper" if len(labels) > 7 else "outside upper center"
        style = {"family": font, "size": "small"}
        legend = drawing.legend(handles, labels, frameon=False, prop=style, ncols=columns, loc=where)
        if columns == 1 or legend.get_window_extent().width < drawing.bbox.width:
            break
        legend.remove()
    return drawing


def _name_ticks(drawing: Figure, axis: Axis, names: Sequence[str], **style: Any) -> None:
    labels, font, key = lettering(names)
    shown = range(0, len(labels), 1 + (len(labels) - 1) // _LEGEND_ROWS)
    axis.set_ticks(shown, [labels[at] for at in shown], fontsize="small", family=font, **style)
    drawing.set_label(key)


def loss_curves(runs: Mapping[str, Sequence[float]], unit: str) -> Figure:
    drawing, axes = _axes(unit, "training loss, and its moving mean", len(runs))
    handles = []
    for losses in runs.values():
        window, steps = max(1, len(losses) // 50), np.arange(1, len(losses) + 1)
        handles += axes.plot(steps[window - 1 :], np.convolve(losses, np.ones(window) / window, "valid"))
        axes.plot(steps, losses, linewidth=0.5, alpha=0.3, color=handles[-1].get_color())
    axes.set_ylim(bottom=0)
    return _legend(drawing, handles, runs) if len(runs) > 1 else drawing


def lines(series: Mapping[str, tuple[Any, Any]], x: str, y: str, width: float = 1.3) -> Figure:
    drawing, axes = _axes(x, y, len(series))
    return _legend(drawing, [axes.plot(*points, linewidth=width)[0] for points in series.values()], series)


def accuracy_by_shots(series: Mapping[str, Sequence[tuple[int, float, float]]]) -> Figure:
    """Each series holds (shots, accuracy, interval)."""
    drawing, axes = _axes("shots, K", "accuracy, %", len(series))
    for points in series.values():
        shots, accuracy, interval = np.array(sorted(points)).T
        axes.errorbar(shots, 100 * accuracy, 100 * interval, marker="o", markersize=4, capsize=3)
        axes.set_xticks(shots)
    return _legend(drawing, axes.containers, series)


def confusion(counts: Sequence[Sequence[int]], classes: Sequence[str]) -> Figure:
    """An extra last column is `unknown`."""
    matrix, count = np.array(counts), len(classes)
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    side = min(_LARGEST, 2.4 + 0.2 * count + 0.05 * max(map(len, lettering(classes).labels)))
    drawing, axes = _axes("predicted", "true", size=(side + 0.4, side))
    axes.pcolormesh(
        *(np.arange(n + 1) - 0.5 for n in shares.shape[::-1]),
        shares,
        cmap="Blues",
        vmin=0,
        vmax=1,
        rasterized=count > 40,
    )
    axes.set(aspect=1, ylim=(count - 0.5, -0.5))
    _name_ticks(drawing, axes.yaxis, classes)
    columns = [*classes, "unknown"][: matrix.shape[1]]
    _name_ticks(drawing, axes.xaxis, columns, rotation=40, ha="right", rotation_mode="anchor")
    for row, column in np.argwhere(shares >= (0 if count <= 8 else 0.05)) if count <= 40 else ():
        share = shares[row, column]
        colour, size = "white" if share > 0.55 else "black", 9 if count <= 8 else 6
        axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, fontsize=size)
    return drawing


def class_bars(rows: Sequence[Mapping[str, Any]]) -> Figure:
    drawing, axes = _axes("%", "", size=(5 if len(rows) <= 8 else 8, min(_LARGEST, 1.4 + 0.42 * len(rows))))
    for offset, key in zip((-0.27, 0, 0.27), ("precision", "recall", "f1"), strict=True):
        values = [100 * (row[key] or 0) for row in rows]
        axes.barh(np.arange(len(rows)) + offset, values, 0.26)
    _name_ticks(drawing, axes.yaxis, [row["class"] for row in rows])
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5))
    return _legend(drawing, axes.containers, ["precision", "recall", "F1"])


def projection(embeddings: np.ndarray, names: Sequence[str], method: str) -> Figure:
    """t-SNE or PCA of at most 1,500 embeddings."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    chosen = np.random.default_rng(0).permutation(len(embeddings))[:_MOST_POINTS]
    points, labels = embeddings[chosen], np.array(names)[chosen]
    points = PCA(min(50, *points.shape), random_state=0).fit_transform(points)
    if method == "t-SNE":
        points = TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=500, random_state=0).fit_transform(points)
    kinds = sorted(set(labels))
    drawing, axes = _axes(f"{method} 1", f"{method} 2", len(kinds), (5, 4.2))
    for at, kind in enumerate(kinds):
        x, y = points[labels == kind, :2].T
        axes.scatter(x, y, s=10, marker="os^Dv"[at % 5], linewidths=0)
    axes.set(xticks=[], yticks=[])
    return _legend(drawing, axes.collections, kinds)


def panels(rows: Sequence[Mapping[str, np.ndarray]]) -> Figure:
    """A grid of photos and maps, titled by the first row's keys."""
    drawing = Figure((1.6 * len(rows[0]), 1.6 * len(rows) + 0.3), layout="constrained")
    for at, (cells, row) in enumerate(zip(drawing.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True)):
        for axes, (title, picture) in zip(cells, row.items(), strict=True):
            axes.imshow(picture)
            axes.set_axis_off()
            axes.set_title("" if at else title, fontsize="small")
    return drawing
