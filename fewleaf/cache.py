"""A bounded store of results that can always be computed again."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from fewleaf.errors import FewleafError
from fewleaf.parallel import batched

DEFAULT_GB = 8.0
SHARES = {"features": 0.78, "graphs": 0.15, "photos": 0.05}  # the rest is room for SQLite's journal
_SCHEMA = """
    PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS entries (key BLOB UNIQUE, checksum INTEGER, value BLOB);
"""
_USED = """
    SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_EVICT = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY rowid LIMIT 8)"


def cache_folder() -> Path:
    return Path(os.environ.get("FEWLEAF_CACHE") or user_cache_path("fewleaf")).expanduser()


def key_of(*ingredients: object) -> bytes:
    return hashlib.sha256(repr(ingredients).encode()).digest()


class Cache:
    """Bytes by key, oldest evicted first. A damaged entry, or a full or read-only disk, is only a miss."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}-1.sqlite"
        setting = os.environ.get("FEWLEAF_CACHE_GB") or DEFAULT_GB
        try:
            self.limit = int(float(setting) * 1e9 * SHARES[name])
        except (ValueError, OverflowError):
            raise FewleafError(f"FEWLEAF_CACHE_GB must be a number such as 2.5, not {setting!r}.") from None

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        rows = self._select("key, checksum, value", keys)
        return {key: value for key, checksum, value in rows if checksum == zlib.crc32(value, zlib.crc32(key))}

    def holds(self, keys: Sequence[bytes]) -> set[bytes]:
        return {key for (key,) in self._select("key", keys)}

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        if not entries or self.limit <= 0:
            return
        rows = [(key, zlib.crc32(value, zlib.crc32(key)), value) for key, value in entries.items()]
        with suppress(sqlite3.Error, OSError), self._open() as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
            while database.execute(_USED).fetchone()[0] > self.limit and database.execute(_EVICT).rowcount:
                pass

    def _select(self, columns: str, keys: Sequence[bytes]) -> list[tuple]:
        rows: list[tuple] = []
        with suppress(sqlite3.Error, OSError), self._open() as database:
            for batch in batched(keys, 500):
                marks = ",".join("?" * len(batch))
                rows += database.execute(f"SELECT {columns} FROM entries WHERE key IN ({marks})", batch)
        return rows

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.execute("PRAGMA synchronous = OFF")  # checksums catch what a power cut damages
                if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    database.executescript(_SCHEMA)
                yield database
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                self.path.unlink(missing_ok=True)
            raise
