"""The figures, sized for a paper's column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_COLOUR_BLIND_SAFE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MOST_POINTS = 1500


def literal(name: str) -> str:
    """Matplotlib reads $...$ as mathematics, and leaves a name that starts with _ out of the legend."""
    name = name if len(name) <= 42 else f"{name[:20]}…{name[-21:]}"
    return name.replace("$", r"\$").replace("_", " _", name.startswith("_"))


def _axes(x: str, y: str, series: int = 1, size: tuple[float, float] = (5, 3.4)) -> tuple[Figure, Axes]:
    drawing = Figure(size if series <= 7 else (9.5, max(5, series / 6)), layout="constrained")
    axes = drawing.add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    many = [*colormaps["tab20"](range(20)), *colormaps["tab20b"](range(20))]
    axes.set_prop_cycle(color=_COLOUR_BLIND_SAFE if series <= 7 else many)
    return drawing, axes


def _legend(drawing: Figure, series: int) -> Figure:
    where: dict[str, Any] = {"loc": "outside right upper"} if series > 7 else {"loc": "outside upper center"}
    drawing.legend(frameon=False, fontsize="small", ncols=1 if series > 7 else min(series, 3), **where)
    return drawing


def loss_curve(losses: Sequence[float], unit: str) -> Figure:
    drawing, axes = _axes(unit, "training loss")
    window, steps = max(1, len(losses) // 50), np.arange(1, len(losses) + 1)
    axes.plot(steps, losses, linewidth=0.5, alpha=0.3, color=_COLOUR_BLIND_SAFE[0])
    axes.plot(steps[window - 1 :], np.convolve(losses, np.ones(window) / window, "valid"), label=f"mean of {window}")
    axes.set_ylim(bottom=0)
    return _legend(drawing, 1)


def lines(series: Mapping[str, tuple[Any, Any]], x: str, y: str, width: float = 1.3) -> Figure:
    drawing, axes = _axes(x, y, len(series))
    for name, points in series.items():
        axes.plot(*points, label=literal(name), linewidth=width)
    return _legend(drawing, len(series))


def accuracy_by_shots(series: Mapping[str, Sequence[tuple[int, float, float]]]) -> Figure:
    """Each series holds (shots, accuracy, interval)."""
    drawing, axes = _axes("shots, K", "accuracy, %", len(series))
    for name, points in series.items():
        shots, accuracy, interval = np.array(sorted(points)).T
        axes.errorbar(shots, 100 * accuracy, 100 * interval, label=literal(name), marker="o", markersize=4, capsize=3)
        axes.set_xticks(shots)
    return _legend(drawing, len(series))


def confusion(counts: Sequence[Sequence[int]], classes: Sequence[str]) -> Figure:
    """An extra last column is `unknown`."""
    matrix, names = np.array(counts), [literal(name) for name in classes]
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    side = 2.4 + 0.2 * len(names) + 0.05 * max(map(len, names))
    drawing, axes = _axes("predicted", "true", size=(side + 0.4, side))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    columns = [*names, "unknown"][: matrix.shape[1]]
    axes.set_xticks(range(len(columns)), columns, rotation=40, ha="right", rotation_mode="anchor", fontsize="small")
    axes.set_yticks(range(len(names)), names, fontsize="small")
    for (row, column), share in np.ndenumerate(shares):
        if len(names) <= 8 or share >= 0.05:
            colour, size = "white" if share > 0.55 else "black", 9 if len(names) <= 8 else 6
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, fontsize=size)
    return drawing


def class_bars(rows: Sequence[Mapping[str, Any]]) -> Figure:
    drawing, axes = _axes("%", "", size=(5 if len(rows) <= 8 else 8, 1.4 + 0.42 * len(rows)))
    for offset, key in zip((-0.27, 0, 0.27), ("precision", "recall", "f1"), strict=True):
        values = [100 * (row[key] or 0) for row in rows]
        axes.barh(np.arange(len(rows)) + offset, values, 0.26, label=key.replace("f1", "F1"))
    axes.set_yticks(range(len(rows)), [literal(row["class"]) for row in rows], fontsize="small")
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5))
    return _legend(drawing, 3)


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
        axes.scatter(x, y, s=10, label=literal(kind), marker="os^Dv"[at % 5], linewidths=0)
    axes.set(xticks=[], yticks=[])
    return _legend(drawing, len(kinds))


def panels(rows: Sequence[Mapping[str, np.ndarray]]) -> Figure:
    """A grid of photos and maps, titled by the first row's keys."""
    drawing = Figure((1.6 * len(rows[0]), 1.6 * len(rows) + 0.3), layout="constrained")
    for at, (cells, row) in enumerate(zip(drawing.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True)):
        for axes, (title, picture) in zip(cells, row.items(), strict=True):
            axes.imshow(picture)
            axes.set_axis_off()
            axes.set_title("" if at else title, fontsize="small")
    return drawing
