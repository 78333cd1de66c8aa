"""A run folder: what was trained, how, and the weights that changed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict

from torch import Tensor

from fewleaf.backbones import EncoderSpec
from fewleaf.cache import cache_folder, key_of
from fewleaf.data.reading import Reading
from fewleaf.errors import FewleafError, option, some
from fewleaf.files import StrPath, write_json
from fewleaf.model.classifier import Classifier
from fewleaf.model.encoder import Encoder
from fewleaf.model.provenance import Provenance
from fewleaf.model.runtime import Runtime
from fewleaf.model.stored import migrated, read_tensors, stamp, write_tensors
from fewleaf.model.supervised import Labels, SupervisedClassifier

RUNS = Path("runs")
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"


class Data(TypedDict):
    name: str
    source: str | None
    reading: Reading
    drawn: bool
    fingerprint: str
    photos: int
    classes: list[str]
    left_out: list[dict[str, str]]
    val: NotRequired["Data"]  # the photos of validation episodes


class History(TypedDict, total=False):
    loss: list[float]
    seconds: float
    epochs: list[dict[str, float]]  # the validation loss and score of each
    best_epoch: int
    validation: list[dict[str, float]]  # an episode's number, and the validation accuracy after it
    best_episode: int


@dataclass(frozen=True, repr=False)
class Run:
    folder: Path
    command: str
    started: str
    seed: int
    recipe: dict[str, Any]
    model: dict[str, Any]
    device: dict[str, Any]
    versions: dict[str, str]
    data: Data
    provenance: Provenance
    finished: str | None = None
    history: History = field(default_factory=History)
    loss: str | None = None  # these three come from meta-training, and the rest from supervised training
    mode: str | None = None
    photos_used: int | None = None
    splits: dict[str, int] | None = None
    validation: dict[str, float] | None = None
    pruning: dict[str, dict[str, float]] | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @classmethod
    def open(cls, folder: StrPath) -> Self:
        path = Path(folder) / RECORD
        try:
            return cls.from_record(path, json.loads(path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            raise FewleafError(f"{folder} is not a run: it has no {RECORD}.") from None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise FewleafError(f"{path} is damaged. Copy the run again.") from None

    @classmethod
    def from_record(cls, path: Path, stored: dict[str, Any]) -> Self:
        try:
            record = migrated(path, "run", stored, stored)
            known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
            return cls(path.parent, provenance=Provenance.from_json(record), **known)
        except (AttributeError, KeyError, TypeError):
            raise FewleafError(f"{path} is damaged. Copy the run again.") from None

    @property
    def record(self) -> dict[str, Any]:
        """What run.json holds."""
        own = {key: value for key, value in vars(self).items() if key not in ("folder", "provenance")}
        given = {key: value for key, value in own.items() if value is not None or key == "finished"}
        return stamp("run") | given | self.provenance.to_json()

    def load_model(self, runtime: Runtime | None = None) -> Classifier:
        if not self.finished:
            raise FewleafError(f"{self.folder} is not finished. Go on with {option('resume', str(self.folder))}.")
        return restore(self.model, read_tensors(self.folder / WEIGHTS, "weights")[0], self.provenance, runtime)

    def save(self, classifier: Classifier | None = None) -> None:
        if classifier:
            write_tensors(self.folder / WEIGHTS, "weights", classifier.delta_state_dict(), classifier.describe())
        write_json(self.folder / RECORD, self.record)

    def remember(self) -> None:
        """Lets `newest_run` find a run that lies outside ./runs."""
        with suppress(OSError):
            _started_here().parent.mkdir(parents=True, exist_ok=True)
            with _started_here().open("ab") as file:
                file.write(bytes(self.folder.resolve()) + b"\n")


def restore(
    description: Mapping[str, Any], delta: Mapping[str, Tensor], provenance: Provenance, runtime: Runtime | None
) -> Classifier:
    """The classifier whose `describe` and `delta_state_dict` gave these."""
    own = {name: tensor for name, tensor in delta.items() if not name.startswith("head.")}
    encoder, head = Encoder(EncoderSpec.from_json(description["encoder"]), runtime, own), description["head"]
    if labels := description.get("labels"):
        classifier: Classifier = SupervisedClassifier(encoder, head, Labels(**labels), provenance)
    else:
        classifier = Classifier(encoder, head, provenance)
    if odd := classifier.delta_state_dict().keys() ^ delta.keys():
        raise FewleafError(f"The stored weights and the model differ in {some(sorted(odd))}.")
    classifier.load_delta(delta)
    return classifier


def newest_run(command: str, *, finished: bool) -> Run | None:
    """Among the runs that were started from the current folder."""
    folders = [record.parent for record in RUNS.glob(f"*/{RECORD}")]
    with suppress(OSError):
        folders += map(Path, _started_here().read_text("utf-8", "surrogateescape").splitlines())
    runs = []
    for folder in folders:
        with suppress(FewleafError, OSError):
            run = Run.open(folder)
            if run.command == command and bool(run.finished) == finished and not run.data["drawn"]:
                runs.append(run)
    return max(runs, key=lambda run: run.finished or run.started, default=None)


def _started_here() -> Path:
    return cache_folder() / "runs" / f"{key_of(str(Path.cwd())).hex()[:16]}.txt"
