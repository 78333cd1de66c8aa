"""The main job, small, on drawn leaves."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from fewleaf.cli.eval import show
from fewleaf.cli.options import add_numbers, add_shared, check_outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder for it all (default runs/demo-N)")
    add_numbers(parser, int, episodes="training episodes (default 150)")
    parser.add_argument("--backbone", metavar="NAME", help="a timm model (default ViT-Ti)")
    add_shared(parser, "--seed", "--device", "--json")


def run(json: Path | None = None, **options: Any) -> None:
    check_outputs(json, folder=options.get("out"))
    from fewleaf.demo import run_demo

    folder, evaluation = run_demo(**options)
    show(evaluation, json, folder / "report")
