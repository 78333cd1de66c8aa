"""Train a few-shot model on episodes."""

from argparse import ArgumentParser
from pathlib import Path
from statistics import fmean
from typing import Any

from fewleaf.cli.options import TRAINING, add_numbers, add_shared, check_outputs
from fewleaf.cli.output import print_table
from fewleaf.cli.reading import add_reading
from fewleaf.files import write_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Defaults in brackets are vitrelnet's."
    parser.add_argument("--data", metavar="D", help="a named set, folder, zip or table (default plantvillage)")
    parser.add_argument("--recipe", metavar="R", help="vitrelnet (the default), builtin or builtin-small")
    parser.add_argument("--exact", action="store_true", help="fresh augmentation for each draw, every token and photo")
    parser.add_argument("--head", help="the few-shot head [relation]")
    add_numbers(
        parser,
        int,
        episodes="training episodes [2500]",
        ways="classes in an episode [10]",
        shots="support photos a class [5]",
        queries="query photos a class [5]",
        views="augmented views kept of each photo [2]",
        tokens="patch tokens that the trained blocks see; 0 keeps all [48]",
        pool="the most photos drawn on from each class [128]",
    )
    add_numbers(parser, float, backbone_lr="the backbone's learning rate [1e-5]", head_lr="the head's [1e-4]")
    add_shared(parser, *TRAINING)
    add_reading(parser)


def run(json: Path | None = None, **options: Any) -> None:
    check_outputs(json, folder=options.get("out"))
    from fewleaf.training.episodic import meta_train

    trained = meta_train(**options)
    record, losses = trained.record, trained.record["history"]["loss"]
    row = {
        "run": trained.folder,
        "recipe": record["recipe"]["name"],
        "mode": record["mode"],
        "episodes": len(losses),
        "photos used": f"{record['photos_used']} of {record['data']['photos']}",
        "last loss": f"{fmean(losses[-50:]):.4f}",
        "minutes": f"{record['history']['seconds'] / 60:.1f}",
    }
    print_table(list(row), [list(row.values())])
    if json:
        write_json(json, {"run": trained.folder} | record)
