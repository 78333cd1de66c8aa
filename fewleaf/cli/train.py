"""Train a supervised model on many labelled photos."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_json, add_numbers, add_recipe, add_training
from fewleaf.cli.output import print_table
from fewleaf.cli.reading import add_reading
from fewleaf.files import write_json
from fewleaf.training.recipes import RECIPES


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="D", help="a named set, folder, zip or table")
    add_numbers(parser, int, folds="cross-validate over this many stratified folds")
    add_recipe(parser, RECIPES)
    add_training(parser)
    add_json(parser, "run|folds", "splits|sd")
    add_reading(parser)


def run(json: Path | None = None, **options: Any) -> None:
    result = _folds(options) if "folds" in options else _one_run(options)
    if json:
        write_json(json, result)


def _one_run(options: dict[str, Any]) -> dict[str, Any]:
    from fewleaf.training.supervised import train

    trained = train(**options)
    history = trained.history
    score = "validation " + ("macro AP" if trained.model["labels"]["multi_label"] else "accuracy")
    row = {
        "run": trained.folder,
        "recipe": trained.recipe["name"],
        "epoch kept": f"{history['best_epoch']} of {len(history['epochs'])}",
        score: f"{history['epochs'][history['best_epoch'] - 1]['score']:.3f}",
        "minutes": f"{history['seconds'] / 60:.1f}",
    }
    print_table(list(row), [list(row.values())])
    if pruning := trained.pruning:
        rows = [
            [when, f"{m['parameters']:,}", f"{m['validation_seconds']:.2f}", f"{m['validation_macro_f1']:.3f}"]
            for when, m in pruning.items()
        ]
        print_table(["pruning", "parameters", "validation seconds", "validation macro F1"], rows)
    return {"run": trained.folder} | trained.record


def _folds(options: dict[str, Any]) -> dict[str, Any]:
    from fewleaf.diagnosis.folds import cross_validate

    result = cross_validate(**options)
    rows = [[key.replace("_", " "), f"{mean:.3f}", f"{result['sd'][key]:.3f}"] for key, mean in result["mean"].items()]
    print_table(["metric", f"mean of {options['folds']} folds", "sd"], rows)
    return result
