"""The main job, small, on drawn leaves."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from fewleaf.cli.eval import show
from fewleaf.cli.options import add_json, add_numbers, add_output, add_shared
from fewleaf.outputs import FOLDER


def add_arguments(parser: ArgumentParser) -> None:
    add_output(parser, "out", FOLDER, "a new folder for it all (default runs/demo-N)")
    add_numbers(parser, int, episodes="training episodes (default 150)")
    parser.add_argument("--backbone", metavar="NAME", help="a timm model (default ViT-Ti)")
    add_shared(parser, "--seed", "--device")
    add_json(parser, "results", "fewleaf")


def run(json: Path | None = None, **options: Any) -> None:
    from fewleaf.demo import run_demo

    folder, evaluation = run_demo(**options)
    show(evaluation, json, report=folder / "report")
