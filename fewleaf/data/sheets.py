"""The cells of a CSV, TSV, xlsx or JSON Lines file, as text."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import chardet

from fewleaf.data.archives import open_archive
from fewleaf.errors import FewleafError, option

SUFFIXES = {".csv", ".tsv", ".xlsx"}
MAX_BYTES = 500_000_000
Rows = list[tuple[int, list[str]]]  # the row's number in a spreadsheet, and its cells
# What spreadsheets write. A few words are too little to tell rarer code pages, or the Baltic one, from Western text.
_ERAS, _EXCLUDED = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC, ["cp1257"]


def readings(path: Path, encoding: str | None = None) -> tuple[Iterator[Rows], str | None]:
    """Each way to see a table: a workbook's sheets, or text cut at each delimiter. Also the encoding, if a guess."""
    if path.stat().st_size > MAX_BYTES:
        raise FewleafError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table.")
    if path.suffix.lower() == ".xlsx":
        return map(_numbered, _workbook(path)), None
    text, used = _decoded(path, encoding)
    guessed = None if encoding or used.lower().startswith(("ascii", "utf")) else used
    if path.suffix.lower() == ".jsonl":
        return iter([_numbered(_json_lines(path, text), 0)]), guessed
    return map(_numbered, _delimited(path, text)), guessed


def _numbered(rows: list, first: int = 1) -> Rows:
    numbered = ((number, [_text(cell) for cell in row]) for number, row in enumerate(rows, first))
    return [(number, cells) for number, cells in numbered if any(cells)]


def _decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    data = path.read_bytes()
    found = (
        encoding
        or chardet.detect(data, encoding_era=_ERAS, exclude_encodings=_EXCLUDED, max_bytes=len(data) + 1)["encoding"]
    )
    try:
        return data.decode(found or "utf-8"), found or "utf-8"
    except (UnicodeError, LookupError) as error:
        raise FewleafError(
            f"{path} can't be read as text ({error}). Save it as CSV UTF-8 or xlsx, or give its {option('encoding')}."
        ) from None


def _delimited(path: Path, text: str) -> Iterator[list]:
    for delimiter in "\t;,|":
        try:
            yield list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise FewleafError(f"{path} can't be read as a table ({error}). Look for an unclosed quote.") from None


def _json_lines(path: Path, text: str) -> list[list]:
    """The keys as a header, and then a row for each line."""
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            records.append({**json.loads(_text(line) or "{}")})
        except (ValueError, TypeError):
            raise FewleafError(f"{path}, line {number}: not one JSON object. Correct or delete the line.") from None
    keys = list(dict.fromkeys(key for record in records for key in record))
    return [keys, *([record.get(key) for key in keys] for record in records)]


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
