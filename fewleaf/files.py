"""Writing files so that a crash or a full disk never leaves half of one."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

StrPath = str | os.PathLike[str]
OUTPUT_MARKER = ".fewleaf-output"  # in every folder that fewleaf writes, so that it is never read as data


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` only when the block succeeds."""
    target = Path(path)
    if target.exists() and not target.is_file():  # /dev/stdout or a pipe: nothing to protect or replace
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: StrPath, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, default=str) + "\n")
