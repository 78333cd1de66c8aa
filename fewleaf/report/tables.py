"""Results as rows of text, for the terminal and the page alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fewleaf.evaluation.episodic import Evaluation


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}%"


def provenance(evaluation: "Evaluation") -> str:
    about = evaluation.about
    trained = f"{about['recipe']}, {about['mode']} mode, {about['photos_used']} photos" if about["mode"] else None
    drawn = " These leaves are drawn: the figures say nothing about real crops." if about["drawn"] else ""
    return f"Model: {about['model']} ({trained or about['recipe'] or 'no training'}), in {about['precision']}.{drawn}"


def episodic_table(evaluation: "Evaluation") -> Table:
    header = ["data", "ways", "shots", "head", "accuracy", "±95%", "background only"]
    rows = [
        [r.data, r.ways, r.shots, r.head, f"{r.accuracy:.2%}", f"{100 * r.ci95:.2f}", percent(r.background_accuracy)]
        for r in evaluation.results
    ]
    return Table(header, rows)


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
