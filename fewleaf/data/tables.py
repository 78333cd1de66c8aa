"""A table of photos and labels."""

import json
import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from fewleaf.data import photos, sheets
from fewleaf.data.collection import LeftOut, Listing, Photo
from fewleaf.data.labels import name_in, split_cells, split_named, yes_or_no
from fewleaf.data.walk import photos_under
from fewleaf.errors import FewleafError, some

_PHOTO_HEADER = re.compile(r"(image|img|photo|picture|file|path)s?(id|name|path|file|filename)?")
_LABEL_HEADER = re.compile(r"(label|class|classe|disease|diagnosis|category|target)s?(name|id)?")
_NOT_CLASSES = {"", "id", "index", "unnamed0", "group", "split", "fold", "note", "notes", "comment", "comments"}
_NOT_CLASSES |= {"remark", "remarks"}
_KAGGLE_NAMES = "label_num_to_disease_map.json"


class NotALabelTable(FewleafError):
    """The file lists no photos, or no labels."""


class Table(NamedTuple):
    header: list[str]
    rows: sheets.Rows
    photo_column: int

    @property
    def keys(self) -> list[str]:
        return [_key(name) for name in self.header]

    @property
    def others(self) -> list[int]:
        """The columns that could hold labels."""
        return [at for at, key in enumerate(self.keys) if at != self.photo_column and key not in _NOT_CLASSES]

    @property
    def headed(self) -> list[int]:
        """Those that say so."""
        exact = [at for at in self.others if self.keys[at] in ("label", "labels")]
        return exact or [at for at in self.others if _LABEL_HEADER.fullmatch(self.keys[at])]

    def cells(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for _, row in self.rows]

    def named(self, key: str) -> list[str]:
        return self.cells(self.keys.index(key)) if key in self.keys else [""] * len(self.rows)


def find_table(path: Path) -> Table:
    tables = [table for rows in sheets.readings(path) if (table := _table_in(rows))]
    if not tables:
        raise NotALabelTable(f"{path} has no column of photos beside a column of labels. Head them `image,label`.")
    if path.suffix.lower() == ".xlsx" and len(tables) > 1:
        raise FewleafError(f"{path} lists photos on {len(tables)} sheets. Keep them on one.")
    return max(tables, key=lambda table: sum(map(_names_photo, table.cells(table.photo_column))))


def read_table(path: Path, table: Table, label_separator: str | None) -> Listing:
    for number, row in table.rows:
        if any(row[len(table.header) :]):
            raise FewleafError(f"{path}, row {number}: more cells than the header has. Put the label in quotes.")
        if "\n" in "".join(row) and _names_photo(max(row, key=len).partition("\n")[2].split(",")[0]):
            raise FewleafError(f"{path}, row {number}: a quote is not closed.")
    listing, finder = Listing(), _PhotoFinder(path)
    # A table that only gives groups leaves the labels to the class folders.
    by_folder = "group" in table.keys and not table.others
    given = [()] * len(table.rows) if by_folder else _labels(path, table, label_separator)
    columns = table.cells(table.photo_column), given
    for (number, _), name, labels, split, group in zip(
        table.rows, *columns, table.named("split"), table.named("group"), strict=True
    ):
        where = f"row {number} of {path.name}"
        if split and not split_named(split):
            raise FewleafError(f"{path}, row {number}: the split {split!r} is not train, val or test.")
        found = finder.find(name, number)
        if found is None:
            listing.left_out.append(LeftOut(path.parent / name, "missing", f"{where}: no such photo"))
        elif labels is None:
            listing.left_out.append(LeftOut(found, "unlabelled", f"{where}: no label"))
        else:
            labels = (found.parent.name,) if by_folder else labels
            listing.photos.append(Photo(found, labels, split_named(split), name_in(group).casefold()))
    return listing


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _names_photo(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in photos.SUFFIXES


def _table_in(rows: sheets.Rows) -> Table | None:
    """The header is the row that heads a photo column, or else the one above the first photo's name."""
    header_at = column = None
    for at, (_, cells) in enumerate(rows[:50]):
        if sum(map(bool, cells)) < 2:
            continue
        if named := [index for index, cell in enumerate(cells) if _names_photo(cell)]:
            if at == 0 or sum(map(bool, rows[at - 1][1])) < 2:
                header = ["image" if index == named[0] else "label" for index in range(len(cells))]
                return Table(header, rows[at:], named[0]) if len(cells) == 2 else None
            header_at, column = at - 1 if header_at is None else header_at, named[0]
            break
        if headed := [index for index, cell in enumerate(cells) if _PHOTO_HEADER.fullmatch(_key(cell))]:
            header_at, column = at, headed[0]
    if header_at is None or column is None:
        return None
    header = rows[header_at][1]
    return Table(header, [row for row in rows[header_at + 1 :] if row[1] != header], column)


def _labels(path: Path, table: Table, separator: str | None) -> list[tuple[str, ...] | None]:
    others, headed = table.others, table.headed
    if len(headed or others) == 1:
        cells = [name_in(cell) for cell in table.cells((headed or others)[0])]
        if (path.parent / _KAGGLE_NAMES).exists():
            names = json.loads((path.parent / _KAGGLE_NAMES).read_bytes())
            return [(names.get(cell, cell),) if cell else None for cell in cells]
        try:
            return [labels if any(labels) else None for labels in split_cells(cells, separator)]
        except FewleafError as error:
            raise FewleafError(f"{path}: {error}") from None
    if not others:
        raise NotALabelTable(f"{path} has no labels. Add a column headed `label`.")
    if headed:
        raise FewleafError(f"{path}: {some(table.header[at] for at in headed)} could each be the label. Keep one.")
    for at in others:
        for (number, _), cell in zip(table.rows, table.cells(at), strict=True):
            if yes_or_no(cell) is None:
                raise FewleafError(
                    f"{path}, row {number}: {cell!r} under {table.header[at]!r} is not 0 or 1. "
                    "Give one 0/1 column a class, or head the column of labels `label`."
                )
    classes = [" ".join(table.header[at].split()) for at in others]
    return [
        tuple(name for name, cell in zip(classes, row, strict=True) if yes_or_no(cell)) if any(row) else None
        for row in zip(*map(table.cells, others), strict=True)
    ]


class _PhotoFinder:
    """Finds a cell's photo beside or below the table, whatever its slashes, letter case or missing extension."""

    def __init__(self, table: Path) -> None:
        self.table = table
        self.by_name: dict[str, list[Path]] = defaultdict(list)

    def find(self, cell: str, row: int) -> Path | None:
        written = PurePosixPath(cell.replace("\\", "/"))
        if (self.table.parent / written).is_file():
            return self.table.parent / written
        if not self.by_name:
            for path in photos_under(self.table.parent):
                self.by_name[_folded(path.name)].append(path)
                self.by_name[_folded(path.stem)].append(path)
        foreign = written.is_absolute() or PureWindowsPath(cell).is_absolute()
        folders = [_folded(part) for part in written.parts[:-1]]
        found = [path for path in self.by_name.get(_folded(written.name), []) if self._fits(path, folders, foreign)]
        if len(found) > 1:  # train.csv means train_images/, not test_images/
            found = [path for path in found if path.parent.name.startswith(self.table.stem)] or found
        if len(found) > 1:
            raise FewleafError(f"{self.table}, row {row}: {cell!r} could be {some(found)}. Write its folder too.")
        return found[0] if found else None

    def _fits(self, path: Path, folders: list[str], foreign: bool) -> bool:
        if not folders:
            return True
        # A full path from another computer can agree only in the part below the table.
        below = path.parent.relative_to(self.table.parent) if foreign else path.absolute().parent
        return all(_folded(ours) == theirs for ours, theirs in zip(below.parts[::-1], folders[::-1], strict=False))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
