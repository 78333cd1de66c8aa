"""Train a few-shot model on episodes."""

from argparse import ArgumentParser
from pathlib import Path
from statistics import fmean
from typing import Any

from fewleaf.cli.options import add_json, add_recipe, add_training
from fewleaf.cli.output import print_table
from fewleaf.cli.reading import add_reading
from fewleaf.files import write_json
from fewleaf.training.meta_recipes import META_RECIPES


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="D", help="a named set, folder, zip or table (default plantvillage)")
    parser.add_argument("--val", metavar="D", help="photos for validation episodes, or none (default: a val split)")
    add_recipe(parser, META_RECIPES)
    add_training(parser)
    add_json(parser, "run", "photos_used")
    add_reading(parser)


def run(json: Path | None = None, **options: Any) -> None:
    from fewleaf.training.episodic import meta_train

    trained = meta_train(**options)
    losses = trained.history["loss"]
    row = {
        "run": trained.folder,
        "recipe": trained.recipe["name"],
        "mode": trained.mode,
        "episodes": len(losses),
        "photos used": f"{trained.photos_used} of {trained.data['photos']}",
        "last loss": f"{fmean(losses[-50:]):.4f}",
        "minutes": f"{trained.history['seconds'] / 60:.1f}",
    }
    if best := trained.history.get("best_episode"):
        accuracy = max(each["accuracy"] for each in trained.history["validation"])
        row |= {"episode kept": best, "validation accuracy": f"{accuracy:.1%}"}
    print_table(list(row), [list(row.values())])
    if json:
        write_json(json, {"run": trained.folder} | trained.record)
