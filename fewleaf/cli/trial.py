"""What `predict` and `severity` share for a trial."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewleaf.cli.options import add_output
from fewleaf.cli.output import print_table
from fewleaf.outputs import check_columns, csv_kind
from fewleaf.report.tables import percent
from fewleaf.trial.columns import is_ours, summary_pattern

if TYPE_CHECKING:
    from fewleaf.trial.trial import Trial

_SHARES = ("incidence", "severity", "ci_low", "ci_high")


def add_trial(parser: ArgumentParser, columns: Sequence[str], text: str) -> None:
    parser.add_argument("--plots", metavar="TABLE", help="join this sheet of photos, folders or plots onto each row")
    add_output(parser, "summary", csv_kind("summary", summary_pattern(columns)), text)
    parser.add_argument("--encoding", metavar="NAME", help="your tables' text encoding (default: detected)")


def spare_added_columns(trial: "Trial | None", overwrite: bool, **tables: Path | None) -> None:
    joined = {"folder", *(column.removeprefix("'") for column in (trial.columns if trial else ()))}
    for name, path in tables.items():
        check_columns(path, name, lambda column: is_ours(column) or column in joined, overwrite)


def report_summary(records: Sequence[dict[str, Any]], path: Path | None) -> None:
    """Written if there is a path, and else printed."""
    from fewleaf.report.rows import write_csv

    if path:
        write_csv(path, records)
        print(f"Summary: {path}")
        return
    shown = [name for name in records[0] if any(record[name] is not None for record in records)]
    print()
    print_table(shown, ([_shown(name, record[name]) for name in shown] for record in records))


def _shown(name: str, value: Any) -> object:
    if name in _SHARES or value is None:
        return percent(value)
    return f"{value:.1f}" if isinstance(value, float) else value
