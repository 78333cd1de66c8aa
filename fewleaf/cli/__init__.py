"""The command line. Each command's module imports the library only when it runs, so `--help` is instant."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from fewleaf import __version__
from fewleaf.errors import FewleafError, on_command_line

COMMANDS = ("demo", "meta-train", "eval", "fit", "predict", "train", "test", "data", "export", "serve", "severity")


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
    from fewleaf.progress import show_progress

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a name that the terminal can't show must not stop the command
            stream.reconfigure(errors="backslashreplace")
    leads = os.environ.get("RANK", "0") == "0"  # under torchrun, one process speaks and writes
    if not leads:
        options.pop("json", None)
    token = on_command_line.set(True)
    try:
        with show_progress(leads), redirect_stdout(sys.stdout if leads else io.StringIO()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            if int(os.environ.get("WORLD_SIZE", 1)) > 1:
                _join_torchrun(options.get("device"))
            return options.pop("run")(**options) or 0
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FewleafError, OSError) as error:
        print(f"fewleaf: {error}", file=sys.stderr)
        return 1
    finally:
        on_command_line.reset(token)


def _join_torchrun(device: str | None) -> None:
    from fewleaf.distributed import init_process_group
    from fewleaf.model.runtime import choose_runtime

    init_process_group(choose_runtime(device).device)
