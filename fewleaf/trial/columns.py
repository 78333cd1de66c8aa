"""The headers of a trial's tables. The user's own come between them."""

from collections.abc import Sequence

EXIF = ["date", "capture_time", "latitude", "longitude"]
INCIDENCE = ["class", "photos", "count", "incidence", "ci_low", "ci_high", "unknown", "unreadable", "checked", "basis"]
SEVERITY = [
    "photos", "leaves", "severity", "ci_low", "ci_high", "lesions_per_leaf", "leaf_cm2", "symptom_cm2", "no_leaf",
    "unreadable",
]  # fmt: skip
_ROWS = [
    "path",
    "label",
    "confidence",
    "runner_up",
    "error",
    "leaf_share",
    "leaf_number",
    "lesions",
    "leaf_x",
    "leaf_y",
]


def is_ours(name: str) -> bool:
    return name in (*EXIF, *INCIDENCE, *SEVERITY, *_ROWS) or name.startswith("p_")


def sheet_headers(headers: Sequence[str]) -> list[str]:
    """As they are typed. One that is ours, or a repeat, gets `sheet_` in front."""
    taken, names = set[str](), []
    for header in headers:
        name = " ".join(header.split()) or "sheet_column"
        while name.casefold() in taken or is_ours(name.casefold()):
            name = f"sheet_{name}"
        taken.add(name.casefold())
        names.append(name)
    return names


def summary_pattern(columns: Sequence[str]) -> str:
    return "(?s)(.*,)?" + ",".join(["date", *columns])


JOINED_PATTERN = f"(,.*,{','.join(EXIF)})?"
