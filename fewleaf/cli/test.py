"""Score a classifier or a supervised run on labelled photos."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_json, add_report, add_shared
from fewleaf.cli.output import plain, print_table
from fewleaf.cli.reading import add_reading
from fewleaf.files import write_json
from fewleaf.report.tables import class_table, metrics_table, validation_counts


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN_OR_CLASSIFIER")
    parser.add_argument("--data", metavar="D", required=True, help="its test split is scored, or else all of it")
    add_shared(parser, "--device", "--import")
    add_json(parser, "seen_in_training", "commonest_answer")
    add_report(parser, "Test on")
    add_reading(parser)


def run(json: Path | None = None, report: Path | None = None, **options: Any) -> None:
    from fewleaf.diagnosis.validation import validate

    validation = validate(**options)
    summary, classes = validation.summary, validation.classifier.classes
    print(plain(validation_counts(summary)))
    print_table(*metrics_table(summary))
    print_table(*class_table(summary))
    if (confusion := summary.get("confusion")) and len(classes) <= 10:
        header = ["true \\ predicted", *map(str, classes), "unknown"][: len(confusion[0]) + 1]
        print_table(header, [[name, *row] for name, row in zip(classes, confusion, strict=True)])
    if json:
        write_json(json, summary)
    if report:
        from fewleaf.report.validation import write_validation_report

        print(f"Report: {write_validation_report(validation, report)}")
