"""Train a supervised model on many labelled photos."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from fewleaf.cli.options import TRAINING, add_numbers, add_shared, check_outputs
from fewleaf.cli.output import print_table
from fewleaf.cli.reading import add_reading
from fewleaf.errors import FewleafError
from fewleaf.files import write_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Each option replaces the recipe's own value."
    parser.add_argument("--data", metavar="D", help="a named set, folder, zip or table")
    parser.add_argument("--recipe", help="probe (the default), finetune, lenet, small-vit, qst, qpst, cvit or clt")
    parser.add_argument("--head", help="linear, mlp, probe, query2label or pyramid")
    parser.add_argument("--loss", help="cross-entropy, f-softmax, bce, asymmetric or arcface")
    parser.add_argument("--crop", help="none, centre or leaf")
    parser.add_argument("--schedule", help="constant, cosine or one-cycle")
    add_numbers(
        parser,
        int,
        epochs="passes over the training photos",
        batch="photos in a step",
        views="cache this many views of each photo through the frozen blocks; 0 augments afresh",
        tokens="patch tokens that a partly frozen ViT's trained blocks see; 0 keeps all",
        folds="cross-validate over this many stratified folds",
    )
    add_numbers(
        parser,
        float,
        lr="the learning rate",
        backbone_lr="the backbone's, if it differs",
        weight_decay="AdamW's decay",
        gamma_positive="the asymmetric loss's γ+",
        gamma_negative="the asymmetric loss's γ-",
        keep_heads="the share of attention heads that pruning keeps; 1 turns it off",
    )
    add_shared(parser, *TRAINING)
    add_reading(parser)


def run(json: Path | None = None, **options: Any) -> None:
    check_outputs(json, folder=options.get("out"))
    result = _folds(options) if "folds" in options else _one_run(options)
    if json:
        write_json(json, result)


def _one_run(options: dict[str, Any]) -> dict[str, Any]:
    from fewleaf.training.supervised import train

    trained = train(**options)
    record, history = trained.record, trained.record["history"]
    score = "validation " + ("macro AP" if record["model"]["labels"]["multi_label"] else "accuracy")
    row = {
        "run": trained.folder,
        "recipe": record["recipe"]["name"],
        "epoch kept": f"{history['best_epoch']} of {len(history['epochs'])}",
        score: f"{record['validation']['score']:.3f}",
        "minutes": f"{history['seconds'] / 60:.1f}",
    }
    print_table(list(row), [list(row.values())])
    if pruning := record.get("pruning"):
        rows = [
            [when, f"{m['parameters']:,}", f"{m['validation_seconds']:.2f}", f"{m['validation_macro_f1']:.3f}"]
            for when, m in pruning.items()
        ]
        print_table(["pruning", "parameters", "validation seconds", "validation macro F1"], rows)
    return {"run": trained.folder} | record


def _folds(options: dict[str, Any]) -> dict[str, Any]:
    if "data" not in options:
        raise FewleafError("Give the labelled photos with --data.")
    from fewleaf.diagnosis.folds import cross_validate

    result = cross_validate(**options)
    rows = [[key.replace("_", " "), f"{mean:.3f}", f"{result['sd'][key]:.3f}"] for key, mean in result["mean"].items()]
    print_table(["metric", f"mean of {options['folds']} folds", "sd"], rows)
    return result
