"""Starting, resuming and finishing a run's folder."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from fewleaf import __version__
from fewleaf.data.walk import children
from fewleaf.errors import FewleafError, option, some
from fewleaf.files import StrPath
from fewleaf.model.run import CHECKPOINT, RUNS, Data, Run, newest_run
from fewleaf.progress import note
from fewleaf.training.callbacks import Callback, reporting, require_tensorboard
from fewleaf.training.trainer import Trainer


def run_to_resume(command: str, out: StrPath | None, resume: bool | StrPath) -> Run | None:
    """None for a new run, whose folder must then be free."""
    folder = out if isinstance(resume, bool) else resume
    if folder is None:
        run = newest_run(command, finished=False) if resume else None
        if resume and not run:
            raise FewleafError(f"There is no unfinished {command} run. Name one: {option('resume', 'RUN')}.")
        return run
    if not resume or (resume is True and _is_free(Path(folder))):  # a requeued job always says --out RUN --resume
        require_free(Path(folder))
        return None
    run = Run.open(folder)
    if run.command != command:
        raise FewleafError(f"{folder} was made by `fewleaf {run.command}`. Resume it with that.")
    return run


def fit_run(
    command: str,
    trainer: Trainer,
    data: Data,
    out: StrPath | None,
    earlier: Run | None,
    log: StrPath | None,
    callback: Callback | None,
) -> Run:
    """Trains in a new run's folder, or goes on in `earlier`'s."""
    runtime, processes = trainer.runtime, trainer.processes
    libraries = {name: version(name) for name in ("torch", "timm", "numpy", "pillow")}
    planned = Run(
        folder=Path(),
        command=command,
        started=_now(),
        seed=trainer.seed,
        recipe=json.loads(json.dumps(asdict(trainer.recipe))),
        model=trainer.model.describe(),
        device={
            "name": runtime.name,
            "precision": runtime.precision,
            "int8": runtime.int8,
            "processes": processes.size,
        },
        versions={"fewleaf": __version__, "python": platform.python_version(), **libraries},
        data=data,
        provenance=trainer.model.provenance,
    )
    if log:
        require_tensorboard()
    if earlier:
        _check_same(earlier, planned)
        if earlier.finished:
            return earlier
    run = earlier or processes.on_main_process(lambda: _start(planned, out))
    with _locked(run.folder) if processes.is_main_process else nullcontext():
        note(f"Run: {run.folder}, on {runtime.name} in {runtime.precision}.")
        try:
            with reporting(*(log, callback) if processes.is_main_process else (None, None)) as report:
                facts = trainer.fit(run.folder / CHECKPOINT, report)
        except KeyboardInterrupt:
            note(f"Stopped. Go on with `fewleaf {command} --resume {run.folder}`.")
            raise
        run = replace(run, finished=_now(), provenance=planned.provenance, **facts)
        processes.on_main_process(lambda: _finish(run, trainer))
    return run


def _start(planned: Run, out: StrPath | None) -> Run:
    run = replace(planned, folder=Path(out) if out else new_folder(planned.recipe["name"]))
    require_free(run.folder)
    run.folder.mkdir(parents=True, exist_ok=True)
    with _locked(run.folder):
        require_free(run.folder)
        run.save()
    run.remember()
    return run


def _check_same(earlier: Run, planned: Run) -> None:
    was, now = (
        {"seed": run.seed, "pretrained weights": [each["sha256"] for each in run.model["encoder"]["weights"]]}
        | run.recipe
        | {"chunk": None}
        for run in (earlier, planned)
    )
    if changed := [f"{key} ({was[key]}, not {now[key]})" for key in was if was[key] != now[key]]:
        raise FewleafError(f"{earlier.folder} was started with another {some(changed)}. Resume it as it was.")
    if _fingerprints(earlier.data) != _fingerprints(planned.data):
        raise FewleafError(f"{earlier.folder} was started on other photos or labels. Give it the same again.")


def _fingerprints(data: Data) -> list[str]:
    return [data["fingerprint"], *(_fingerprints(val) if (val := data.get("val")) else ())]


def _finish(run: Run, trainer: Trainer) -> None:
    run.save(trainer.model)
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
        raise FewleafError(f"{folder} already exists. Change {option('out')}, or go on with {option('resume', True)}.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout:
        raise FewleafError(f"Another process is training in {folder}. Stop it, or change {option('out')}.") from None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
