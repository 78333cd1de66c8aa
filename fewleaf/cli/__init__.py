"""The command line. Each command's module imports the library only when it runs, so `--help` is instant."""

import argparse
import inspect
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, util
from pathlib import Path
from typing import Any

from fewleaf import __version__
from fewleaf.errors import FewleafError, on_command_line
from fewleaf.outputs import check_outputs
from fewleaf.progress import show_progress

COMMANDS = (
    "demo",
    "meta-train",
    "eval",
    "suggest",
    "fit",
    "predict",
    "train",
    "test",
    "data",
    "export",
    "serve",
    "severity",
)
# The options that name what a command reads.
INPUTS = (
    "data", "val", "photos", "unlabelled", "model", "backbone", "support", "plots", "checked", "config", "resume",
    "imports", "classifier",
)  # fmt: skip


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fewleaf", description="Learn a new leaf disease from a few photos.")
    parser.add_argument("--version", action="version", version=f"fewleaf {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"fewleaf.cli.{name.replace('-', '_')}")
        # An option that is not given is left out, so that the library's default is the only one.
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, argument_default=argparse.SUPPRESS
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a name that the terminal can't show must not stop the command
            stream.reconfigure(errors="backslashreplace")
    token = on_command_line.set(True)
    try:
        return _run(options) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FewleafError, OSError, KeyboardInterrupt) as error:
        if words := " ".join([str(error), *getattr(error, "__notes__", ())]).strip():
            print(f"fewleaf: {words}", file=sys.stderr)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    finally:
        on_command_line.reset(token)


def _run(options: dict[str, Any]) -> int | None:
    run, overwrite = options.pop("run"), options.pop("overwrite", False)
    outputs = {name: (options[name], kind) for name, kind in options.pop("outputs", {}).items() if name in options}
    given = (value if isinstance(value, list) else [value] for name, value in options.items() if name in INPUTS)
    check_outputs(outputs, [each for values in given for each in values if each is not True], overwrite)
    if "overwrite" in inspect.signature(run).parameters:
        options["overwrite"] = overwrite
    is_main_process = os.environ.get("RANK", "0") == "0"  # under torchrun, one process speaks and writes
    if not is_main_process:
        options.pop("json", None)
    with show_progress(is_main_process), _stdout(bool(outputs), is_main_process), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        for name in options.pop("imports", ()):
            _import(name)
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from fewleaf.distributed import init_process_group
            from fewleaf.model.runtime import choose_runtime

            init_process_group(choose_runtime(options.get("device")).device)
        return run(**options)


@contextmanager
def _stdout(waits: bool, shown: bool) -> Iterator[None]:
    """Printing waits for the files, since a reader that has gone, such as `head`, would end the command."""
    if shown and (not waits or sys.stdout.isatty()):
        yield
        return
    try:
        with redirect_stdout(io.StringIO()) as held:
            yield
    finally:
        print(held.getvalue() * shown, end="", flush=True)


def _import(name: str) -> None:
    """Only what the user names here is ever imported, and nothing that a stored file names."""
    file = Path(name if name.endswith(".py") else f"{name}.py")
    if file.is_file():
        spec: Any = util.spec_from_file_location(f"fewleaf_user_{file.stem}", file)
        spec.loader.exec_module(sys.modules.setdefault(spec.name, util.module_from_spec(spec)))
    elif name.partition(".")[0].isidentifier() and util.find_spec(name.partition(".")[0]):
        import_module(name)
    else:
        raise FewleafError(f"--import {name} is neither a Python file nor an installed module.")
