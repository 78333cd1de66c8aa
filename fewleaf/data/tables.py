"""A table with a column of photos: its header, its rows, and the file that each row means."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from fewleaf.data import sheets
from fewleaf.data.names import bare_name, folded
from fewleaf.data.photos import SUFFIXES
from fewleaf.data.walk import photos_under
from fewleaf.errors import FewleafError, some

PHOTO_HEADER = re.compile(r"(image|img|photo|picture|file|path)s?(id|name|path|file|filename)?")
_UNIT = re.compile(r"[-–%]|\(.*\)|\[.*\]|\w{1,4}(/| or )\w{1,5}|text|string|integer|bool(ean)?", re.IGNORECASE)
_LABEL_STUDIO = re.compile(r"(?:https?://[^/]+)?/data/(?:upload/\d+/([\da-f]{8}-(.+))|local-files/\?d=(.+))")


class NotAPhotoTable(FewleafError):
    """The file lists no photos."""


class OurSummary(NotAPhotoTable):
    """Its columns `photos` and `class` must not pass for photos and their labels."""


class Table(NamedTuple):
    path: Path
    header: list[str]
    rows: sheets.Rows
    photo_column: int
    guessed_encoding: str | None = None

    @property
    def keys(self) -> list[str]:
        return [bare_name(name) for name in self.header]

    def cells(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for _, row in self.rows]

    def columns(self, names: str) -> list[int]:
        """The column with this header, or those with these headers joined by commas. Empty if one is lacking."""
        for wanted in ([names], names.split(",")):
            for spell in (str, bare_name):
                header = [spell(name) for name in self.header]
                if all(spell(name) in header for name in wanted):
                    return [header.index(spell(name)) for name in wanted]
        return []

    def photos(self, among: Sequence[Path] | None = None) -> list[Path | None]:
        """Each row's photo, or None. Names are looked up `among` these, or else below the table."""
        finder = PhotoFinder(self.path, among)
        return [finder.find(cell, row[0]) for row, cell in zip(self.rows, self.cells(self.photo_column), strict=True)]


def read_table(path: Path, encoding: str | None = None, heads: re.Pattern = PHOTO_HEADER) -> Table:
    """`heads` is a header by which the header row is known, as `bare_name` spells it."""
    readings, guessed = sheets.readings(path, encoding)
    tables = [table for rows in readings if (table := _table_in(path, rows, heads))]
    if not tables:
        raise NotAPhotoTable(f"{path} has no column of photos beside another column. Head the photos `image`.")
    if path.suffix.lower() == ".xlsx" and len(tables) > 1:
        raise FewleafError(f"{path} lists photos on {len(tables)} sheets. Keep them on one.")
    table = max(tables, key=lambda table: sum(map(names_photo, table.cells(table.photo_column))))
    if {"photos", "cilow", "cihigh", "unreadable"} <= set(table.keys):
        raise OurSummary(f"{path} is fewleaf's own summary of a trial, and lists no photos.")
    for number, row in table.rows:
        if any(row[len(table.header) :]):
            raise FewleafError(f"{path}, row {number}: more cells than the header has. Put the label in quotes.")
        if "\n" in "".join(row) and names_photo(max(row, key=len).partition("\n")[2].split(",")[0]):
            raise FewleafError(f"{path}, row {number}: a quote is not closed.")
    return table._replace(guessed_encoding=guessed)


def path_from(table: Path, photo: Path) -> Path:
    """How a table at that place should name a photo."""
    with suppress(ValueError):  # on another drive
        return Path(os.path.relpath(photo, table.parent))
    return photo.absolute()


def names_photo(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in SUFFIXES


def _table_in(path: Path, rows: sheets.Rows, heads: re.Pattern) -> Table | None:
    """The header is the row that heads a photo column, or else the one above the first photo's name."""
    header_at = column = None
    for at, (_, cells) in enumerate(rows[:50]):
        if sum(map(bool, cells)) < 2:
            continue
        if named := [index for index, cell in enumerate(cells) if names_photo(cell)]:
            if header_at is None and (at == 0 or sum(map(bool, rows[at - 1][1])) < 2):
                header = ["image" if index == named[0] else "label" for index in range(len(cells))]
                return Table(path, header, rows[at:], named[0]) if len(cells) == 2 else None
            header_at, column = at - 1 if header_at is None else header_at, named[0]
            break
        headed = [index for index, cell in enumerate(cells) if heads.fullmatch(bare_name(cell))]
        # What came before was a title only if this row is wider, or follows it at once.
        if headed and (header_at in (None, at - 1) or sum(map(bool, cells)) > sum(map(bool, rows[header_at or 0][1]))):
            header_at, column = at, headed[0]
    if header_at is None or column is None:
        return None
    above, header = rows[max(header_at - 1, 0)][1], rows[header_at][1]
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in header)
    if 2 * units >= len(header) and header_at and sum(map(bool, above)) >= sum(map(bool, header)):
        header, header_at = above, header_at - 1  # that was a row of units under the header
    return Table(path, header, [row for row in rows[header_at + 1 :] if row[1] != header], column)


class PhotoFinder:
    """Finds a cell's photo, whatever its slashes, letter case or missing extension."""

    def __init__(self, table: Path, among: Sequence[Path] | None = None) -> None:
        self.table, self.among = table, among
        self._folder = os.path.abspath(table.parent)
        self._by_path = {os.path.abspath(photo): photo for photo in among or ()}

    def find(self, cell: str, row: int) -> Path | None:
        if studio := _LABEL_STUDIO.fullmatch(unquote(cell)):
            found = self._named(studio[1] or f"/{studio[3]}") or self._by_upload.get(_uploaded(studio[2] or ""), [])
        else:
            found = self._named(cell.replace("\\", "/"))
        if len(found) > 1:  # train.csv means train_images/, not test_images/
            found = [path for path in found if path.parent.name.startswith(self.table.stem)] or found
        if len(found) > 1:
            raise FewleafError(f"{self.table}, row {row}: {cell!r} could be {some(found)}. Write its folder too.")
        return found[0] if found else None

    def _named(self, cell: str) -> list[Path]:
        path = os.path.normpath(os.path.join(self._folder, cell))
        if path in self._by_path:
            return [self._by_path[path]]
        # Where the disk ignores letter case, the walk's spelling of a photo must win over the table's.
        if os.path.isfile(path) and not (self.among and Path(path).is_relative_to(self._folder)):
            return [Path(path)]
        *folders, name = (folded(part) for part in os.path.normpath(cell).split(os.sep))
        foreign = cell.startswith("/") or PureWindowsPath(cell).is_absolute()
        return [photo for photo in self._by_name.get(name, []) if self._fits(photo, folders, foreign)]

    def _fits(self, photo: Path, folders: list[str], foreign: bool) -> bool:
        above = photo.absolute().parent
        if foreign and above.is_relative_to(self._folder):  # another computer's path agrees only below the table
            above = above.relative_to(self._folder)
        return all(folded(ours) == theirs for ours, theirs in zip(above.parts[::-1], folders[::-1], strict=False))

    @cached_property
    def _photos(self) -> Sequence[Path]:
        return photos_under(self.table.parent) if self.among is None else self.among

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for photo in self._photos:
            for name in {photo.name, photo.stem}:
                index[folded(name)].append(photo)
        return index

    @cached_property
    def _by_upload(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for photo in self._photos:
            index[_uploaded(photo.name)].append(photo)
        return index


def _uploaded(name: str) -> str:
    """A file's name as Label Studio stores it."""
    return re.sub(r"[^-\w.]", "", folded(name).replace(" ", "_"))
