"""A classifier that is saved after each lesson, the page's store beside it, and the changes that can be undone."""

import copy
import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import torch

from fewleaf.cache import key_of
from fewleaf.data.inspection import stamp_of
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import FewleafError
from fewleaf.files import editing
from fewleaf.model.encoder import Encoder
from fewleaf.model.opening import ModelLike, open_model
from fewleaf.model.stored import tensors_digest
from fewleaf.parallel import batched
from fewleaf.progress import track
from fewleaf.web.intake import Upload, take_in
from fewleaf.web.lessons import Change, Draft, Lesson, as_text, counted
from fewleaf.web.store import Store

MAX_RESULTS, MAX_UNDO = 10_000, 100


class Workspace:
    """`lock` guards the store and the history. A change replaces `classifier`, so one in hand never alters."""

    def __init__(self, path: Path, model: ModelLike | None = None, device: str | None = None) -> None:
        self.path, self._device, self.lock = path, device, threading.RLock()
        self._saved = self._stamp()
        self.classifier = self._load() if self._saved else TaughtClassifier(open_model(model or "builtin", device))
        self._model = model_key(self.classifier.encoder)
        if model and self._saved and model_key(open_model(model, device).encoder) != self._model:
            raise FewleafError(f"{path} exists and has another model. Leave out --model, or name a new file.")
        self.store, self.history = Store(path.resolve()), dict[str, Change]()
        self._session = secrets.token_hex(4)
        if not self._saved:
            with self.store.database:
                self.store.set_class_names([])  # they belonged to a classifier that has been deleted
        self._purge()
        size = self.classifier.encoder.size
        self.classifier.encoder.infer(torch.zeros(1, 3, size, size))  # a slow first use is explained in the terminal
        self._embed_again()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self._purge()
            self.store.close()

    @property
    def version(self) -> str:
        """Differs whenever anything that the page shows does."""
        return f"{self._session}-{self.store.database.total_changes}-{len(self.history)}-{self.lesson}"

    @property
    def lesson(self) -> str:
        """Differs whenever the classifier does."""
        return self._saved.hex()[:16]

    def refresh(self) -> None:
        """Takes up what another program has taught."""
        with self.lock:
            if (stamp := self._stamp()) and stamp != self._saved:
                stored = self._load()
                if model_key(stored.encoder) != self._model:
                    raise FewleafError(f"{self.path.name} now has another model. Start `fewleaf serve` again.")
                self.classifier, self._saved = stored, stamp

    def receive(self, uploads: Sequence[Upload], batch: str = "") -> dict:
        """Teaches the photos that have a label, and lists the rest for review. Sending one again changes nothing."""
        arrivals = take_in(uploads, self.classifier.encoder)  # the slow part, which keeps no correction waiting
        to_teach = [Lesson(*each.photo[:2]).labelled(each.label) for each in arrivals if each.label and each.photo]
        to_list = [each for each in arrivals if not each.label]
        problems = [f"{each.name}: {each.error}" for each in arrivals if each.label and each.error]
        with self.lock, self.store.database:
            if to_list and self.store.count_results() + len(to_list) > MAX_RESULTS:
                raise FewleafError(f"The list holds {MAX_RESULTS:,} photos at most. Download the CSV and clear it.")
            for each in arrivals:
                if each.photo:
                    self.store.keep(each.photo, self._model)
            repeated = sum(not self.store.add_result(each) for each in to_list)

        def teach(draft: Draft) -> None:
            problems.extend(draft.teach_part(to_teach, self.history.get(batch)))

        # The first photos save even an empty classifier, which holds on to the model that embedded them.
        change = self.edit(teach, batch=batch) if to_teach or not self._saved else {}
        with self.lock, self.store.database:
            self.store.stop_expecting((each.name, each.label) for each in arrivals)
        return change | {"problems": problems, "repeated": repeated + (0 if change or problems else len(to_teach))}

    def label(self, digests_and_names: Sequence[tuple[str, str]]) -> dict:
        """Teaches listed photos, or moves taught ones, each to its class."""

        def lesson(draft: Draft, digest: str) -> Lesson:
            if digest in draft.lessons:
                return draft.lessons[digest]
            if not (example := self.store.example(digest)):
                raise FewleafError("That photo is no longer here.")
            return Lesson(example, self.store.embeddings[digest])

        def teach(draft: Draft) -> None:
            draft.teach(lesson(draft, digest).labelled(draft.add_class(name)) for digest, name in digests_and_names)

        return self.edit(teach)

    def remove_results(self, numbers: Sequence[int]) -> dict:
        """What was taught from these photos stays taught."""

        def remove(draft: Draft) -> None:
            wanted = set(numbers)
            found = [result for result in self.store.results() if result.number in wanted]
            draft.listed = {result.number: False for result in found}
            draft.text = f"Removed {counted([result.name for result in found])} from the list"

        return self.edit(remove)

    def undo(self, key: str) -> dict:
        """Undoing an undo does the change again."""
        if not (change := self.history.get(key)):
            raise FewleafError("That can no longer be undone.")
        done = self.edit(lambda draft: draft.revert(change), is_undo=not change.is_undo)
        with self.lock:
            self.history.pop(key, None)
        return done or {"text": "That has been changed again since, so there is nothing to undo"}

    def edit(self, step: Callable[[Draft], object], *, is_undo: bool = False, batch: str = "") -> dict:
        """The page never shows a lesson that the file doesn't hold, and never loses another program's.

        Gives the change's key and text, or nothing if it changed nothing. Those of one `batch` are undone together.
        """
        with editing(self.path), self.lock, self.store.database:
            self.refresh()
            earlier = Draft.of(self.classifier, self.store.class_names())
            step(draft := Draft(dict(earlier.lessons), list(earlier.classes)))
            change = replace(draft.since(earlier), is_undo=is_undo)
            self.store.set_class_names([as_text(label) for label in draft.classes])
            self.store.set_listed(draft.listed)
            if change.after or not self.path.exists():
                self._save(list(draft.lessons.values()))
            if not (change.after or change.listed or draft.classes != earlier.classes):
                return {}
            key = batch or secrets.token_hex(8)
            self.history[key] = self.history.pop(key).then(change) if key in self.history else change
            self.history = dict(list(self.history.items())[-MAX_UNDO:])
            return {"change": key, "text": change.text, "is_undo": is_undo}

    def _save(self, lessons: list[Lesson]) -> None:
        changed = copy.copy(self.classifier)
        rows = torch.stack([lesson.embedding for lesson in lessons]) if lessons else changed.embeddings[:0]
        changed.hold([lesson.example for lesson in lessons], rows)
        changed.save(self.path)
        self.classifier, self._saved = changed, self._stamp()

    def _load(self) -> TaughtClassifier:
        classifier = TaughtClassifier.load(self.path, self._device)
        if classifier.multi_label:
            raise FewleafError(
                f"{self.path.name} gives several labels a photo, and the page only one. "
                "Teach it with `fewleaf fit --add`, and use it with `fewleaf predict`."
            )
        return classifier

    def _stamp(self) -> bytes:
        return stamp_of(self.path) if self.path.exists() else b""

    def _purge(self) -> None:
        with self.store.database:
            self.store.purge({example.digest for example in self.classifier.examples})

    def _embed_again(self) -> None:
        """The classifier has been replaced by one with another model, whose embeddings mean something else."""
        stale = self.store.not_embedded_by(self._model)
        for digests in batched(track(stale, "Embedding the page's photos with the new model", len(stale)), 32):
            uploads = [Upload(digest, self.store.picture(digest, "picture")) for digest in digests]
            with self.store.database:
                for upload, arrival in zip(uploads, take_in(uploads, self.classifier.encoder), strict=True):
                    if arrival.photo and (example := self.store.example(upload.name)):
                        self.store.keep(arrival.photo._replace(example=example, picture=upload.content), self._model)


def model_key(encoder: Encoder) -> bytes:
    """What decides an embedding, apart from rounding."""
    return key_of(encoder.spec, tensors_digest(encoder.delta_state_dict()))
