"""The user's sheet of plots: which row speaks of each photo."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from fewleaf.data.names import folded
from fewleaf.data.tables import PHOTO_HEADER, NotAPhotoTable, OurSummary, PhotoFinder, Table, names_photo, read_table
from fewleaf.errors import FewleafError, some
from fewleaf.progress import note
from fewleaf.trial.columns import sheet_headers
from fewleaf.trial.dates import Day, day_in

_FOLDER = re.compile(r"(photo|image)?(folder|dir|directory|carpeta|pasta|dossier|ordner)s?(name|path)?")
_PLOT = re.compile(r"(plot|parcela|parcelle|parzelle)s?(id|no|nr|num|number|code|name)?")
_DATE = re.compile(r"(photo|visit|assessment|sampling)?date|fecha|datum")
# Where these differ, so do the plots, though they share a number.
_DESIGN = re.compile(
    r"(block|bloc|bloque|bloco|blk|rep|replicate|replication|site|location|field|farm|trial|experiment|year|season"
    r"|subplot|treatment|trt|tratami?ento|traitement|behandlung|variety|cultivar|genotype|dose|day|week|visit)"
    r"(id|no|nr|num|number|code|name)?"
)


class Row(NamedTuple):
    number: int
    cells: tuple[str, ...]


class Sheet:
    """`rows` has each matched photo's row. `columns` says where each header that is passed on lies in a row."""

    def __init__(self, path: Path, days: Mapping[Path, Day], encoding: str | None = None) -> None:
        self.table, self.days = _read(path, encoding), days
        self.plot, self.date, folder = map(self._column, (_PLOT, _DATE, _FOLDER))
        width, photo = len(self.table.header), self._photo_column()
        self.all = [Row(number, (*cells, *[""] * width)[:width]) for number, cells in self.table.rows]
        self.rows: dict[Path, Row] = {}
        for key in ([folder, photo], [photo], [folder], [self.plot]):
            if None not in key and not self.rows:
                self.key = [at for at in key if at is not None]
                self._match(photo in key)
        if not self.rows:
            named = some(repr(self._name(row)) for row in self.all[:3])
            dated = ", on the day in its `date`" * (self.date is not None)
            raise FewleafError(
                f"No row of {path} names one of these photos or their folders{dated}. It has {named or 'no rows'}, "
                f"and the first photo is {next(iter(days))}. Add a column headed `folder` or `photo` that names them."
            )
        left_out = [self.date, photo if photo in self.key else None]
        kept = [at for at, name in enumerate(self.table.header) if name or any(self.table.cells(at))]
        kept = [at for at in kept if at not in left_out]
        self.columns = dict(zip(sheet_headers([self.table.header[at] for at in kept]), kept, strict=True))
        self._name_the_unmatched()
        ids = {row.cells[self.plot] for row in self.all} if self.plot is not None else set()
        if all(re.fullmatch(r"\d+(\.\d+)?", each) for each in ids) and len(set(map(float, ids))) < len(ids):
            note(f"{path}: some plots differ as text and not as numbers. In R, pandas or Excel, read them as text.")

    @property
    def is_nameless(self) -> bool:
        """Whether only the photos' own folders tell the plots apart."""
        return self.plot is None and self.key[0] not in self.columns.values()

    def plot_of(self, photo: Path) -> tuple[str, ...]:
        """What photos of one plot share. With no column of plots, a plot is a row's folder."""
        cells = self.rows[photo].cells
        if self.key == [self.plot]:  # rows with one plot's name that the folders told apart are two plots
            return cells
        design = [cells[at] for at, key in enumerate(self.table.keys) if _DESIGN.fullmatch(key)]
        if self.plot is not None and cells[self.plot]:
            return cells[self.plot], *design
        return str(photo.parent) if photo in self._by_photo else self._name(self.rows[photo]), *design

    def day_of(self, row: Row) -> tuple[str, set]:
        return day_in("" if self.date is None else row.cells[self.date])

    def _column(self, pattern: re.Pattern) -> int | None:
        return next((at for at, key in enumerate(self.table.keys) if pattern.fullmatch(key)), None)

    def _photo_column(self) -> int | None:
        for at, key in enumerate(self.table.keys):
            # A column of numbers headed `photos` counts them.
            headed = PHOTO_HEADER.fullmatch(key) and not key.endswith("s")
            if headed or (at == self.table.photo_column and any(map(names_photo, self.table.cells(at)))):
                return at
        return None

    def _name(self, row: Row) -> str:
        return "/".join(filter(None, (row.cells[at] for at in self.key))).replace("\\", "/")

    def _match(self, by_photo: bool) -> None:
        """A photo's own row comes before its folder's."""
        finder, folders = PhotoFinder(self.table.path, list(self.days)), []
        for row in self.all:
            photo = finder.find(name, row.number) if (name := self._name(row)) and by_photo else None
            if photo is None or photo not in self.days:
                folders.append(row)
            elif (first := self.rows.setdefault(photo, row)).cells != row.cells:
                raise self._conflict(photo, first, row)
        self._by_photo = set(self.rows)
        for spell in (folded, _without_zeros):
            used = {row.cells for row in self.rows.values()}
            row_for = self._folder_finder([row for row in folders if row.cells not in used], spell)
            for photo, day in self.days.items():
                if photo not in self.rows and (found := row_for(photo.parent, day)):
                    self.rows[photo] = found

    def _folder_finder(self, rows: list[Row], spell: Callable[[str], str]) -> Callable[[Path, Day], Row | None]:
        index = defaultdict(list)
        for row in rows:
            if parts := [spell(part) for part in self._name(row).split("/") if part.strip(".")]:
                index[parts[-1]].append((parts, row))
        top = _shared({photo.parent for photo in self.days})

        def claims(folder: Path, day: Day) -> Iterator[tuple[set[int], Row]]:
            """Each row that names the folder or one above it, with the levels of the path that its cells explain."""
            names = [spell(part) for part in Path(os.path.abspath(folder)).parts]
            levels = range(max(0, _shared({folder, self.table.path.parent}) - 1), len(names))
            for level, (parts, row) in ((at, each) for at in levels for each in index.get(names[at], ())):
                name, meant = self._name(row), self.day_of(row)[1]
                if name.startswith("/") or PureWindowsPath(name).is_absolute():  # perhaps another computer's
                    parts = parts[-max(1, level + 1 - top) :]
                first, other_day = level + 1 - len(parts), meant and day.date and day.date not in meant
                if names[first : level + 1] == parts and not (other_day and day.certain):
                    others = {spell(cell) for at, cell in enumerate(row.cells) if at not in self.key}
                    explained = {at for at in levels if first <= at <= level or names[at] in others}
                    yield explained | ({-1} if day.date in meant else set()), row

        @cache
        def row_for(folder: Path, day: Day) -> Row | None:
            found = sorted(claims(folder, day), key=lambda claim: -len(claim[0]))
            for explained, row in found[1:]:
                if row.cells != found[0][1].cells and not explained < found[0][0]:
                    raise self._conflict(folder, found[0][1], row)
            return found[0][1] if found else None

        return row_for

    def _conflict(self, place: Path, *rows: Row) -> FewleafError:
        both = " and ".join(f"row {row.number} ({some(filter(None, row.cells))})" for row in sorted(rows))
        return FewleafError(
            f"In {self.table.path}, {both} could each mean {place}. "
            "Keep one, or give each its whole path in a column headed `folder` or `photo`."
        )

    def _name_the_unmatched(self) -> None:
        used, matched = {row.cells for row in self.rows.values()}, {photo.parent for photo in self.rows}
        if idle := [f"{row.number} ({self._name(row)})" for row in self.all if row.cells not in used]:
            note(f"{self.table.path}: no photo for row {some(idle, 50)}.")
        if lost := [photo for photo in self.days if photo not in self.rows]:
            few = len(lost) <= 50
            names = dict.fromkeys(each if few or each.parent in matched else f"{each.parent}{os.sep}" for each in lost)
            note(f"{self.table.path}: no row for {some(names, 50)}. Left out of the summary: {len(lost)}.")


def _read(path: Path, encoding: str | None) -> Table:
    if not path.is_file():
        raise FewleafError(f"There is no table of plots at {path}.")
    try:
        table = read_table(path, encoding, re.compile(f"{PHOTO_HEADER.pattern}|{_FOLDER.pattern}|{_PLOT.pattern}"))
    except OurSummary:
        raise
    except NotAPhotoTable:
        raise FewleafError(f"{path} needs a column headed `photo`, `folder` or `plot`, beside another.") from None
    if table.guessed_encoding:
        note(f"Guessed that {path} is in {table.guessed_encoding}.")
    return table


def _shared(folders: set[Path]) -> int:
    """How many levels all of these begin with. None, on two drives."""
    levels = zip(*(Path(os.path.abspath(folder)).parts for folder in folders), strict=False)
    return sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))


def _without_zeros(name: str) -> str:
    """A spreadsheet turns 007 into 7 or 7.0, and its folder may be `plot_07`. 1.10 is never 1.1."""
    match = re.fullmatch(r"(?:plot)?[ _-]*([^\W\d_]*)[ _-]*0*(\d+)(?:\.0)?", folded(name))
    return match[1] + match[2] if match else folded(name)
