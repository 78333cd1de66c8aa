"""Trains the built-in models again, each seed into OUT/MODEL-SEED, which the other benchmarks take as a model.

DATA holds plantvillage/ and tuning/. `builtin-large` also learns from six of the tuning crops, so it gets one more run
without each pair of them, to score that pair with. Finished runs are kept, and unfinished ones resume.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import fewleaf
from fewleaf.data.collection import Collection
from fewleaf.data.episodes import bounded_pool
from fewleaf.files import write_text
from fewleaf.model.opening import BUILTIN
from fewleaf.model.run import Run

# Mango and pomegranate share the targets' camera rig, and coffee scores `train` and multi-label `fit`.
FOLDS = [("beans", "maize"), ("chilli", "groundnut"), ("citrus", "sugarcane")]
FIELD_CROPS = sorted(crop for fold in FOLDS for crop in fold)
PHOTOS_A_CLASS = 32  # the same ones in every fold, which then share their cached views


def with_field_crops(data: Path, crops: list[str]) -> Collection:
    photos = list(bounded_pool(fewleaf.load_collection(data / "plantvillage"), PHOTOS_A_CLASS, 0).photos)
    for crop in crops:
        sample = bounded_pool(fewleaf.load_collection(data / "tuning" / crop), PHOTOS_A_CLASS, 0)
        photos += [photo._replace(labels=(f"{crop}___{photo.labels[0]}",)) for photo in sample.photos]
    return Collection("PlantVillage and field crops", data, photos, tuple(sorted({each.labels[0] for each in photos})))


def sources(data: Path, model: str) -> dict[str, Collection]:
    if model != "builtin-large":
        return {"all": fewleaf.load_collection(data / "plantvillage")}
    parts = {f"without-{'-'.join(fold)}": [crop for crop in FIELD_CROPS if crop not in fold] for fold in FOLDS}
    return {name: with_field_crops(data, crops) for name, crops in ({"all": FIELD_CROPS} | parts).items()}


def ship(data: Path, runs: dict[str, Run]) -> None:
    for model, run in runs.items():
        replace(run, folder=BUILTIN[model], data=run.data | {"source": None}).save(run.load_model())
    seen = {digest for folder in BUILTIN.values() for digest in Run.open(folder).provenance.digests}
    folders = [data / "plantvillage", *(data / "tuning" / crop for crop in FIELD_CROPS)]
    paths = [
        photo.path for each in map(fewleaf.load_collection, folders) for photo in each.photos if photo.digest in seen
    ]
    names = [path.relative_to(data).as_posix().removeprefix("tuning/") for path in paths]
    write_text(BUILTIN["builtin"].parent / "photos.txt", "\n".join(names) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("out", type=Path)
    parser.add_argument("--models", nargs="+", choices=list(BUILTIN), default=list(BUILTIN))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument(
        "--ship", action="store_true", help="write seed 0 into the package, with the list of its photos"
    )
    options = parser.parse_args()
    for model in options.models:
        parts = sources(options.data, model)
        for seed in options.seeds:
            for name, photos in parts.items():
                out = options.out / f"{model}-{seed}" / name
                print(fewleaf.meta_train(photos, model, out=out, seed=seed, resume=True).folder, flush=True)
    if options.ship:
        ship(options.data, {model: Run.open(options.out / f"{model}-0" / "all") for model in options.models})


if __name__ == "__main__":
    main()
