"""Diagnose photos with a classifier or a supervised run."""

import sys
from argparse import ArgumentParser
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from fewleaf.cli.options import add_json, add_output, add_shared
from fewleaf.cli.output import plain, print_table
from fewleaf.outputs import csv_kind, page_kind
from fewleaf.report.tables import percent

if TYPE_CHECKING:
    from fewleaf.diagnosis.batch import BatchDiagnosis
    from fewleaf.model.classifier import Diagnosis


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="CLASSIFIER", help="a file from `fit`, or a run from `train`")
    parser.add_argument("photos", nargs="+", metavar="PHOTO_OR_FOLDER")
    table = csv_kind("table", "path,label,confidence,runner_up,error(,p_.*)?")
    add_output(parser, "csv", table, "write a row for each photo")
    add_output(parser, "explain", page_kind("page", "What decided"), "write a page of heat maps and nearest examples")
    add_json(parser, "photos", "folders")
    add_shared(parser, "--device", "--import")


def run(
    model: str,
    photos: list[str],
    csv: Path | None = None,
    json: Path | None = None,
    explain: Path | None = None,
    device: str | None = None,
) -> int:
    from fewleaf.data.walk import find_photos

    paths = find_photos(photos)
    from fewleaf.diagnosis.batch import BatchDiagnosis
    from fewleaf.diagnosis.classifiers import open_predictor
    from fewleaf.report import rows

    classifier = open_predictor(model, device)
    batch = BatchDiagnosis(classifier, paths, cached=bool(explain))  # the page needs each embedding again
    if not batch.processes.is_main_process:
        deque(batch, 0)
        return 0
    columns = rows.DIAGNOSIS_COLUMNS + [f"p_{name}" for name in classifier.classes if classifier.multi_label]
    widths = [max(len(str(name)) for name in names) for names in ([*paths, "path"], [*classifier.classes, "unknown"])]
    with ExitStack() as files:
        names = [*paths, *classifier.classes]
        writers = rows.row_files(files, csv, json, columns, names, lambda: {"folders": batch.folders()})
        if not writers:
            print(f"{'path':{widths[0]}}  {'label':{widths[1]}}  confidence  runner-up")
        for path, diagnosis in batch:
            for write in writers:
                write(rows.diagnosis_row(path, diagnosis))
            if not writers:
                print(plain(f"{path!s:{widths[0]}}  {_answer(diagnosis, widths[1])}"))
            elif diagnosis.error:
                print(plain(f"fewleaf: {path}: {diagnosis.error}"), file=sys.stderr)
    _print_counts(batch)
    if explain:
        from fewleaf.report.explanation import write_explanations

        print(f"Explanations: {write_explanations(classifier, paths, explain)}")
    return 1 if batch.unreadable.total() else 0


def _answer(diagnosis: "Diagnosis", width: int) -> str:
    if diagnosis.error:
        return f"unreadable: {diagnosis.error}"
    runner_up = "" if diagnosis.runner_up is None else diagnosis.runner_up
    return f"{diagnosis.label!s:{width}}  {percent(diagnosis.confidence):>10}  {runner_up}"


def _print_counts(batch: "BatchDiagnosis") -> None:
    lines: list[list[object]] = []
    for each in batch.folders():
        readable = each["photos"] - each["unreadable"]
        lines += [[each["folder"], label, n, percent(n / readable)] for label, n in each["counts"].most_common()]
        lines += [[each["folder"], "(unreadable)", each["unreadable"], ""]] * bool(each["unreadable"])
    print()
    print_table(["folder", "label", "photos", "share"], lines)
