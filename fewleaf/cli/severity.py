"""Measure the share of each leaf that is diseased, from a few masks."""

import os
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_shared, check_outputs
from fewleaf.cli.output import plain
from fewleaf.errors import FewleafError
from fewleaf.files import atomic
from fewleaf.report.tables import percent

_COLUMNS = ["path", "severity", "leaf_share", "error"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PHOTO_OR_FOLDER")
    parser.add_argument("--support", required=True, metavar="DIR", help="holds images/ and masks/")
    parser.add_argument("--overlays", type=Path, metavar="DIR", help="write each photo with its symptoms outlined")
    add_shared(parser, "--csv", "--json", "--seed", "--device")


def run(
    photos: list[str],
    support: str,
    csv: Path | None = None,
    json: Path | None = None,
    overlays: Path | None = None,
    **options: Any,
) -> int:
    check_outputs(csv, json, folder=overlays, inputs=photos)
    from fewleaf.data.walk import find_photos
    from fewleaf.progress import track
    from fewleaf.report.rows import row_files
    from fewleaf.severity.masks import support_pairs
    from fewleaf.severity.segmenter import NO_LEAF, SeverityEstimator, overlay

    paths, pairs = (
        [path for path in find_photos(photos) if not path.name.endswith(".overlay.jpg")],
        support_pairs(support),
    )
    if not paths:
        raise FewleafError("Those are overlays. Give the photos themselves.")
    estimator, failed = SeverityEstimator(**options).fit(pairs), False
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
