"""A recipe's fields from a TOML, YAML or JSON file."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml

from fewleaf.data.augment import Augmentation
from fewleaf.errors import FewleafError

_READERS: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".json": json.loads}
_BESIDE_THE_RECIPE = {"recipe": str, "data": str, "seed": int}


def read_config(path: Path) -> dict[str, Any]:
    try:
        found = _READERS.get(path.suffix.lower(), yaml.safe_load)(path.read_text("utf-8-sig"))
    except (ValueError, yaml.YAMLError) as error:
        raise FewleafError(f"{path} can't be read as TOML, YAML or JSON in UTF-8: {error}") from None
    if not isinstance(found, dict):
        raise FewleafError(f"{path} must hold settings by name, such as `episodes: 300`.")
    return {str(key).replace("-", "_"): value for key, value in found.items()}


def typed(path: Path, settings: dict[str, Any], kind: Any) -> dict[str, Any]:
    """The settings as their fields' types. Unknown keys pass, for the recipe to name."""
    types: dict[str, Any] = _BESIDE_THE_RECIPE | {each.name: each.type for each in fields(kind)}
    return {key: _typed(path, key, value, types[key]) if key in types else value for key, value in settings.items()}


def _typed(path: Path, key: str, value: Any, annotation: Any) -> Any:
    allowed = (list,) if get_origin(annotation) in (list, tuple) else get_args(annotation) or (annotation,)
    if Augmentation in allowed and isinstance(value, dict):
        return typed(path, value, Augmentation)
    if list in allowed and isinstance(value, list | str):
        return tuple(map(str, value)) if isinstance(value, list) else (value,)
    if type(None) in allowed and value in ("none", "None"):  # TOML has no null
        return None
    if type(value) in allowed:
        return value
    try:
        if float in allowed and type(value) in (int, str):  # YAML takes 1e-4 for text
            return float(value)
    except ValueError:
        pass
    raise FewleafError(f"{path}: {key} must be of type {allowed[0].__name__}, not {value!r}.")
