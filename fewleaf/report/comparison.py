"""An evaluation's comparison: for the terminal and the page, as CSV, and as LaTeX."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path

from fewleaf.errors import some
from fewleaf.evaluation.comparison import MEAN, Row
from fewleaf.evaluation.episodic import Evaluation
from fewleaf.files import StrPath, write_text
from fewleaf.outputs import LATEX_MARK
from fewleaf.report.rows import csv_file
from fewleaf.report.tables import Table, percent

_LATEX_SIGN = r"\pm"
_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_ESCAPES |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def about_lines(evaluation: Evaluation) -> Iterator[str]:
    for each in evaluation.about["models"]:
        trained = each["mode"] and f"{each['recipe']}, {each['mode']} mode, {each['photos_used']} photos"
        yield f"Model: {each['model']} ({trained or each['recipe'] or 'no training'}), in {each['precision']}."
    for name, facts in evaluation.about["sets"].items():
        for model, classes in facts["trained_on_classes"].items():
            yield f"{model} was trained on classes that have these names in {name}: {some(classes)}."
    if evaluation.about["drawn"]:
        yield "These leaves are drawn: the figures say nothing about real crops."


def comparison_table(evaluation: Evaluation) -> Table:
    """Without the columns that have nothing to say."""
    rows, results = evaluation.comparison, {(each.data, each.shots): each for each in evaluation.results}
    several = len({(row.model, row.head) for row in rows}) > 1
    columns: dict[str, Callable[[Row], object]] = {
        "data": lambda row: row.data,
        "ways": lambda row: row.data != MEAN and results[row.data, row.shots].ways,
        "shots": lambda row: row.shots,
        "model": lambda row: len(evaluation.about["models"]) > 1 and _model(row),
        "head": lambda row: row.label,
        "accuracy": lambda row: f"{row.accuracy:.2%}",
        "sd of seeds": lambda row: _points(row.sd),
        "±95%": lambda row: _points(row.ci95),
        "with photos": lambda row: _points(row.ci95_photos),
        "against the best": lambda row: several and ("best" if row.best else _difference(row, "±")),
        "unbalanced": lambda row: row.unbalanced_accuracy is not None and f"{row.unbalanced_accuracy:.2%}",
        "background only": lambda row: row.data != MEAN and percent(results[row.data, row.shots].background_accuracy),
    }
    cells = {name: shown for name, cell in columns.items() if any(shown := [cell(row) or "" for row in rows])}
    return Table(list(cells), list(zip(*cells.values(), strict=True)))


def write_csv(evaluation: Evaluation, path: StrPath) -> None:
    names = [name for row in evaluation.comparison for name in (row.data, row.model, row.head)]
    with csv_file(path, [each.name for each in fields(Row)], names) as write:
        for row in evaluation.comparison:
            write(asdict(row))


def write_latex(evaluation: Evaluation, path: StrPath) -> None:
    """A table for each number of shots, with a row for each method and a column for each set."""
    by_shots: dict[int, dict[tuple, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in evaluation.comparison:
        by_shots[row.shots][row.model, row.head].append(row)
    tables = [line for methods in by_shots.values() for line in _latex_table(evaluation, list(methods.values()))]
    write_text(path, "\n".join([rf"{LATEX_MARK} It needs \usepackage{{booktabs, adjustbox}}.", *tables, ""]))


def _latex_table(evaluation: Evaluation, methods: list[list[Row]]) -> Iterator[str]:
    first, last = evaluation.results[0], methods[0][-1]
    uneven, spread = last.unbalanced_accuracy is not None, any(rows[0].seeds > 1 for rows in methods)
    header = ["Model", "Method", *(_escaped(row.data.replace(MEAN, "Mean")) for row in methods[0]), r"$\Delta$"]
    header += ["Unbalanced"] * uneven
    caption = (
        rf"{last.shots}-shot accuracy (\%) over {first.episodes} episodes, $\pm$ a 95\% interval over episodes"
        + "; for several seeds, $\\pm$ their standard deviation" * spread
        + r". $\Delta$ is the paired difference from the best in the column before it, with its interval over "
        + "episodes, and in brackets over photos too."
        + " Unbalanced is that column with class shares drawn from Dirichlet(2)." * uneven
    )
    yield from (r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", r"\begin{adjustbox}{max width=\linewidth}")
    yield from (
        rf"\begin{{tabular}}{{ll{'r' * (len(header) - 2)}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
    )
    paths = {rows[0].model for rows in methods}
    short = len({Path(path).name for path in paths}) == len(paths)  # a paper has no use for folders
    for rows in methods:
        last = replace(rows[-1], model=Path(rows[-1].model).name) if short else rows[-1]
        gap = "--" if last.best else f"${_difference(last, _LATEX_SIGN, 1)}$"
        cells = [_escaped(_model(last)), _escaped(last.label), *map(_latex_cell, rows), gap]
        yield " & ".join(cells + [_points(last.unbalanced_accuracy, 1)] * uneven) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table}")


def _latex_cell(row: Row) -> str:
    accuracy = rf"\textbf{{{_points(row.accuracy, 1)}}}" if row.best else _points(row.accuracy, 1)
    return rf"{accuracy} $\pm$ {_points(row.ci95 if row.sd is None else row.sd, 1)}"


def _escaped(name: str) -> str:
    return "".join(_ESCAPES.get(mark, mark) for mark in re.sub(r"[\s\x00-\x1f]+", " ", name))


def _model(row: Row) -> str:
    return row.model + f" ({row.seeds} seeds)" * (row.seeds > 1)


def _difference(row: Row, sign: str, digits: int = 2) -> str:
    wider = "" if row.difference_ci95_photos is None else f" [{_points(row.difference_ci95_photos, digits)}]"
    return f"{_points(row.difference, digits)} {sign} {_points(row.difference_ci95, digits)}{wider}"


def _points(fraction: float | None, digits: int = 2) -> str:
    return "" if fraction is None else f"{100 * fraction:.{digits}f}"
