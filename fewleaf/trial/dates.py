"""The day on which each photo was taken."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from fewleaf.errors import some
from fewleaf.progress import note

_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-_./](\d\d?)[-_./](\d\d?)|(\d\d)(\d\d))(?!\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-./](\d\d?)[-./](?:20)?(\d\d)")


class Day(NamedTuple):
    date: date | None
    certain: bool  # not merely by a camera's clock, which may be set wrong


def photo_days(times: Mapping[Path, datetime | None]) -> dict[Path, Day]:
    """By the folders' names where they tell days apart, and else by EXIF. Failing that, by the rest of the folder."""
    clocks: dict[Path, set[date]] = defaultdict(set)
    for photo, time in times.items():
        clocks[photo.parent] |= {time.date()} if time else set()
    filed = {folder: next(filter(None, map(_year_first, folder.parts[::-1])), None) for folder in clocks}
    by_folders, days = len(set(filed.values()) - {None}) > 1, {}
    for photo, time in times.items():
        named, seen = filed[photo.parent], clocks[photo.parent]
        if named and (by_folders or not seen):
            days[photo] = Day(named, True)
        else:
            only = next(iter(seen)) if len(seen) == 1 else None
            days[photo] = Day(time.date() if time else only, len(seen) > 1 or only == named)
    if at_odds := [
        folder for folder, seen in clocks.items() if by_folders and filed[folder] and seen - {filed[folder]}
    ]:
        note(f"The camera's dates differ from the folder's in {some(at_odds)}. The folder's is used.")
    return days


def day_in(cell: str) -> tuple[str, set[date]]:
    """A sheet's date without its time, and the days that it could mean: 03/06/2026 is two."""
    text = re.sub(r"[ T]\d\d?:\d\d.*", "", cell)
    if day := _year_first(text):
        return day.isoformat(), {day}
    first, second, year = match.groups() if (match := _YEAR_LAST.fullmatch(text)) else ("0", "0", "0")
    readings = (_year_first(f"20{year}-{first}-{second}"), _year_first(f"20{year}-{second}-{first}"))
    return text, set(filter(None, readings))


def _year_first(text: str) -> date | None:
    with suppress(ValueError):
        if match := _YEAR_FIRST.search(text):
            return date(*map(int, filter(None, match.groups())))
    return None
