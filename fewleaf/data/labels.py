"""What a table's label cells mean: one name, several, or a yes or no."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from fewleaf.errors import FewleafError, option

_YES = {"1", "true", "yes", "y", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина"}
_NO = {"0", "false", "no", "n", "", "falsch", "faux", "falso", "onwaar", "ложь"}
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""


def whole_number(cell: str) -> str:
    """A spreadsheet may write 3 as 3.0, 3,00 or 3.00E+00."""
    plain = unicodedata.normalize("NFKC", cell)
    if re.fullmatch(r"\d+([.,]0{1,2})?|\d(\.\d+)?E\+0\d", plain):
        return f"{float(plain):.12g}" if "E" in plain else re.split("[.,]", plain)[0]
    return cell


def name_in(cell: str) -> str:
    """A label's or group's name. Empty for what spreadsheets, R and pandas write where a value is missing."""
    if re.fullmatch(r"#[A-Z/0]+[!?]|#N/A|#NV|N/?A|n/a|NaN|nan", cell):
        return ""
    narrow = re.sub("[Ａ-Ｚａ-ｚ]", lambda wide: unicodedata.normalize("NFKC", wide[0]), cell)
    return whole_number(" ".join(narrow.replace("\0", "").split()))


def yes_or_no(cell: str) -> bool | None:
    word = whole_number(cell).casefold()
    return True if word in _YES else False if word in _NO else None


def commonest_spellings(names: Sequence[str]) -> dict[str, str]:
    """Maps each name to the commonest of those that differ from it only in letter case."""
    counts = Counter(names)
    chosen = {name.casefold(): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: chosen[name.casefold()] for name in counts}


def split_cells(cells: Sequence[str], separator: str | None) -> list[tuple[str, ...]]:
    """Each cell's labels. With no `separator` given, the cells themselves must settle it."""
    lists = {cell: items for cell in set(cells) if (items := _list_in(cell)) is not None}
    labels = {cell: lists.get(cell, [cell]) for cell in set(cells)}
    unsettled = [] if lists else [";", "|", ",", " "]
    marks = {None: unsettled, "none": [], "space": [" "], "": []}.get(separator, [str(separator)])
    for mark in marks:
        if separator or _separates(mark, {name.casefold() for names in labels.values() for name in names}):
            labels = {cell: [part for name in names for part in _parts(name, mark)] for cell, names in labels.items()}
    return [tuple(labels[cell]) for cell in cells]


def _list_in(cell: str) -> list[str] | None:
    """The items of a list as JSON, Python, NumPy, R, PostgreSQL or Label Studio write it."""
    cell = re.sub(r'^{"choices": ?(.*)}$', r"\1", cell)
    if re.fullmatch(rf"c?[\[({{] ?({_QUOTED}[,; ]*)+[\])}}]", cell):
        try:
            return [name_in(ast.literal_eval(item)) for item in re.findall(_QUOTED, cell)]
        except SyntaxError:
            raise FewleafError(f"{cell!r} has a stray backslash.") from None
    if not re.fullmatch(r"\[[^][]*\]|{[^{}:]*}", cell):
        return None
    items = _parts(cell[1:-1].replace(";", ","), " " if re.fullmatch(r"[\d ]*", cell[1:-1]) else ",")
    if len(set(items)) < len(items):
        raise FewleafError(f"{cell!r} is not a list of names. Give one 0/1 column a class.")
    return [item.strip('"') for item in items]


def _parts(name: str, mark: str) -> list[str]:
    return [part.strip() for part in name.split(mark) if part.strip()]


def _separates(mark: str, names: set[str]) -> bool:
    # PlantVillage's Crop___Disease names hold commas and spaces of their own.
    joined = sorted(name for name in names if mark in name and "___" not in name)
    if mark in ";|" or not joined:
        return mark in ";|"
    alone = {name: [part in names for part in _parts(name, mark)] for name in joined}
    if all(map(all, alone.values())):
        return True
    doubtful = [name for name in joined if any(alone[name]) or mark == "," or "_" in name]
    if doubtful:
        several = option("label_separator", "space" if mark == " " else mark)
        raise FewleafError(
            f"{doubtful[0]!r} could be one label or several. "
            f"Say which: {several} or {option('label_separator', 'none')}."
        )
    return False
