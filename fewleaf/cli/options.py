"""Options that mean the same in every command."""

from argparse import ArgumentParser, BooleanOptionalAction
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from fewleaf.outputs import FOLDER, Kind, json_kind, page_kind
from fewleaf.registry import Registry

_METAVARS: dict[Any, str] = {int: "N", float: "X", str: "NAME"}
_SHARED: dict[str, dict[str, Any]] = {
    "--seed": {"type": int, "help": "seeds every random choice (default 0)"},
    "--device": {"help": "auto (the default), cpu, cuda, cuda:N or mps"},
    "--import": {
        "dest": "imports",
        "action": "append",
        "metavar": "MODULE",
        "help": "first run this module or .py file, which registers your own heads or backbones",
    },
    "--config": {
        "type": Path,
        "metavar": "FILE",
        "help": "a run to repeat, or settings in TOML, YAML or JSON",
    },
    "--resume": {
        "nargs": "?",
        "const": True,
        "metavar": "RUN",
        "help": "go on with RUN, or with --out, or with the newest unfinished run",
    },
}


def add_shared(parser: ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, **_SHARED[name])


def add_output(parser: ArgumentParser, name: str, kind: Kind, text: str, **more: Any) -> None:
    """`main` takes every such option through the door before the command runs."""
    outputs = parser.get_default("outputs") or {}
    if not outputs:
        parser.add_argument("--overwrite", action="store_true", help="replace files that you wrote or edited")
    parser.add_argument(flag(name), type=Path, metavar="DIR" if kind.files_in else "FILE", help=text, **more)
    parser.set_defaults(outputs=outputs | {name: kind})


def add_json(parser: ArgumentParser, *keys: str) -> None:
    """`keys` are those that tell this command's result from any other JSON."""
    add_output(parser, "json", json_kind("result", *keys), "also write the result as JSON")


def add_report(parser: ArgumentParser, title: str) -> None:
    add_output(parser, "report", page_kind("report", title), "write an HTML page, and its figures as PDF and PNG")


def add_training(parser: ArgumentParser) -> None:
    add_shared(parser, "--config", "--resume", "--seed", "--device", "--import")
    add_output(parser, "out", FOLDER, "a new folder for the run (default runs/RECIPE-N)")
    add_output(parser, "log", FOLDER, "write TensorBoard events")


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
