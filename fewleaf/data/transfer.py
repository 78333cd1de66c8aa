"""Fetching over HTTP, with retries, resuming and checksums."""

import json
import ssl
import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import Request, urlopen  # Mendeley is reported to refuse the requests library

import truststore

from fewleaf import __version__
from fewleaf.data.photos import digest_of
from fewleaf.progress import note

T = TypeVar("T")
PAUSES = (0.5, 1, 2, 4)  # seconds between tries
MAX_WAIT = 120  # the longest Retry-After, in seconds, that is sat out
MAX_BYTES = 20 * 10**9  # for a file of unstated length
_HEADERS = {"User-Agent": f"fewleaf/{__version__}"}
_NETWORK_ERRORS = (URLError, HTTPException, ConnectionError, TimeoutError, ssl.SSLError)  # and not a full disk


class RemoteFile(NamedTuple):
    url: str
    name: str  # where it goes, relative to the set's folder
    size: int | None = None
    sha256: str | None = None


class TransferError(Exception):
    """A fetch that failed, and may succeed later."""


class Refused(TransferError):
    """HTTP 403: the publisher's decision, which is neither retried nor worked around."""


def get_json(url: str, **params: object) -> Any:
    def attempt() -> Any:
        with _get(f"{url}?{urlencode(params)}" if params else url) as reply:
            try:
                return json.load(reply)
            except ValueError:
                raise TransferError("the reply is not JSON") from None

    return _retried(attempt)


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
            with _get(remote.url, start=have if remote.sha256 else 0) as reply:
                resumed = reply.status == HTTPStatus.PARTIAL_CONTENT
                advance(0 if resumed else -have)
                with partial.open("ab" if resumed else "wb") as file:
                    while block := reply.read(1 << 16):
                        advance(file.write(block))
                        if file.tell() > (remote.size or MAX_BYTES):
                            break
                    if not block and reply.length:  # urllib takes a dropped connection for the end
                        raise TransferError(f"{remote.name} was cut short")
        size = partial.stat().st_size
        if size < (remote.size or 0):
            raise TransferError(f"{remote.name} was cut short")
        if size > MAX_BYTES or (remote.sha256 and digest_of(partial) != remote.sha256):
            partial.write_bytes(b"")
            advance(-size)
            raise TransferError(f"{remote.name} does not match its published checksum or size")

    _retried(attempt, lambda: partial.stat().st_size if remote.sha256 else 0)
    partial.replace(target)


def _get(url: str, start: int = 0) -> HTTPResponse:
    if not url.startswith(("https://", "http://")):  # urllib would also open a local file
        raise TransferError(f"{url} is not a web address")
    headers = _HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    # The system's certificates: python.org's macOS builds bring none.
    return urlopen(Request(url, headers=headers), timeout=60, context=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


def _retried(attempt: Callable[[], T], position: Callable[[], int] = lambda: 0) -> T:
    """A try that got further than any before it is free, so a long download survives many drops."""
    failures, furthest = 0, position()
    while True:
        try:
            return attempt()
        except (*_NETWORK_ERRORS, TransferError) as error:
            wait = _wait_after(error) if isinstance(error, HTTPError) else 0
            if position() > furthest:
                failures, furthest = 0, position()
            if failures == len(PAUSES):
                cause = f"no connection: {error.reason}" if type(error) is URLError else str(error)
                raise TransferError(cause) from error
            if wait > 0:
                note(f"The server asks for a pause of {wait:.0f} s.")
            time.sleep(max(wait, PAUSES[failures]))
            failures += 1


def _wait_after(error: HTTPError) -> float:
    """The seconds that the server asks for before another try. Raises where there should be no other."""
    error.close()
    if error.code == HTTPStatus.FORBIDDEN:
        raise Refused from error
    if error.code < 500 and error.code not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        raise TransferError(str(error)) from error
    asked = error.headers.get("Retry-After", "").strip()
    date = parsedate_tz(asked)
    wait = mktime_tz(date) - time.time() if date else int(asked) if asked.isdecimal() else 0
    if wait > MAX_WAIT:
        raise TransferError(f"the server asks for a pause of {wait / 60:.0f} minutes") from error
    return wait
