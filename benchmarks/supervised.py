"""Trains and tests supervised recipes, and prints a row for each beside the commonest-answer baseline.

DATA holds plantvillage/, plantdoc/ and coffee-multilabel/. Finished runs in OUT are kept, and unfinished ones resume.
"""

import argparse
from pathlib import Path

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.files import write_json

COFFEE = "coffee-multilabel"
LAST_BLOCKS = {"recipe": "finetune", "head": "probe", "views": 1, "augmentation": None, "chunk": 32}
LAST_TWO = LAST_BLOCKS | {"blocks": 2, "backbone_lr": 5e-5, "tokens": 64}
# name: (data, options). "@name" as a backbone is that case's run.
CASES = {
    "lenet": (COFFEE, {"recipe": "lenet"}),
    "lenet-arcface": (COFFEE, {"recipe": "lenet", "loss": "arcface"}),
    **{
        f"lenet-leaf-{n}": (COFFEE, {"recipe": "lenet", "crop": "leaf", "size": n, "epochs": 30})
        for n in (224, 256, 288)
    },
    "small-vit": (COFFEE, {"recipe": "small-vit"}),
    "small-vit-arcface": (COFFEE, {"recipe": "small-vit", "loss": "arcface"}),
    "qst": (COFFEE, {"recipe": "qst"}),
    "qst-whole-photo": (COFFEE, {"recipe": "qst", "crop": "none"}),
    "qpst": (COFFEE, {"recipe": "qpst"}),
    "qpst-whole-photo": (COFFEE, {"recipe": "qpst", "crop": "none"}),
    "probe-coffee": (COFFEE, {}),
    "probe-dino-coffee": (COFFEE, {"backbone": "vit_base_patch14_dinov2.lvd142m"}),
    "probe-builtin-coffee": (COFFEE, {"backbone": "builtin"}),
    "probe-plantdoc": ("plantdoc", {}),
    "finetune-plantdoc": ("plantdoc", LAST_TWO | {"backbone": "vit_base_patch14_dinov2.lvd142m", "epochs": 5}),
    "finetune-large-plantdoc": ("plantdoc", LAST_TWO | {"backbone": "vit_large_patch14_dinov2.lvd142m"}),
    "cvit": ("plantvillage", {"recipe": "cvit"}),
    "cvit-no-pruning": ("plantvillage", {"recipe": "cvit", "keep_heads": 1}),
    "cvit-cross-entropy": ("plantvillage", {"recipe": "cvit", "loss": "cross-entropy"}),
    "cvit-plantdoc": ("plantdoc", {"recipe": "cvit"}),
}
for backbone in ("clt", "clt-no-depthwise", "clt-linear"):
    CASES[f"{backbone}-pretrain"] = ("plantvillage", {"recipe": "clt", "backbone": backbone, "epochs": 30})
    CASES[backbone] = ("plantdoc", {"recipe": "clt", "backbone": f"@{backbone}-pretrain"})


def run_case(name: str, data: Path, out: Path, overrides: dict) -> None:
    folder, options = CASES[name]
    options = options | overrides
    if options.get("backbone", "").startswith("@"):
        options["backbone"] = str(out / options["backbone"][1:])
    run = fewleaf.train(data / folder, out=out / name, resume=True, **options)
    summary, record = fewleaf.validate(run, data / folder).summary, run.record
    write_json(out / f"{name}.json", summary | {key: record.get(key) for key in ("validation", "pruning", "splits")})
    keys = ["accuracy" if "accuracy" in summary else "exact_match", "macro_f1", "macro_ap", "micro_ap"]
    print_row(
        name,
        folder,
        f"{run.history['best_epoch']} of {run.recipe['epochs']}",
        f"{record['history']['seconds'] / 60:.1f}",
        f"{record['validation']['score']:.3f}",
        summary["photos"],
        *(f"{summary[key]:.3f} ({summary['commonest_answer'][key]:.3f})" for key in keys),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="+", choices=list(CASES), metavar="CASE", help=", ".join(CASES))
    for option, kind in (("--epochs", int), ("--batch", int), ("--lr", float), ("--size", int), ("--seed", int)):
        parser.add_argument(option, type=kind, default=argparse.SUPPRESS)
    overrides = vars(parser.parse_args())
    data, out, cases = (overrides.pop(key) for key in ("data", "out", "cases"))
    print_header(
        "case",
        "data",
        "epoch kept",
        "minutes",
        "validation",
        "test photos",
        "accuracy or exact match",
        "macro F1",
        "macro AP",
        "micro AP",
    )
    for name in cases:
        run_case(name, data, out, overrides)


if __name__ == "__main__":
    main()
