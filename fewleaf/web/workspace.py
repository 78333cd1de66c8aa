"""What the page shows: a classifier that is saved after each lesson, and the photos diagnosed so far."""

import io
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
from torch import Tensor

from fewleaf.data.framing import thumbnail
from fewleaf.data.inspection import stamp_of
from fewleaf.data.photos import UnreadablePhoto
from fewleaf.diagnosis.examples import Example, make_examples, name_of
from fewleaf.diagnosis.heat_map import heat_map, overlay
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import FewleafError
from fewleaf.files import editing
from fewleaf.model.classifier import Diagnosis
from fewleaf.report.rows import DIAGNOSIS_COLUMNS, csv_encoding, csv_writer, diagnosis_row

MAX_RESULTS = 3000  # each keeps its pixels at the model's size, so that it can be taught


@dataclass
class Result:
    name: str
    pixels: np.ndarray | None
    output: Tensor | UnreadablePhoto
    example: Example | None = None  # made from the file as it came, so that `fit` knows it for the same photo
    corrected: Any = None


class Workspace:
    def __init__(self, classifier: TaughtClassifier, path: Path) -> None:
        self.classifier, self.path, self.lock = classifier, path, threading.Lock()
        self.results: dict[int, Result] = {}
        self._numbers, self._saved = count(time.time_ns() // 10**6), self._stamp()  # no number recurs after a restart

    def teach(self, label: str, name: str, photo: IO[bytes]) -> None:
        known, pixels = self._class_named(label), self.classifier.encoder.read(photo)
        self._change(lambda: self.classifier.add(make_examples([photo], [known], [""], [name]).examples, [pixels]))

    def forget(self, digest: str) -> None:
        self._change(lambda: self.classifier.forget(digest))

    def diagnose(self, name: str, photo: IO[bytes]) -> None:
        self.classifier.require_classes()
        if len(self.results) >= MAX_RESULTS:
            raise FewleafError(f"The page holds {MAX_RESULTS:,} photos at most. Download the CSV and clear the list.")
        try:
            pixels = self.classifier.encoder.read(photo)
            output = next(self.classifier.stream([pixels], cached=False))
            result = Result(name, pixels, output, *make_examples([photo], [None], [""], [name]).examples)
        except UnreadablePhoto as error:
            result = Result(name, None, UnreadablePhoto(name, error.cause))
        self.results[next(self._numbers)] = result

    def correct(self, number: int, label: str) -> None:
        result: Any = self.result(number)
        known = self._class_named(label)
        self._change(lambda: self.classifier.add([result.example._replace(label=known)], [result.pixels]))
        result.corrected = known

    def result(self, number: int) -> Result:
        if number not in self.results or self.results[number].pixels is None:
            raise FewleafError("That photo is no longer in the list. Reload the page.")
        return self.results[number]

    def picture(self, number: int, heat: bool) -> str:
        pixels: Any = self.result(number).pixels
        return thumbnail(overlay(pixels, heat_map(self.classifier, pixels)) if heat else pixels, 224)

    def state(self) -> dict[str, Any]:
        self.refresh()
        examples = self.classifier.examples
        classes = [
            {"name": str(name), "photos": [{"digest": e.digest, "name": e.name} for e in examples if e.label == name]}
            for name in self.classifier.classes
        ]
        results = []
        for number, result in self.results.items() if len(classes) > 1 else ():
            near = self.classifier.nearest(result.output) if isinstance(result.output, Tensor) else []
            results.append(
                self._row(result)
                | {"number": number, "nearest": [{"digest": e.digest, "label": str(e.label)} for e in near]}
            )
        return {"file": self.path.name, "lesson": str(self._saved), "classes": classes, "results": results}

    def csv(self) -> bytes:
        rows, text = [self._row(result) for result in self.results.values()], io.StringIO(newline="")
        write = csv_writer(text, [*DIAGNOSIS_COLUMNS, "corrected"])
        for row in rows:
            write(row)
        return text.getvalue().encode(csv_encoding([text.getvalue()]), "backslashreplace")

    def _class_named(self, label: str) -> Any:
        if not name_of(label):
            raise FewleafError("Give the class a name.")
        return self.classifier.spelling(name_of(label))

    def _row(self, result: Result) -> dict[str, Any]:
        diagnosis = (
            self.classifier.diagnosis_of(result.output) if result.corrected is None else Diagnosis(result.corrected)
        )
        row = diagnosis_row(result.name, diagnosis)
        return {key: row[key] for key in DIAGNOSIS_COLUMNS} | {"corrected": "" if result.corrected is None else "yes"}

    def _change(self, change: Callable[[], object]) -> None:
        """The page never shows a lesson that the file doesn't hold, and never loses another program's."""
        with editing(self.path):
            self.refresh()
            before = self.classifier.examples, self.classifier.embeddings, self.classifier.calibration
            try:
                change()
                self.classifier.save(self.path)
            except Exception:
                self.classifier.hold(*before)
                raise
            self._saved = self._stamp()

    def refresh(self) -> None:
        """Takes up what another program has taught."""
        if (stamp := self._stamp()) != self._saved and stamp:
            stored = TaughtClassifier.load(self.path, str(self.classifier.encoder.runtime.device))
            if stored.encoder.key("pooled") != self.classifier.encoder.key("pooled"):
                raise FewleafError(f"{self.path.name} now has another model. Start `fewleaf serve` again.")
            self.classifier, self._saved = stored, stamp

    def _stamp(self) -> str | None:
        return stamp_of(self.path).hex() if self.path.exists() else None
