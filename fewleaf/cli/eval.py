"""Score a model on few-shot episodes of unseen crops."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewleaf.cli.options import add_json, add_numbers, add_output, add_report, add_shared
from fewleaf.cli.output import plain, print_table
from fewleaf.cli.reading import add_reading
from fewleaf.files import write_json
from fewleaf.outputs import LATEX, csv_kind

if TYPE_CHECKING:
    from fewleaf.evaluation.episodic import Evaluation


def add_arguments(parser: ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--model", help="runs, builtin or backbones (default: the newest run started here)", **several)
    parser.add_argument("--data", metavar="D", help="named sets or paths (default guava jamun cassava)", **several)
    parser.add_argument("--shots", type=int, metavar="K", help="support photos a class (default 1 5 15)", **several)
    heads = "relation, prototype, cosine, ridge, matching, logistic, anil, feat, tim, laplacian (default: the model's)"
    parser.add_argument("--head", "--heads", dest="heads", help=heads, **several)
    parser.add_argument("--split", help="train, val, test or all (default: test if it has new classes, or else all)")
    parser.add_argument("--classes", metavar="NAME", help="names or patterns; '!Tomato*' leaves those out", **several)
    add_numbers(
        parser,
        int,
        ways="classes in an episode (default: all)",
        queries="query photos a class (default 15)",
        episodes="episodes for each set and K (default 300)",
    )
    add_shared(parser, "--seed", "--device", "--import")
    add_output(parser, "csv", csv_kind("table", "data,shots,model,head,.*,unbalanced_accuracy"), "write the table")
    add_output(parser, "latex", LATEX, "write the table for a paper")
    add_json(parser, "results", "fewleaf")
    add_report(parser, "Few-shot evaluation")
    add_reading(parser)


def run(
    json: Path | None = None,
    csv: Path | None = None,
    latex: Path | None = None,
    report: Path | None = None,
    **options: Any,
) -> None:
    from fewleaf.evaluation.episodic import evaluate

    show(evaluate(**options), json, csv, latex, report)


def show(
    evaluation: "Evaluation",
    json: Path | None,
    csv: Path | None = None,
    latex: Path | None = None,
    report: Path | None = None,
) -> None:
    from fewleaf.report.comparison import about_lines, comparison_table, write_csv, write_latex

    print(*map(plain, about_lines(evaluation)), sep="\n")
    print_table(*comparison_table(evaluation))
    if json:
        write_json(json, evaluation.to_json())
    if csv:
        write_csv(evaluation, csv)
    if latex:
        write_latex(evaluation, latex)
    if report:
        from fewleaf.report.episodic import write_episodic_report

        print(f"Report: {write_episodic_report(evaluation, report)}")
