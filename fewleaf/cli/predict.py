"""Diagnose photos with a classifier or a supervised run."""

import re
import sys
from argparse import ArgumentParser
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fewleaf.cli.options import add_json, add_output, add_shared
from fewleaf.cli.output import plain, print_table
from fewleaf.cli.trial import add_trial, report_summary, spare_added_columns
from fewleaf.outputs import Kind, csv_kind, page_kind
from fewleaf.report.tables import percent
from fewleaf.trial.columns import INCIDENCE, JOINED_PATTERN

if TYPE_CHECKING:
    from fewleaf.diagnosis.batch import BatchDiagnosis
    from fewleaf.model.classifier import Diagnosis

# Once a label is filled in, the table is the user's.
_SAMPLE = Kind("sample", lambda path: re.fullmatch(r"path,label(\n.*,)+\n", path.read_text("utf-8-sig")))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="CLASSIFIER", help="a file from `fit`, or a run from `train`")
    parser.add_argument("photos", nargs="+", metavar="PHOTO_OR_FOLDER")
    table = csv_kind("table", f"path,label,confidence,runner_up,error(,p_.*)?{JOINED_PATTERN}")
    add_output(parser, "csv", table, "write a row for each photo")
    add_output(parser, "explain", page_kind("page", "What decided"), "write a page of heat maps and nearest examples")
    add_trial(parser, INCIDENCE, "write the incidence for each plot (or folder), date and class")
    add_output(parser, "sample", _SAMPLE, "write the photos in a random order, to label from the top for --checked")
    parser.add_argument("--checked", metavar="TABLE", help="true labels of a random sample, to correct the incidence")
    add_json(parser, "photos", "folders")
    add_shared(parser, "--device", "--import")


def run(
    model: str,
    photos: list[str],
    overwrite: bool,
    csv: Path | None = None,
    json: Path | None = None,
    explain: Path | None = None,
    plots: str | None = None,
    summary: Path | None = None,
    sample: Path | None = None,
    checked: str | None = None,
    encoding: str | None = None,
    device: str | None = None,
) -> int:
    from fewleaf.data.tables import path_from
    from fewleaf.data.walk import find_photos

    trial = truths = None
    if plots or summary or sample or checked:
        from fewleaf.trial.checked import read_sample
        from fewleaf.trial.trial import Trial

        trial = Trial(photos, plots, encoding=encoding)
    spare_added_columns(trial, overwrite, csv=csv, summary=summary)
    paths = trial.photos if trial else find_photos(photos)
    from fewleaf.diagnosis.batch import BatchDiagnosis
    from fewleaf.diagnosis.classifiers import open_predictor
    from fewleaf.report import rows

    classifier = open_predictor(model, device)
    if checked:
        truths = read_sample(checked, paths, classifier, encoding)
    batch = BatchDiagnosis(classifier, paths, cached=bool(explain or trial))  # these need each embedding again
    if not batch.processes.is_main_process:
        deque(batch, 0)
        return 0
    if trial and sample:  # first, so that labelling can begin
        rows.write_csv(sample, [{"path": path_from(sample, each), "label": None} for each in trial.sample()])
    columns = rows.DIAGNOSIS_COLUMNS + [f"p_{name}" for name in classifier.classes if classifier.multi_label]
    joined, kept = trial if plots else None, []
    columns += joined.columns if joined else []
    widths = [max(len(str(name)) for name in names) for names in ([*paths, "path"], [*classifier.classes, "unknown"])]
    with ExitStack() as files:
        names = [*paths, *classifier.classes, *(joined.texts() if joined else ())]
        writers = rows.row_files(files, csv, json, columns, names, lambda: {"folders": batch.folders()})
        if not writers:
            print(f"{'path':{widths[0]}}  {'label':{widths[1]}}  confidence  runner-up")
        for path, diagnosis in batch:
            row = rows.diagnosis_row(path, diagnosis) | (joined.describe(path) if joined and writers else {})
            for write in writers:
                write(row)
            if trial:
                kept.append(replace(diagnosis, probabilities={}))
            if not writers:
                print(plain(f"{path!s:{widths[0]}}  {_answer(diagnosis, widths[1])}"))
            elif diagnosis.error:
                print(plain(f"fewleaf: {path}: {diagnosis.error}"), file=sys.stderr)
    if trial and (plots or summary or checked):
        report_summary(trial.incidence(classifier, truths, kept), summary)
    else:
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
