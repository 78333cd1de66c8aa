"""Name the photos that are most worth labelling."""

from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_numbers, add_output, add_shared
from fewleaf.cli.output import plain, print_table
from fewleaf.errors import FewleafError, option
from fewleaf.outputs import csv_kind

COLUMNS = ["path", "label", "reason"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="FOLDER", help="unlabelled photos")
    parser.add_argument("--with", dest="classifier", metavar="CLASSIFIER", help="go on from what this one was taught")
    add_numbers(parser, int, count="how many photos (default 15); at first, take three for each class you expect")
    table = csv_kind("table", "[,;\t]".join(COLUMNS))._replace(is_text=False)  # `_require_blank` guards its edits
    add_output(parser, "csv", table, "write a table to fill in, which `fit --data` reads")
    parser.add_argument("--model", help="the model that you will give to `fit` (default builtin)")
    add_shared(parser, "--device", "--import")


def run(csv: Path | None = None, **options: Any) -> None:
    from fewleaf.data.tables import path_from
    from fewleaf.diagnosis.suggestion import suggest
    from fewleaf.report.rows import write_csv

    if csv:
        _require_blank(csv)
    suggestions = suggest(**options)
    if not suggestions:
        raise FewleafError("The classifier was taught every one of these photos.")
    print_table(["path", "reason"], suggestions)
    if csv:
        _require_blank(csv)  # the user may have begun while the card was embedded
        write_csv(csv, [{"path": path_from(csv, path), "label": None, "reason": why} for path, why in suggestions])
        flags = {"data": csv, "add": options.get("classifier"), "model": options.get("model")}
        then = [option(name, value) for name, value in flags.items() if value] + ["--out FILE"] * (not flags["add"])
        print(plain(f"Fill in the labels in {csv}, then run: fewleaf fit {' '.join(then)}"))


def _require_blank(path: Path) -> None:
    """Labels are the user's own work, which not even --overwrite replaces."""
    from fewleaf.data.columns import is_our_output
    from fewleaf.data.tables import NotAPhotoTable, read_table

    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(NotAPhotoTable):
        table = read_table(path)
        theirs = [at for at, key in enumerate(table.keys) if at != table.photo_column and key != "reason"]
        if any(any(table.cells(at)) for at in theirs) and not is_our_output(table):
            raise FewleafError(f"{path} has been filled in, and is never replaced. Give --csv another name.")
