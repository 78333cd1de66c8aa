"""What a table's columns say of each photo: its labels, split and group."""

import json
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fewleaf.data.collection import LeftOut
from fewleaf.data.labels import name_in, split_cells, yes_or_no
from fewleaf.data.names import bare_name, splits_among
from fewleaf.data.reading import Reading
from fewleaf.data.tables import Table, names_photo
from fewleaf.errors import FewleafError, option, some

_PLAIN_LABEL = re.compile(r"(label|class|classe|disease|diagnosis|choice)s?(name|id)?")
_VAGUE_LABEL = re.compile(r"(category|target)s?(name|id)?")
_GROUP = re.compile(r"(group|plant|leaf|tree|bush|vine|pot|plot|specimen|individual|sample)(id|no|nr|num|number|code)?")
_NOT_CLASSES = re.compile(r"|id|index|unnamed0|group|split|fold|(note|comment|remark|reason)s?")
_KAGGLE_NAMES = "label_num_to_disease_map.json"
Labels = tuple[str, ...]


class Row(NamedTuple):
    photo: Path
    where: str
    labels: Labels | None
    split: str | None
    group: str


@dataclass
class Columns:
    """`label`, `split` and `group` are the headers that were read as such."""

    table: Table
    rows: list[Row] = field(default_factory=list)
    missing: list[LeftOut] = field(default_factory=list)
    label: list[str] = field(default_factory=list)
    split: list[str] = field(default_factory=list)
    group: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    why_no_labels: str = ""

    @property
    def plainly_labels(self) -> bool:
        """Whether the header itself says that these are labels."""
        return len(self.label) == 1 and bool(_PLAIN_LABEL.fullmatch(bare_name(self.label[0])))

    def cite(self, headers: list[str]) -> str:
        return f"{self.table.path.name} ({some(headers, 8)})" if headers else self.table.path.name


class _NoLabels(FewleafError):
    """No column looks like labels, which is no fault in a table of places or dates."""


def is_our_output(table: Table) -> bool:
    return table.keys[:3] == ["path", "label", "confidence"] or table.keys[:2] == ["path", "severity"]


def read_columns(
    table: Table, reading: Reading, among: Sequence[Path] | None = None, folder_names: Container[str] = ()
) -> Columns:
    """A column that holds `folder_names`, as `bare_name` spells them, is taken for labels whatever its header."""
    said, kept = Columns(table), []
    for row, cell, photo in zip(table.rows, table.cells(table.photo_column), table.photos(among), strict=True):
        where = f"row {row[0]} of {table.path.name}"
        if photo is None:
            said.missing.append(LeftOut(table.path.parent / cell, "missing", f"{where}: no such photo"))
        if photo or names_photo(cell):  # a row of units or totals must not decide how the columns are read
            kept.append((row, where, photo))
    table = table._replace(rows=[row for row, _, _ in kept])
    asked = table.columns(header) if (header := reading.get("label_column")) else []
    free = [at for at in range(len(table.header)) if at != table.photo_column and at not in asked]
    split, splits = _splits(table, free)
    group = _group_columns(table, [at for at in free if at not in split], reading.get("group_column"))
    free = [at for at in free if at not in split + group and not _NOT_CLASSES.fullmatch(table.keys[at])]
    label: list[int] = []
    labels: Sequence[Labels | None] = [None] * len(kept)
    try:
        label = asked if header else _label_columns(table, free, folder_names)
        labels = _labels(table, label, reading.get("label_separator")) if label else labels
    except FewleafError as error:
        if not isinstance(error, _NoLabels) and (asked or not reading.get("class_level")):
            raise
        label, said.why_no_labels = [], str(error)
    parts = [[name_in(cell).casefold() for cell in table.cells(at)] for at in group]
    groups = ["/".join(names) if any(names) else "" for names in zip(*parts, strict=True)] or [""] * len(kept)
    said.rows = [
        Row(photo, where, labels[at], splits[at], groups[at]) for at, (_, where, photo) in enumerate(kept) if photo
    ]
    said.label, said.split, said.group = ([table.header[at] for at in each] for each in (label, split, group))
    said.unused = [table.header[at] for at in free if at not in label]
    return said


def _splits(table: Table, free: list[int]) -> tuple[list[int], list[str | None]]:
    """The column headed `split`, or else one that holds only names of splits."""
    for at in sorted(free, key=lambda at: table.keys[at] != "split"):
        cells = [name_in(cell) for cell in table.cells(at)]
        named = splits_among(set(cells))
        strays = [(row[0], cell) for row, cell in zip(table.rows, cells, strict=True) if cell and cell not in named]
        if strays and table.keys[at] == "split":
            raise FewleafError("{}, row {}: the split {!r} is not train, val or test.".format(table.path, *strays[0]))
        if named and not strays:
            return [at], [named[cell][0] if cell else None for cell in cells]
    return [], [None] * len(table.rows)


def _group_columns(table: Table, free: list[int], asked: str | None) -> list[int]:
    if asked:
        return [] if asked == "none" else table.columns(asked)
    found = [at for at in free if _GROUP.fullmatch(table.keys[at]) and any(table.cells(at))]
    if headed := [at for at in found if table.keys[at] == "group"]:
        return headed[:1]
    names = [table.header[at] for at in found]
    if len(found) > 1:
        choices = ", ".join(option("group_column", name) for name in [*names, ",".join(names), "none"])
        raise FewleafError(f"{table.path}: {some(names)} could each be the group. Say which: {choices}.")
    for at in found:
        values = sorted(set(map(name_in, table.cells(at))) - {""})
        if table.keys[at] in ("plant", "leaf", "tree") and all(re.fullmatch(r"\D{3,}", value) for value in values):
            raise FewleafError(
                f"{table.path}: {names[0]!r} ({some(values)}) could name single plants or kinds of plant. Say which: "
                f"{option('group_column', names[0])} or {option('group_column', 'none')}."
            )
    return found


def _label_columns(table: Table, free: list[int], folder_names: Container[str]) -> list[int]:
    keys = table.keys
    headed = (
        [at for at in free if keys[at] in ("label", "labels")]
        or [at for at in free if _PLAIN_LABEL.fullmatch(keys[at]) or _VAGUE_LABEL.fullmatch(keys[at])]
        or [at for at in free if sum(bare_name(cell) in folder_names for cell in set(table.cells(at))) > 1]
    )
    if len(headed) > 1:
        names = [table.header[at] for at in headed]
        raise FewleafError(
            f"{table.path}: {some(names)} could each be the label. Say which, as in {option('label_column', names[0])}."
        )
    if not free:
        raise _NoLabels(f"{table.path} has no labels. Add a column headed `label`, or give {option('label_column')}.")
    return headed or free


def _labels(table: Table, columns: list[int], separator: str | None) -> list[Labels | None]:
    if len(columns) > 1:
        return _ticked(table, columns)
    cells = [name_in(cell) for cell in table.cells(columns[0])]
    if (table.path.parent / _KAGGLE_NAMES).exists():
        names = json.loads((table.path.parent / _KAGGLE_NAMES).read_bytes())
        return [(names.get(cell, cell),) if cell else None for cell in cells]
    try:
        split = split_cells(cells, separator)
    except FewleafError as error:
        raise FewleafError(f"{table.path}: {error}") from None
    named = [tuple(filter(None, labels)) for labels in split]
    return [labels if labels or cell == "[]" else None for cell, labels in zip(cells, named, strict=True)]


def _ticked(table: Table, columns: list[int]) -> list[Labels | None]:
    """One 0/1 column for each class."""
    classes = [" ".join(table.header[at].split()) for at in columns]
    rows = list(zip(*map(table.cells, columns), strict=True))
    filled = [(number, name, cell) for (number, _), row in zip(table.rows, rows, strict=True)
              for name, cell in zip(classes, row, strict=True) if cell]  # fmt: skip
    if strays := [each for each in filled if yes_or_no(each[2]) is None]:
        number, name, cell = strays[0]
        raise (FewleafError if 2 * len(strays) < len(filled) else _NoLabels)(
            f"{table.path}, row {number}: {cell!r} under {name!r} is not 0 or 1. "
            f"Correct it, or name the column of labels, or the 0/1 columns, with {option('label_column')}."
        )
    if len(set(classes)) < len(classes):
        raise FewleafError(f"{table.path} has two columns with one header ({some(classes)}). Head each with its class.")
    return [
        tuple(name for name, cell in zip(classes, row, strict=True) if yes_or_no(cell)) if any(row) else None
        for row in rows
    ]
