"""Fetching over HTTP, with retries, resuming and checksums."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import requests

from fewleaf import __version__
from fewleaf.data.photos import digest_of

T = TypeVar("T")
PAUSES = (0.5, 1, 2, 4)  # seconds between tries
MAX_BYTES = 20 * 10**9  # for a file of unstated length
_HEADERS = {"User-Agent": f"fewleaf/{__version__}", "Accept-Encoding": "identity"}


class RemoteFile(NamedTuple):
    url: str
    name: str  # where it goes, relative to the set's folder
    size: int | None = None
    sha256: str | None = None


class TransferError(Exception):
    """A fetch that failed on every try."""


def get_json(url: str, **params: object) -> Any:
    return _retried(lambda: _get(url, params=params).json())


def fetch(remote: RemoteFile, folder: Path, advance: Callable[[int], object]) -> None:
    """The file gets its real name only once it is whole and verified."""
    target = folder / remote.name
    partial = target.with_name(f".{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        advance(target.stat().st_size)
        return
    partial.touch()
    advance(partial.stat().st_size)

    def attempt() -> None:
        have = partial.stat().st_size
        if remote.size is None or have < remote.size:
            # Without a checksum, nothing would show that two halves belong together.
            with _get(remote.url, start=have if remote.sha256 else 0, stream=True) as reply:
                resumed = reply.status_code == requests.codes.partial_content
                advance(0 if resumed else -have)
                with partial.open("ab" if resumed else "wb") as file:
                    for block in reply.iter_content(1 << 16):
                        advance(file.write(block))
                        if file.tell() > (remote.size or MAX_BYTES):
                            break
        size = partial.stat().st_size
        if size < (remote.size or 0):
            raise TransferError(f"{remote.name} was cut short")
        if size > MAX_BYTES or (remote.sha256 and digest_of(partial) != remote.sha256):
            partial.write_bytes(b"")
            advance(-size)
            raise TransferError(f"{remote.name} does not match its published checksum or size")

    _retried(attempt, lambda: partial.stat().st_size if remote.sha256 else 0)
    partial.replace(target)


def _get(url: str, start: int = 0, **options: Any) -> requests.Response:
    headers = _HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    reply = requests.get(url, headers=headers, timeout=(10, 60), **options)
    reply.raise_for_status()
    return reply


def _retried(attempt: Callable[[], T], position: Callable[[], int] = lambda: 0) -> T:
    """A try that got further than any before it is free, so a long download survives many drops."""
    failures, furthest = 0, position()
    while True:
        try:
            return attempt()
        except (requests.RequestException, TransferError) as error:
            if position() > furthest:
                failures, furthest = 0, position()
            if failures == len(PAUSES):
                cause = "no connection" if isinstance(error, requests.ConnectionError) else str(error)
                raise TransferError(cause) from error
            time.sleep(PAUSES[failures])
            failures += 1
