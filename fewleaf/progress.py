"""Notes go to the `fewleaf` logger. Inside `show_progress()` they appear on stderr too, with progress bars."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")
_shown = ContextVar("shown", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def bar(description: str, total: int | None, **options: Any) -> tqdm:
    # A log file gets a line now and then, not ten a second.
    interval = 0.2 if sys.stderr and sys.stderr.isatty() else 20
    return tqdm(
        desc=description, total=total, disable=not _shown.get(), leave=False,
        delay=min(interval, 2), mininterval=interval, maxinterval=60, smoothing=0.05, **options,
    )  # fmt: skip


def track(items: Iterable[T], description: str, total: int | None, unit: str = "photo") -> Iterator[T]:
    yield from bar(description, total, iterable=items, unit=unit)


def note(message: str) -> None:
    logging.getLogger("fewleaf").info(message)
    if _shown.get():
        tqdm.write(message, file=sys.stderr)
