"""Starting, resuming and finishing a run's folder."""

import json
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from fewleaf import __version__
from fewleaf.data.augment import Augmentation
from fewleaf.data.collection import Collection
from fewleaf.data.drawn import MARKER
from fewleaf.data.loading import DataLike, load_collection
from fewleaf.data.walk import children
from fewleaf.errors import FewleafError, require_at_least, some
from fewleaf.files import StrPath
from fewleaf.model.run import CHECKPOINT, RUNS, Run, newest_run
from fewleaf.progress import note
from fewleaf.registry import Registry
from fewleaf.training.loop import Task, run_loop

R = TypeVar("R")


class Job:
    """One call of a training command: a new run, or with `resume` the settings and folder of an unfinished one."""

    def __init__(self, command: str, out: StrPath | None, resume: bool | StrPath, seed: int | None) -> None:
        require_at_least(0, seed=seed)
        self.command, self.out = command, None if out is None else Path(out)
        self.earlier = self._to_resume(resume) if resume else None
        self.seed: int = seed if seed is not None else self.earlier.record["seed"] if self.earlier else 0
        if not self.earlier and self.out:
            require_free(self.out)

    def recipe(self, recipes: Registry[R], recipe: str | R | None, default: str, options: Mapping[str, Any]) -> R:
        chosen: Any = recipes[recipe or default] if recipe is None or isinstance(recipe, str) else recipe
        if self.earlier:
            stored = dict(self.earlier.record["recipe"])
            stored["augmentation"] = stored["augmentation"] and Augmentation(**stored["augmentation"])
            if recipe is None or chosen.name == stored["name"]:
                chosen = type(chosen)(**stored)
        if unknown := options.keys() - {field.name for field in fields(chosen)}:
            raise FewleafError(f"{self.command} has no option {some(sorted(unknown))}.")
        return replace(chosen, **options)

    def collection(self, data: DataLike | None, label_separator: str | None, default: str | None = None) -> Collection:
        stored = self.earlier.record["data"] if self.earlier else {}
        self.label_separator = label_separator or stored.get("label_separator")
        if data is None:
            data = stored.get("source", default)
        if data is None:
            raise FewleafError("Give the labelled photos with --data.")
        source = None if isinstance(data, Collection) else data
        self.source = source and (os.path.abspath(source) if os.path.exists(source) else str(source))
        return load_collection(data, label_separator=self.label_separator)

    def train(
        self,
        task: Task,
        recipe: Any,
        collection: Collection,
        facts: Mapping[str, Any],
        conclude: Callable[[], Mapping[str, Any]] = dict,
    ) -> Run:
        """Runs the task in the run's folder. `conclude` may change the model, and adds to the record."""
        if self.earlier and self.earlier.finished:
            self._check_same(self.earlier, self._record(task, recipe, collection))
            return self.earlier
        run = task.team.by_leader(lambda: self._start(self._record(task, recipe, collection) | dict(facts)))
        with _locked(run.folder) if task.team.leads else nullcontext():
            note(f"Run: {run.folder}, on {task.device.name} in {task.device.precision}.")
            try:
                run_loop(task, run.folder / CHECKPOINT)
                run.record |= conclude()
            except KeyboardInterrupt:
                note(f"Stopped. Go on with `fewleaf {self.command} --resume {run.folder}`.")
                raise
            run.record |= {"model": task.model.describe(), "history": task.history, "finished": _now()}
            run.record["seen"] = sorted(task.model.seen)
            task.team.by_leader(lambda: _finish(run, task))
        return run

    def _to_resume(self, resume: bool | StrPath) -> Run | None:
        folder = self.out if resume is True else Path(str(resume))
        if folder is None:
            if run := newest_run(self.command, finished=False):
                return run
            raise FewleafError(f"There is no unfinished {self.command} run. Name one: --resume RUN.")
        if resume is True and _is_free(folder):  # so that a requeued job can always say --out RUN --resume
            return None
        run = Run.open(folder)
        if run.record["command"] != self.command:
            raise FewleafError(f"{folder} was made by `fewleaf {run.record['command']}`. Resume it with that.")
        return run

    def _record(self, task: Task, recipe: Any, collection: Collection) -> dict[str, Any]:
        libraries = {name: version(name) for name in ("torch", "timm", "numpy", "pillow")}
        return {
            "command": self.command,
            "started": _now(),
            "finished": None,
            "seed": self.seed,
            "recipe": json.loads(json.dumps(asdict(recipe))),
            "model": task.model.describe(),
            "device": {"name": task.device.name, "precision": task.device.precision, "processes": task.team.size},
            "versions": {"fewleaf": __version__, "python": platform.python_version(), **libraries},
            "data": {
                "name": collection.name,
                "source": self.source,
                "label_separator": self.label_separator,
                "drawn": (collection.root / MARKER).exists(),
                "fingerprint": collection.fingerprint,
                "photos": len(collection),
                "classes": list(collection.classes),
                "left_out": collection.left_out_records(),
            },
        }

    def _start(self, record: dict[str, Any]) -> Run:
        if self.earlier:
            self._check_same(self.earlier, record)
            return self.earlier
        if self.out:
            require_free(self.out)
            self.out.mkdir(parents=True, exist_ok=True)
        run = Run(self.out or new_folder(record["recipe"]["name"]), record)
        with _locked(run.folder):
            require_free(run.folder)
            run.save_record()
        run.remember()
        return run

    @staticmethod
    def _check_same(run: Run, record: Mapping[str, Any]) -> None:
        was, now = (
            {"seed": each["seed"], "pretrained weights": each["model"]["pretrained"], **each["recipe"], "chunk": None}
            for each in (run.record, record)
        )
        if changed := [f"{key} ({was[key]}, not {now[key]})" for key in now if was[key] != now[key]]:
            raise FewleafError(f"{run.folder} was started with another {some(changed)}. Resume it as it was.")
        if run.record["data"]["fingerprint"] != record["data"]["fingerprint"]:
            raise FewleafError(f"{run.folder} was started on other photos or labels. Give the same --data.")


def _finish(run: Run, task: Task) -> None:
    run.save_model(task.model)
    run.save_record()
    for leftover in [run.folder / CHECKPOINT, *run.folder.glob(".*.partial")]:
        leftover.unlink(missing_ok=True)


def new_folder(name: str) -> Path:
    for number in count(1):
        try:
            (folder := RUNS / f"{name}-{number}").mkdir(parents=True)
            break
        except FileExistsError:
            if not RUNS.is_dir():
                raise
    return folder


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(children(folder)))


def require_free(folder: Path) -> None:
    if not _is_free(folder):
        raise FewleafError(f"{folder} already exists. Choose another --out, or add --resume to go on with it.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout:
        raise FewleafError(f"Another process is training in {folder}. Stop it, or choose another --out.") from None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
