"""Users' names in figures: in a font that has their script, or else by number."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from matplotlib import font_manager

_USUAL, _MOST_NAMED = "DejaVu Sans", 60


class Lettering(NamedTuple):
    labels: list[str]
    font: list[str]
    key: str = ""  # for the caption, where names became numbers


def lettering(names: Iterable[str]) -> Lettering:
    given = [name.encode(errors="backslashreplace").decode() for name in names]  # a folder's name need not be UTF-8
    font = _families({ord(mark) for name in given for mark in name})
    if font and len(given) <= _MOST_NAMED:
        return Lettering(list(map(_literal, given)), font)
    numbers = [str(at + 1) for at in range(len(given))]
    return Lettering(numbers, [_USUAL], "Key: " + "; ".join(map(" = ".join, zip(numbers, given, strict=True))) + ".")


def _literal(name: str) -> str:
    """Matplotlib reads $...$ as mathematics, and leaves a name that starts with _ out of the legend."""
    name = name if len(name) <= 42 else f"{name[:20]}…{name[-21:]}"
    return name.replace("$", r"\$").replace("_", " _", name.startswith("_"))


def _families(needed: set[int]) -> list[str]:
    """The installed families that together have these characters, or none."""
    installed = sorted({each.name for each in font_manager.fontManager.ttflist if "Last Resort" not in each.name})
    chosen = []
    for family in [_USUAL, *installed]:
        if family == _USUAL or needed & _characters(family):
            chosen.append(family)
            needed = needed - _characters(family)
        if not needed:
            return chosen
    return []


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        file = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
        return frozenset(font_manager.get_font(file).get_charmap())
    except (ValueError, RuntimeError, OSError):  # a font that FreeType can't scale
        return frozenset()
