"""What a training command is to do. Options win over a config file, and that over the recipe."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from fewleaf.data.collection import Collection
from fewleaf.data.drawn import MARKER
from fewleaf.data.loading import DataLike, load_collection
from fewleaf.data.reading import Reading
from fewleaf.errors import FewleafError, option, require_at_least
from fewleaf.files import StrPath
from fewleaf.model.run import RECORD, Data, Run
from fewleaf.registry import Registry
from fewleaf.training.config import read_config, typed
from fewleaf.training.settings import BaseRecipe

R = TypeVar("R", bound=BaseRecipe)


@dataclass(frozen=True)
class Plan(Generic[R]):
    recipe: R
    seed: int
    data: DataLike | None
    reading: Reading
    like: Run | None  # the run that is resumed or repeated, whose settings are the defaults


def make_plan(
    recipes: Registry[R], recipe: str | R | None, config: StrPath | None, like: Run | None, options: Mapping[str, Any]
) -> Plan[R]:
    """`options` also hold `data` and `seed`, which are None if they were not given."""
    default = recipes[next(iter(recipes))]
    given = {key: value for key, value in options.items() if value is not None or key not in ("data", "seed")}
    if config is not None:
        path = Path(config) / RECORD if Path(config).is_dir() else Path(config)
        if "format" in (settings := read_config(path)):
            like = like or Run.from_record(path, settings)
        else:
            given = typed(path, settings, default) | given
    named = given.pop("recipe", None)
    recipe = recipe or named
    if given.get("exact") and recipe in (None, default.name) and "paper" in recipes:
        default, recipe = recipes["paper"], None
    chosen = recipes[recipe] if isinstance(recipe, str) else recipe or default
    if like and (recipe is None or chosen.name == like.recipe["name"]):
        chosen = type(chosen)(chosen.name).updated(like.recipe)
    reading = {key: value for key in Reading.__annotations__ if (value := given.pop(key, None)) is not None}
    data, seed = given.pop("data", like and like.data["source"]), given.pop("seed", like.seed if like else 0)
    require_at_least(0, seed=seed)
    return Plan(
        chosen.updated(given), seed, data, cast(Reading, {**(like.data["reading"] if like else {}), **reading}), like
    )


def read_data(data: DataLike | None, reading: Reading) -> tuple[Collection, Data]:
    """The photos, and what a run records of them."""
    if data is None:
        raise FewleafError(f"Give the labelled photos with {option('data')}.")
    collection = load_collection(data, **reading)
    source = None if isinstance(data, Collection) else os.path.abspath(data) if os.path.exists(data) else str(data)
    return collection, Data(
        name=collection.name,
        source=source,
        reading=reading,
        drawn=(collection.root / MARKER).exists(),
        fingerprint=collection.fingerprint,
        photos=len(collection),
        classes=list(collection.classes),
        left_out=collection.left_out_records(),
    )
