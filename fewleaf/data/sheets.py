"""The cells of a CSV, TSV or xlsx file, as text."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from fewleaf.data.archives import open_archive
from fewleaf.errors import FewleafError

SUFFIXES = {".csv", ".tsv", ".xlsx"}
MAX_BYTES = 500_000_000
Rows = list[tuple[int, list[str]]]  # the row's number in a spreadsheet, and its cells


def readings(path: Path) -> Iterator[Rows]:
    """Each way to see a table in the file: a workbook's sheets, or text cut at each delimiter."""
    if path.stat().st_size > MAX_BYTES:
        raise FewleafError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a label table.")
    for rows in _workbook(path) if path.suffix.lower() == ".xlsx" else _delimited(path):
        numbered = ((number, [_text(cell) for cell in row]) for number, row in enumerate(rows, 1))
        yield [(number, cells) for number, cells in numbered if any(cells)]


def _delimited(path: Path) -> Iterator[list]:
    text = from_bytes(path.read_bytes()).best()
    if text is None:
        raise FewleafError(f"{path} is not text. Save it as CSV UTF-8 or xlsx.")
    for delimiter in "\t;,|":
        try:
            yield list(csv.reader(io.StringIO(str(text), newline=""), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise FewleafError(f"{path} can't be read as a table ({error}). Look for an unclosed quote.") from None


def _workbook(path: Path) -> list[list]:
    import openpyxl

    open_archive(path, MAX_BYTES).close()
    try:
        with path.open("rb") as file:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some writers state the wrong size
            return [list(sheet.values) for sheet in sheets if sheet.sheet_state == "visible"]
    except Exception as error:  # openpyxl passes on whatever its XML parser raises
        raise FewleafError(f"{path} can't be read as a workbook ({error}). Save it again as xlsx or CSV.") from None


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip("\ufeff\u200b\x1a\0").strip()
