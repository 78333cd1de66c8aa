"""What `--model` and `--backbone` name: a run, a shipped model, a classifier's file or a backbone."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from fewleaf.backbones import BackboneSpec
from fewleaf.errors import FewleafError
from fewleaf.files import StrPath
from fewleaf.model.labels import Labels
from fewleaf.model.model import Model
from fewleaf.model.run import RECORD, Run, newest_run
from fewleaf.model.stored import read_tensors, under_prefix

ModelLike = StrPath | Run
BUILTIN = {name: Path(__file__).parents[1] / "builtin" / name for name in ("builtin", "builtin-small")}


class Chosen(NamedTuple):
    name: str
    model: Model
    run: Run | None


def find_run(model: ModelLike) -> Run | None:
    if isinstance(model, Run):
        return model
    if str(model) in BUILTIN:
        return Run.open(BUILTIN[str(model)])
    folder = Path(model)
    # A folder that only shares a backbone's name is not meant.
    return Run.open(folder) if (folder / RECORD).exists() or len(folder.parts) > 1 else None


def choose_model(model: ModelLike | None) -> Chosen:
    """A model with a few-shot head. None takes the newest finished meta-train run."""
    model = model or newest_run("meta-train", finished=True)
    if model is None:
        raise FewleafError("There is no finished run. Run `fewleaf meta-train` first, or use `--model builtin`.")
    if not isinstance(model, Run) and Path(model).is_file():
        return Chosen(str(model), classifier_model(*read_tensors(model, "classifier")), None)
    run = find_run(model)
    loaded = run.load_model() if run else Model(BackboneSpec(str(model)), "ridge")
    if not (run or loaded.pretrained):
        raise FewleafError(f"{model} has no pretrained weights. Train it first, and give the run as --model.")
    if loaded.labels.classes:
        loaded.set_head("ridge")
    return Chosen(str(model.folder if isinstance(model, Run) else model), loaded, run)


def classifier_model(tensors: dict[str, Tensor], description: dict[str, Any]) -> Model:
    """The model inside a classifier's file."""
    model = Model.restore(description["model"], under_prefix("model/", tensors))
    model.seen = set(description["seen"])
    return model


def starting_model(spec: BackboneSpec, head: str, seed: int, labels: Labels | None = None) -> Model:
    """A model to train. If `spec` names a run, the backbone starts as that run left it."""
    run = find_run(spec.name)
    if run is None:
        return Model(spec, head, labels=labels, seed=seed)
    earlier = run.load_model()
    if spec.size not in (None, earlier.preprocessing.size):
        raise FewleafError(f"{spec.name} was trained at {earlier.preprocessing.size}². Give that as --size.")
    model = Model(
        replace(earlier.spec, blocks=spec.blocks),
        head,
        labels=labels,
        seed=seed,
        preprocessing=earlier.preprocessing,
        pretrained=earlier.pretrained,
    )
    model.inherit({name: tensor for name, tensor in earlier.changes().items() if name.startswith("backbone.")})
    model.seen = earlier.seen
    return model
