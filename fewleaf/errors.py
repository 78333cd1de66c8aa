"""The errors that a user can put right."""

from collections.abc import Iterable, Sequence


class FewleafError(ValueError):
    """A mistake in the input. The message names the file or option, and the remedy."""


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def require_at_least(least: float, **options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not least <= value < float("inf"):
            raise FewleafError(f"--{name.replace('_', '-')} must be at least {least}, not {value}.")


def require_one_of(choices: Sequence[str], **options: str) -> None:
    for name, value in options.items():
        if value not in choices:
            raise FewleafError(f"--{name} must be one of {', '.join(choices)}, not {value!r}.")
