"""Writing files so that a crash, a full disk or another process never costs anything."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from fewleaf.cache import Cache, key_of
from fewleaf.progress import note

StrPath = str | os.PathLike[str]


@contextmanager
def atomic(path: StrPath, *, keep_partial: bool = False) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` only when the block succeeds."""
    target = Path(path)
    if target.exists() and not target.is_file():  # /dev/stdout or a pipe: nothing to protect or replace
        yield target
        return
    target = target.resolve()
    scratch = _scratch_in(target.parent)
    try:
        scratch.touch()
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except BaseException as error:
        if keep_partial and scratch.exists():
            error.add_note(f"The finished rows are in {scratch.rename(_partial_name(Path(path)))}.")
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(scratch)):
            error.filename = os.fspath(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(folder: StrPath) -> Iterator[Path]:
    """A scratch folder, whose files move into `folder` only when the block succeeds."""
    (scratch := _scratch_in(Path(folder))).mkdir()
    try:
        yield scratch
        for file in scratch.iterdir():
            with atomic(Path(folder, file.name)) as place:
                shutil.copyfile(file, place)
    finally:
        shutil.rmtree(scratch)


@contextmanager
def editing(path: StrPath) -> Iterator[None]:
    """Held from reading a file to writing it back, so that two programs never lose each other's changes."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        note(f"Waiting for another program that is changing {path}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def text_file(path: StrPath, encoding: str = "utf-8", *, keep_partial: bool = False) -> Iterator[IO[str]]:
    """Written atomically. Its digest is remembered, since people edit such files and then run the command again."""
    with (
        atomic(path, keep_partial=keep_partial) as scratch,
        scratch.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        yield file
    if os.path.isfile(path):
        Cache("photos").put({_place(path): _digest(path)})


def was_edited(path: StrPath) -> bool:
    """Since `text_file` wrote it. False for a file that it never wrote there."""
    written = Cache("photos").get([_place(path)]).get(_place(path))
    return written is not None and written != _digest(path)


def write_text(path: StrPath, text: str) -> None:
    with text_file(path) as file:
        file.write(text)


def write_json(path: StrPath, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, default=str) + "\n")


def _place(path: StrPath) -> bytes:
    return key_of("written", str(Path(path).resolve()))


def _digest(path: StrPath) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _scratch_in(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".{uuid.uuid4().hex[:12]}.partial"


def _partial_name(path: Path) -> Path:
    names = (path.with_suffix(f".partial{f'-{number}' * (number > 1)}{path.suffix}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))
