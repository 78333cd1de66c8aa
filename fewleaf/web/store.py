"""The page's own state, in one SQLite file beside the classifier: pictures, the review list and class names."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from fewleaf.diagnosis.examples import Example
from fewleaf.errors import FewleafError
from fewleaf.model.stored import tensor_bytes
from fewleaf.web.intake import Arrival, Kept

APPLICATION, VERSION = int.from_bytes(b"leaf"), 1
# A small column comes before a large one, so that reading it never walks through the pictures.
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    PRAGMA application_id = {APPLICATION};
    PRAGMA user_version = {VERSION};
    CREATE TABLE photos (
        digest TEXT PRIMARY KEY, model BLOB, embedding BLOB, example TEXT, thumbnail BLOB, pixels BLOB, picture BLOB
    );
    CREATE TABLE results (
        number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, digest TEXT, error TEXT, listed INTEGER DEFAULT 1
    );
    CREATE INDEX result_names ON results (name);
    CREATE TABLE classes (name TEXT);
    CREATE TABLE awaited (name TEXT, label TEXT, PRIMARY KEY (name, label));
    COMMIT;
"""


class Result(NamedTuple):
    """A row of the review list. An unreadable photo has an `error` and no digest."""

    number: int
    name: str
    digest: str
    error: str


class Store:
    """One program holds the file at a time, and one thread the store. Writes belong in `with store.database:`."""

    def __init__(self, classifier: Path) -> None:
        self.path = classifier.with_name(f"{classifier.name}.sqlite")
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)  # it holds whole photos, so it is the owner's alone
        self.database = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        try:
            self._claim()
            self.embeddings = {
                digest: _tensor(row) for digest, row in self._run("SELECT digest, embedding FROM photos")
            }
        except (sqlite3.Error, FewleafError) as error:
            self.database.close()
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise FewleafError(
                    f"Another `fewleaf serve` has {classifier} open. Use its page, or stop it."
                ) from None
            raise FewleafError(f"{self.path} can't be used: {error}. To start a new list, move it away.") from None
        if classifier.exists() and self.path.stat().st_mode & ~classifier.stat().st_mode & 0o077:  # as after a copy
            self.path.chmod(0o600)

    def close(self) -> None:
        unused = not any(self._run(f"SELECT 1 FROM {name}").fetchone() for name in ("photos", "results", "classes"))
        self.database.close()
        if unused:
            self.path.unlink(missing_ok=True)

    def keep(self, photo: Kept, model: bytes) -> None:
        example, embedding, *pictures = photo
        row = example.digest, model, tensor_bytes(embedding), json.dumps(example._asdict()), *pictures
        self._run("INSERT OR REPLACE INTO photos VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        self.embeddings[example.digest] = embedding

    def example(self, digest: str) -> Example | None:
        found = self._run("SELECT example FROM photos WHERE digest = ?", digest).fetchone()
        return found and Example(**json.loads(found[0]))

    def picture(self, digest: str, kind: str) -> bytes:
        """`kind` is thumbnail, pixels or picture. Empty for a photo that never came through the page."""
        found = self._run(f"SELECT {kind} FROM photos WHERE digest = ?", digest).fetchone()
        return found[0] if found else b""

    def not_embedded_by(self, model: bytes) -> list[str]:
        return [digest for (digest,) in self._run("SELECT digest FROM photos WHERE model != ?", model)]

    def results(self) -> list[Result]:
        return [Result(*row) for row in self._run("SELECT number, name, digest, error FROM results WHERE listed")]

    def count_results(self) -> int:
        return self._run("SELECT count(*) FROM results WHERE listed").fetchone()[0]

    def add_result(self, arrival: Arrival) -> bool:
        """False if the same file is listed under the same name already."""
        row = arrival.name, arrival.photo.example.digest if arrival.photo else "", arrival.error
        if self._run("SELECT 1 FROM results WHERE (name, digest, error) = (?, ?, ?) AND listed", *row).fetchone():
            return False
        self._run("DELETE FROM results WHERE (name, digest, error) = (?, ?, ?)", *row)  # an undo would list it twice
        self._run("INSERT INTO results (name, digest, error) VALUES (?, ?, ?)", *row)
        return True

    def set_listed(self, listed: Mapping[int, bool]) -> None:
        self.database.executemany(
            "UPDATE results SET listed = ? WHERE number = ?", [row[::-1] for row in listed.items()]
        )

    def purge(self, taught: Collection[str]) -> None:
        """Erases what was kept only so that its removal could be undone."""
        self._run("DELETE FROM results WHERE NOT listed")
        for digest in self.embeddings.keys() - {result.digest for result in self.results()} - set(taught):
            self._run("DELETE FROM photos WHERE digest = ?", digest)
            del self.embeddings[digest]

    def class_names(self) -> list[str]:
        return [name for (name,) in self._run("SELECT name FROM classes ORDER BY rowid")]

    def set_class_names(self, names: Sequence[str]) -> None:
        self._run("DELETE FROM classes")
        self.database.executemany("INSERT INTO classes VALUES (?)", zip(names))

    def awaited(self) -> list[str]:
        """The photos that a page has announced and not sent."""
        return [name for (name,) in self._run("SELECT name FROM awaited ORDER BY rowid")]

    def expect(self, names_and_labels: Iterable[tuple[str, str]]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO awaited VALUES (?, ?)", names_and_labels)

    def stop_expecting(self, names_and_labels: Iterable[tuple[str, str]] | None = None) -> None:
        if names_and_labels is None:
            self._run("DELETE FROM awaited")
        self.database.executemany("DELETE FROM awaited WHERE (name, label) = (?, ?)", names_and_labels or ())

    def _claim(self) -> None:
        self.database.executescript("PRAGMA secure_delete = ON; PRAGMA locking_mode = EXCLUSIVE")
        found = self._run("SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version").fetchone()
        if not any(found):
            self.database.executescript(_SCHEMA)
        elif found[0] != APPLICATION:
            raise FewleafError("it is not fewleaf's")
        elif found[1] > VERSION:
            raise FewleafError(f"it has format version {found[1]}, and this fewleaf reads {VERSION}. Upgrade fewleaf")
        # The lock lasts until the file is closed, and so would a journal with erased photos in it.
        self.database.executescript("PRAGMA journal_mode = TRUNCATE; BEGIN EXCLUSIVE; COMMIT")

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self.database.execute(statement, values)


def _tensor(stored: bytes) -> Tensor:
    return torch.frombuffer(bytearray(stored), dtype=torch.float32)
