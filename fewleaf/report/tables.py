"""Results as rows of text, for the terminal and the page alike."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}%"


def records_table(records: Sequence[dict]) -> Table:
    """Fractions are shown as percentages."""
    rows = [[percent(v) if isinstance(v, float) or v is None else v for v in record.values()] for record in records]
    return Table([key.replace("_", " ") for key in (records[0] if records else ())], rows)


def validation_counts(summary: dict) -> str:
    return (
        f"{summary['data']}: {summary['photos']} photos scored, {summary['unknown']} of them unknown. "
        f"Left out: {summary['seen_in_training']} that the model learned from or that copy one, and "
        f"{len(summary['left_out'])} unusable or repeated."
    )


def metrics_table(summary: dict) -> Table:
    baseline = summary["commonest_answer"]
    rows = [[key.replace("_", " "), f"{summary[key]:.3f}", f"{value:.3f}"] for key, value in baseline.items()]
    return Table(["metric", "model", "always the commonest answer"], rows)


def class_table(summary: dict) -> Table:
    header, rows = records_table(summary["classes"])
    return Table([name.replace("recall", "sensitivity (recall)") for name in header], rows)
