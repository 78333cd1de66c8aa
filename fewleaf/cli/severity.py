"""Measure the share of each leaf that is diseased, from a few masks."""

import re
from argparse import ArgumentParser
from contextlib import ExitStack
from json import loads
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_output, add_shared
from fewleaf.cli.output import plain
from fewleaf.cli.trial import add_trial, report_summary, spare_added_columns
from fewleaf.outputs import FOLDER, Kind, csv_kind
from fewleaf.report.tables import percent
from fewleaf.trial.columns import JOINED_PATTERN, SEVERITY

_COLUMNS = ["path", "severity", "leaf_share", "error"]
_PER_LEAF, _AREAS = ["leaf_number", "lesions", "leaf_x", "leaf_y"], ["leaf_cm2", "symptom_cm2"]
_HEADER = f"{','.join(_COLUMNS)}(,{','.join(_PER_LEAF)})?(,{','.join(_AREAS)})?{JOINED_PATTERN}"
_JSON = Kind(
    "result",
    lambda path: re.fullmatch(_HEADER, ",".join((loads(path.read_bytes()).get("photos") or [()])[0])),
    is_text=True,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PHOTO_OR_FOLDER")
    parser.add_argument("--support", required=True, metavar="DIR", help="holds images/ and masks/")
    add_output(parser, "overlays", FOLDER, "write each photo with its symptoms outlined")
    parser.add_argument("--leaf-value", metavar="V", help="what marks the leaf in the masks: 1, 2, green or red")
    add_output(parser, "csv", csv_kind("table", _HEADER), "write a row for each photo")
    add_output(parser, "json", _JSON, "also write the rows as JSON")
    parser.add_argument(
        "--per-leaf", action="store_true", help="a row for each separate leaf, with its lesions counted"
    )
    parser.add_argument("--pixels-per-cm", type=float, metavar="X", help="the photos' scale, which adds areas in cm2")
    parser.add_argument("--dpi", type=float, metavar="X", help="the same, as a scanner states it")
    add_trial(parser, SEVERITY, "write the mean severity for each plot (or folder) and date")
    add_shared(parser, "--seed", "--device")


def run(
    photos: list[str],
    support: str,
    overwrite: bool,
    csv: Path | None = None,
    json: Path | None = None,
    overlays: Path | None = None,
    plots: str | None = None,
    summary: Path | None = None,
    encoding: str | None = None,
    leaf_value: str | None = None,
    per_leaf: bool = False,
    pixels_per_cm: float | None = None,
    dpi: float | None = None,
    **options: Any,
) -> int:
    from fewleaf.data.walk import find_photos
    from fewleaf.progress import track
    from fewleaf.report.rows import row_files
    from fewleaf.severity.masks import support_pairs
    from fewleaf.severity.measurement import NO_LEAF
    from fewleaf.severity.overlays import overlay_paths, write_overlay
    from fewleaf.severity.segmenter import SeverityEstimator, scale_of
    from fewleaf.trial.trial import Trial

    scale, trial = scale_of(pixels_per_cm, dpi), Trial(photos, plots, encoding=encoding) if plots or summary else None
    spare_added_columns(trial, overwrite, csv=csv, summary=summary)
    paths, pairs, joined = trial.photos if trial else find_photos(photos), support_pairs(support), plots and trial
    places = overlay_paths(paths, overlays, overwrite) if overlays else {}
    estimator, kept = SeverityEstimator(**options).fit(pairs, leaf_value=leaf_value), []
    columns = _COLUMNS + _PER_LEAF * per_leaf + _AREAS * bool(scale)
    with ExitStack() as files:
        names = [*paths, *(joined.texts() if joined else ())]
        writers = row_files(files, csv, json, columns + (joined.columns if joined else []), names)
        measured = track(estimator.measure(paths, pixels_per_cm=scale), "Measuring", len(paths))
        for path, found in zip(paths, measured, strict=True):
            described = joined.describe(path) if joined and writers else {}
            for row in found.rows(per_leaf):
                for write in writers:
                    write({"path": path} | {key: row.get(key) for key in columns[1:]} | described)
                if found.error or not writers:
                    print(plain(f"{path}  {found.error or _in_words(row)}"))
            if overlays and found.mask is not None:
                write_overlay(path, found.mask, places[path], found.leaves if per_leaf else ())
            kept.append(found.without_mask())
    if trial:
        report_summary(trial.severity(kept), summary)
    return int(any(found.error not in (None, NO_LEAF) for found in kept))


def _in_words(row: dict[str, Any]) -> str:
    words = percent(row["severity"]) + (f" of {row['leaf_cm2']:.1f} cm²" if row["leaf_cm2"] else "")
    return f"leaf {row['leaf_number']}  {words}  lesions: {row['lesions']}" if "lesions" in row else words
