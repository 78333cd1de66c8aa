"""Measure the share of each leaf that is diseased, from a few masks."""

import os
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_shared, check_outputs
from fewleaf.cli.output import plain
from fewleaf.files import atomic
from fewleaf.report.tables import percent

_COLUMNS = ["path", "severity", "leaf_share", "error"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PHOTO_OR_FOLDER")
    parser.add_argument("--support", required=True, metavar="DIR", help="holds images/ and masks/")
    parser.add_argument("--overlays", type=Path, metavar="DIR", help="write each photo with its symptoms outlined")
    parser.add_argument("--leaf-value", metavar="V", help="what marks the leaf in the masks: 1, 2, green or red")
    add_shared(parser, "--csv", "--json", "--seed", "--device")


def run(
    photos: list[str],
    support: str,
    csv: Path | None = None,
    json: Path | None = None,
    overlays: Path | None = None,
    leaf_value: str | None = None,
    **options: Any,
) -> int:
    check_outputs(csv, json, folder=overlays, inputs=photos)
    from fewleaf.data.walk import find_photos
    from fewleaf.progress import track
    from fewleaf.report.rows import row_files
    from fewleaf.severity.masks import support_pairs
    from fewleaf.severity.segmenter import NO_LEAF, SeverityEstimator, overlay

    paths, pairs = find_photos(photos), support_pairs(support)
    estimator, failed = SeverityEstimator(**options).fit(pairs, leaf_value=leaf_value), False
    top = os.path.commonpath([os.path.abspath(path.parent) for path in paths]) if overlays else ""
    with ExitStack() as files:
        writers = row_files(files, csv, json, _COLUMNS, paths)
        for path, found in zip(paths, track(estimator.measure(paths), "Measuring", len(paths)), strict=True):
            for write in writers:
                write({"path": path} | {key: getattr(found, key) for key in _COLUMNS[1:]})
            if found.error or not writers:
                print(plain(f"{path}  {found.error or percent(found.severity)}"))
            if overlays and found.mask is not None:
                with atomic(overlays / f"{os.path.relpath(path, top)}.overlay.jpg") as scratch:
                    overlay(path, found.mask).save(scratch, "JPEG", quality=90)
            failed |= found.error not in (None, NO_LEAF)
    return int(failed)
