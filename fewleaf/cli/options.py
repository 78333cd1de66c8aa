"""Options that mean the same in every command."""

import os
from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from fewleaf.errors import FewleafError
from fewleaf.registry import Registry

_METAVARS: dict[Any, str] = {int: "N", float: "X", str: "NAME"}
_SHARED: dict[str, dict[str, Any]] = {
    "--seed": {"type": int, "help": "seeds every random choice (default 0)"},
    "--device": {"help": "auto (the default), cpu, cuda, cuda:N or mps"},
    "--json": {"type": Path, "metavar": "FILE", "help": "also write the result as JSON"},
    "--csv": {"type": Path, "metavar": "FILE", "help": "write a row for each photo"},
    "--report": {"type": Path, "metavar": "DIR", "help": "write an HTML page, and its figures as PDF and PNG"},
    "--out": {"type": Path, "metavar": "RUN", "help": "a new folder for the run (default runs/RECIPE-N)"},
    "--config": {
        "type": Path,
        "metavar": "FILE",
        "help": "a run to repeat, or settings in TOML, YAML or JSON",
    },
    "--log": {"type": Path, "metavar": "DIR", "help": "write TensorBoard events"},
    "--resume": {
        "nargs": "?",
        "const": True,
        "metavar": "RUN",
        "help": "go on with RUN, or with --out, or with the newest unfinished run",
    },
}
TRAINING = ("--config", "--out", "--resume", "--log", "--seed", "--device", "--json")


def add_shared(parser: ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, **_SHARED[name])


def add_numbers(parser: ArgumentParser, kind: type, **helps: str) -> None:
    for name, text in helps.items():
        parser.add_argument(flag(name), type=kind, metavar="N", help=text)


def add_recipe(parser: ArgumentParser, recipes: Registry) -> None:
    """A flag for each field of a recipe."""
    default, *others = recipes
    parser.add_argument("--recipe", metavar="R", help=f"{default} (the default), {', '.join(others)}")
    group = parser.add_argument_group(f"the recipe's settings, with {default}'s in brackets")
    for each in fields(recipes[default]):
        if each.metadata:
            kind, value = (*get_args(each.type), each.type)[0], getattr(recipes[default], each.name)
            how: dict[str, Any] = {"type": kind, "metavar": "|".join(each.metadata["choices"]) or _METAVARS.get(kind)}
            how |= {"nargs": "+"} if isinstance(value, tuple) else {}
            text = each.metadata["help"] + ("" if value in (None, ()) else f" [{value}]")
            group.add_argument(flag(each.name), help=text, **{"action": BooleanOptionalAction} if kind is bool else how)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def check_outputs(*files: Path | None, folder: Path | None = None, inputs: Sequence[str] = ()) -> None:
    """Refuses a place that can't be written before the long work, not after it."""
    for path in filter(None, [*files, folder]):
        if path.exists() and path.is_dir() != (path == folder):
            raise FewleafError(f"{path} is {'not ' * (path == folder)}a folder. Choose another name.")
        if path.is_file() and any(os.path.exists(given) and path.samefile(given) for given in inputs):
            raise FewleafError(f"{path} is also an input, and would be overwritten. Choose another name.")
        existing = next(place for place in [path.absolute(), *path.absolute().parents] if place.exists())
        if not os.access(existing, os.W_OK) or (not path.exists() and not existing.is_dir()):
            raise FewleafError(f"{path} can't be written. Choose another place.")
