"""Score a model on few-shot episodes of unseen crops."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewleaf.cli.options import add_numbers, add_shared, check_outputs
from fewleaf.cli.output import plain, print_table
from fewleaf.cli.reading import add_reading
from fewleaf.files import write_json

if TYPE_CHECKING:
    from fewleaf.evaluation.episodic import Evaluation


def add_arguments(parser: ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--model", help="a run, builtin or a backbone's name (default: the newest meta-train run)")
    parser.add_argument("--data", metavar="D", help="named sets or paths (default guava jamun cassava)", **several)
    parser.add_argument("--shots", type=int, metavar="K", help="support photos a class (default 1 5 15)", **several)
    parser.add_argument(
        "--head", "--heads", dest="heads", help="relation, prototype, cosine, ridge (default: the model's)", **several
    )
    add_numbers(
        parser,
        int,
        ways="classes in an episode (default: all)",
        queries="query photos a class (default 15)",
        episodes="episodes for each set and K (default 300)",
    )
    add_shared(parser, "--seed", "--device", "--json", "--report")
    add_reading(parser)


def run(json: Path | None = None, report: Path | None = None, **options: Any) -> None:
    check_outputs(json, folder=report)
    from fewleaf.evaluation.episodic import evaluate

    show(evaluate(**options), json, report)


def show(evaluation: "Evaluation", json: Path | None, report: Path | None) -> None:
    from fewleaf.report.tables import episodic_table, provenance

    print(plain(provenance(evaluation)))
    print_table(*episodic_table(evaluation))
    if json:
        write_json(json, evaluation.to_json())
    if report:
        from fewleaf.report.episodic import write_episodic_report

        print(f"Report: {write_episodic_report(evaluation, report)}")
