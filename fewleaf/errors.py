"""The errors that a user can put right."""

import shlex
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

on_command_line = ContextVar("on_command_line", default=False)


class FewleafError(ValueError):
    """A mistake in the input. The message names the file or option, and the remedy."""


def option(name: str, value: object = None) -> str:
    """An option as this user would write it: `--head-lr 0.1` on the command line, and `head_lr=0.1` in Python."""
    if not on_command_line.get():
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def require_at_least(least: float, **options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not least <= value < float("inf"):
            raise FewleafError(f"{option(name)} must be at least {least}, not {value}.")


def require_one_of(choices: Sequence[str], **options: str) -> None:
    for name, value in options.items():
        if value not in choices:
            raise FewleafError(f"{option(name)} must be one of {', '.join(choices)}, not {value!r}.")
