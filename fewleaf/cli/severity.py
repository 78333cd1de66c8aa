"""Measure the share of each leaf that is diseased, from a few masks."""

from argparse import ArgumentParser
from contextlib import ExitStack
from json import loads
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_output, add_shared
from fewleaf.cli.output import plain
from fewleaf.outputs import FOLDER, Kind, csv_kind
from fewleaf.report.tables import percent

_COLUMNS = ["path", "severity", "leaf_share", "error"]
_JSON = Kind("result", lambda path: list(next(iter(loads(path.read_bytes()).get("photos", ())))) == _COLUMNS)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PHOTO_OR_FOLDER")
    parser.add_argument("--support", required=True, metavar="DIR", help="holds images/ and masks/")
    add_output(parser, "overlays", FOLDER, "write each photo with its symptoms outlined")
    parser.add_argument("--leaf-value", metavar="V", help="what marks the leaf in the masks: 1, 2, green or red")
    add_output(parser, "csv", csv_kind("table", ",".join(_COLUMNS)), "write a row for each photo")
    add_output(parser, "json", _JSON, "also write the rows as JSON")
    add_shared(parser, "--seed", "--device")


def run(
    photos: list[str],
    support: str,
    overwrite: bool,
    csv: Path | None = None,
    json: Path | None = None,
    overlays: Path | None = None,
    leaf_value: str | None = None,
    **options: Any,
) -> int:
    from fewleaf.data.walk import find_photos
    from fewleaf.progress import track
    from fewleaf.report.rows import row_files
    from fewleaf.severity.masks import support_pairs
    from fewleaf.severity.overlays import overlay_paths, write_overlay
    from fewleaf.severity.segmenter import NO_LEAF, SeverityEstimator

    paths, pairs = find_photos(photos), support_pairs(support)
    places = overlay_paths(paths, overlays, overwrite) if overlays else {}
    estimator, failed = SeverityEstimator(**options).fit(pairs, leaf_value=leaf_value), False
    with ExitStack() as files:
        writers = row_files(files, csv, json, _COLUMNS, paths)
        for path, found in zip(paths, track(estimator.measure(paths), "Measuring", len(paths)), strict=True):
            for write in writers:
                write({"path": path} | {key: getattr(found, key) for key in _COLUMNS[1:]})
            if found.error or not writers:
                print(plain(f"{path}  {found.error or percent(found.severity)}"))
            if overlays and found.mask is not None:
                write_overlay(path, found.mask, places[path])
            failed |= found.error not in (None, NO_LEAF)
    return int(failed)
