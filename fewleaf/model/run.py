"""A run folder: what was trained, how, and the weights that changed."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fewleaf.cache import cache_folder
from fewleaf.errors import FewleafError
from fewleaf.files import StrPath, write_json
from fewleaf.model.model import Model
from fewleaf.model.stored import check_stamp, read_tensors, stamp, write_tensors

RUNS = Path("runs")
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"


@dataclass
class Run:
    folder: Path
    record: dict[str, Any] = field(repr=False)

    @classmethod
    def open(cls, folder: StrPath) -> Self:
        path = Path(folder) / RECORD
        try:
            record = json.loads(path.read_bytes())
            check_stamp(path, "run", record)
        except (FileNotFoundError, NotADirectoryError):
            raise FewleafError(f"{folder} is not a run: it has no {RECORD}.") from None
        except (json.JSONDecodeError, UnicodeDecodeError, AttributeError, KeyError):
            raise FewleafError(f"{path} is damaged. Copy the run again.") from None
        return cls(Path(folder), record)

    @property
    def finished(self) -> bool:
        return bool(self.record.get("finished"))

    def load_model(self) -> Model:
        if not self.finished:
            command = self.record["command"]
            raise FewleafError(f"{self.folder} is not finished. Run `fewleaf {command} --resume {self.folder}`.")
        changes, description = read_tensors(self.folder / WEIGHTS, "weights")
        model = Model.restore(description, changes)
        model.seen = set(self.record["seen"])
        return model

    def save_record(self) -> None:
        write_json(self.folder / RECORD, stamp("run") | self.record)

    def save_model(self, model: Model) -> None:
        write_tensors(self.folder / WEIGHTS, "weights", model.changes(), model.describe())

    def remember(self) -> None:
        """Lets `newest_run` find a run that lies outside ./runs."""
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            with (cache_folder() / "runs.txt").open("ab") as file:
                file.write(bytes(self.folder.resolve()) + b"\n")


def newest_run(command: str, *, finished: bool) -> Run | None:
    folders = [record.parent for record in RUNS.glob(f"*/{RECORD}")]
    with suppress(OSError):
        folders += map(Path, (cache_folder() / "runs.txt").read_text("utf-8", "surrogateescape").splitlines())
    runs = []
    for folder in folders:
        with suppress(FewleafError, OSError):
            run = Run.open(folder)
            if run.record["command"] == command and run.finished == finished and not run.record["data"]["drawn"]:
                runs.append(run)
    return max(runs, key=lambda run: run.record["finished"] or run.record["started"], default=None)
