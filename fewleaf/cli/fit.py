"""Teach new classes from a few photos, with no training."""

from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_json, add_output, add_shared
from fewleaf.cli.output import plain, print_table
from fewleaf.cli.reading import add_reading
from fewleaf.errors import FewleafError
from fewleaf.files import editing, write_json
from fewleaf.outputs import CLASSIFIER, check_outputs
from fewleaf.report.tables import records_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="D", help="a folder of class folders, a zip or a table")
    add_output(parser, "out", CLASSIFIER, "the classifier to write")
    parser.add_argument(
        "--model", help="builtin (the default), builtin-small, builtin-large, a run or a backbone's name"
    )
    parser.add_argument("--head", help="another head than the model's own, such as prototype or logistic")
    parser.add_argument("--add", nargs="?", const=True, metavar="CLASSIFIER", help="add to this one, or to --out")
    parser.add_argument("--unlabelled", nargs="+", metavar="FOLDER", help="also learn from these unlabelled photos")
    parser.add_argument(
        "--unknown", choices=("normal", "loose", "off"), help="how readily a strange photo is called unknown"
    )
    add_shared(parser, "--device", "--import")
    add_json(parser, "suspects", "needs_photos")
    add_reading(parser)


def run(
    out: Path | None = None, add: str | bool = False, overwrite: bool = False, json: Path | None = None, **options: Any
) -> None:
    source = Path(add) if isinstance(add, str) else out if add else None
    out = out or source
    if out is None:
        raise FewleafError("Name the classifier's file with --out.")
    if json:  # `main` can't know that --add names an output too
        check_outputs({"add": (source or out, CLASSIFIER), "json": (json, CLASSIFIER)}, (), overwrite=True)
    from fewleaf.diagnosis.classifiers import fit_classifier
    from fewleaf.diagnosis.trust import assess

    with editing(out):
        if out.exists() and not overwrite and not (source and source.exists() and out.samefile(source)):
            raise FewleafError(f"{out} already exists. Use --add to teach it more, or --overwrite to replace it.")
        classifier = fit_classifier(add_to=source, **options)
        classifier.save(out, overwrite=overwrite)
    trust = assess(classifier)
    several = " A photo may get several labels." * classifier.multi_label
    print(f"Saved {out}: {len(classifier.examples)} photos of {len(classifier.classes)} classes.{several}")
    if used := classifier.guesses and sum(label >= 0 for label in classifier.guesses.labels):
        print(f"It also learned from {used} unlabelled photos, which have no part in the scores below.")
    print_table(*records_table(trust.classes))
    if trust.suspects:
        print("These photos may be mislabelled:")
        print_table(*records_table([{key: each[key] for key in each if key != "digest"} for each in trust.suspects]))
    expected = "these photos can't tell"
    if trust.expected_accuracy is not None and trust.expected_range:
        expected = "about {:.0%}, likely {:.0%} to {:.0%}".format(trust.expected_accuracy, *trust.expected_range)
    print(f"Accuracy to expect on new photos: {expected}.", *map(plain, trust.advice), sep="\n")
    if json:
        write_json(json, asdict(trust))
