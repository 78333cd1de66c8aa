"""Streaming a row for each photo to CSV and JSON."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from fewleaf.files import StrPath, text_file
from fewleaf.model.classifier import Diagnosis

Write = Callable[[Mapping[str, Any]], object]
DIAGNOSIS_COLUMNS = ["path", "label", "confidence", "runner_up", "error"]
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")  # Excel also starts a cell at ";" in many locales
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
_DEGREES = ("latitude", "longitude")  # four decimals would be 11 m, which is wider than a plot


def diagnosis_row(path: object, diagnosis: Diagnosis) -> dict[str, Any]:
    """With a `p_CLASS` key for each class's probability."""
    row = {"path": path} | {key: getattr(diagnosis, key) for key in DIAGNOSIS_COLUMNS[1:]}
    return row | {f"p_{name}": chance for name, chance in diagnosis.probabilities.items()}


def cell(value: object, decimals: int = 4) -> object:
    """Text that a spreadsheet would run as a formula is defused: a path gets ./ in front, anything else a quote."""
    if isinstance(value, Path):
        value = f"./{value}" if _FORMULA.match(str(value)) else str(value)
    if isinstance(value, float):
        return f"{value:.{decimals}f}"
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) and not _NUMBER.fullmatch(value) else value


def csv_writer(file: IO[str], columns: Sequence[str]) -> Write:
    writer = csv.writer(file)
    writer.writerow(map(cell, columns))
    return lambda row: writer.writerow(cell(row.get(column), 6 if column in _DEGREES else 4) for column in columns)


def csv_encoding(names: Iterable[object]) -> str:
    """Excel needs a byte-order mark to read UTF-8, and other programs are happier without one."""
    return "utf-8" if all(str(name).isascii() for name in names) else "utf-8-sig"


@contextmanager
def csv_file(path: StrPath, columns: Sequence[str], names: Iterable[object]) -> Iterator[Write]:
    """`names` are the texts that the rows will hold."""
    with text_file(path, csv_encoding(names), keep_partial=True) as file:
        yield csv_writer(file, columns)


def write_csv(path: StrPath, records: Sequence[Mapping[str, Any]]) -> None:
    with csv_file(path, list(records[0]), [*records[0], *(each for row in records for each in row.values())]) as write:
        for record in records:
            write(record)


@contextmanager
def json_file(path: StrPath, ending: Callable[[], Mapping[str, Any]] = dict) -> Iterator[Write]:
    """{"photos": [row, ...]}, with the keys of `ending()` after it."""
    with text_file(path, keep_partial=True) as file:
        separators = iter(["\n"])
        file.write('{"photos": [')
        try:
            yield lambda row: file.write(next(separators, ",\n") + json.dumps(row, default=str))
        finally:
            file.write("\n]" + "".join(f", {json.dumps(k)}: {json.dumps(v)}" for k, v in ending().items()) + "}\n")


def row_files(
    files: ExitStack,
    csv_path: StrPath | None,
    json_path: StrPath | None,
    columns: Sequence[str],
    names: Iterable[object],
    ending: Callable[[], Mapping[str, Any]] = dict,
) -> list[Write]:
    """A writer for each file that was asked for. The files appear when `files` closes, as NAME.partial if it fails."""
    wanted = [csv_file(csv_path, columns, names)] if csv_path else []
    return [files.enter_context(file) for file in wanted + ([json_file(json_path, ending)] if json_path else [])]
