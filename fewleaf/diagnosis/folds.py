"""Stratified k-fold cross-validation of a supervised recipe."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np

from fewleaf.data.loading import DataLike
from fewleaf.data.splits import fold_numbers, with_splits
from fewleaf.diagnosis.validation import validate
from fewleaf.errors import FewleafError, option, require_at_least
from fewleaf.files import StrPath
from fewleaf.training.plan import make_plan, read_data
from fewleaf.training.recipes import RECIPES, Options, Recipe
from fewleaf.training.runs import new_folder, require_free
from fewleaf.training.supervised import train


def cross_validate(
    data: DataLike | None = None,
    folds: int = 5,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    seed: int | None = None,
    device: str | None = None,
    config: StrPath | None = None,
    log: StrPath | None = None,
    recipe: str | Recipe | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Trains a run in `out`/fold-N for each fold, and tests it on that fold. Validation photos come from the rest."""
    require_at_least(2, folds=folds)
    if resume and (resume is not True or not out):
        raise FewleafError(f"To go on with folds, give {option('out')} again, and {option('resume', True)}.")
    if out and not resume:
        require_free(Path(out))
    plan = make_plan(RECIPES, recipe, config, None, {"data": data, "seed": seed, **options})
    collection, seed = read_data(plan.data, plan.reading)[0], plan.seed
    if folds > collection.groups.max() + 1:
        raise FewleafError(f"{collection.name} has {collection.groups.max() + 1} groups. Lower {option('folds')}.")
    folder, numbers = Path(out or new_folder("folds")), fold_numbers(collection, folds, seed)
    results: list[dict[str, Any]] = []
    for fold in range(folds):
        cut = with_splits(collection, np.where(numbers == fold, "test", "train"))
        name = f"fold-{fold + 1}"
        events = Path(log, name) if log else None
        run = train(cut, plan.recipe, out=folder / name, resume=resume, seed=seed, device=device, log=events, **options)
        results.append({"run": str(run.folder)} | validate(run, cut, device=device).summary)
    rates = {key: [each[key] for each in results] for key, value in results[0].items() if isinstance(value, float)}
    return {
        "mean": {key: float(np.mean(values)) for key, values in rates.items()},
        "sd": {key: float(np.std(values, ddof=1)) for key, values in rates.items()},
        "folds": results,
    }
