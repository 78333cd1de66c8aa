"""Teach new classes from a few photos, with no training."""

from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_shared, check_outputs
from fewleaf.cli.output import plain, print_table
from fewleaf.cli.reading import add_reading
from fewleaf.errors import FewleafError
from fewleaf.files import write_json
from fewleaf.report.tables import records_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="D", required=True, help="a folder of class folders, a zip or a table")
    parser.add_argument("--out", type=Path, metavar="CLASSIFIER", help="the file to write")
    parser.add_argument("--model", help="builtin (the default), builtin-small, a run or a backbone's name")
    parser.add_argument("--head", help="another head than the model's own: prototype, cosine or ridge")
    parser.add_argument("--add", nargs="?", const=True, metavar="CLASSIFIER", help="add to this one, or to --out")
    parser.add_argument("--overwrite", action="store_true", help="replace a file at --out")
    add_shared(parser, "--device", "--json")
    add_reading(parser)


def run(
    out: Path | None = None, add: str | bool = False, overwrite: bool = False, json: Path | None = None, **options: Any
) -> None:
    source = Path(add) if isinstance(add, str) else out if add else None
    out = out or source
    if out is None:
        raise FewleafError("Name the classifier's file with --out.")
    check_outputs(out, json)
    if out.exists() and not overwrite and not (source and source.exists() and out.samefile(source)):
        raise FewleafError(f"{out} already exists. Use --add to teach it more, or --overwrite to replace it.")
    from fewleaf.diagnosis.classifiers import fit_classifier
    from fewleaf.diagnosis.trust import assess

    classifier = fit_classifier(add_to=source, **options)
    classifier.save(out)
    trust = assess(classifier)
    print(f"Saved {out}: {len(classifier.examples)} photos of {len(classifier.classes)} classes.")
    print_table(*records_table(trust.classes))
    if trust.suspects:
        print("These photos may be mislabelled:")
        print_table(*records_table(trust.suspects))
    print(plain(f"More photos would help most for: {trust.needs_photos}"))
    if json:
        write_json(json, asdict(trust))
