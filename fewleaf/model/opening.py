"""Opening what `model` and `backbone` name: a run, a shipped model, a classifier's file or a backbone."""

from dataclasses import replace
from pathlib import Path

from fewleaf.backbones import EncoderSpec
from fewleaf.errors import FewleafError, option
from fewleaf.files import StrPath
from fewleaf.model.classifier import Classifier
from fewleaf.model.encoder import Encoder
from fewleaf.model.provenance import Provenance
from fewleaf.model.run import RECORD, Run, restore
from fewleaf.model.runtime import Runtime, choose_runtime
from fewleaf.model.stored import read_tensors, under_prefix

ModelLike = StrPath | Run
BUILTIN = {name: Path(__file__).parents[1] / "builtin" / name for name in ("builtin", "builtin-small", "builtin-large")}


def find_run(model: ModelLike) -> Run | None:
    if isinstance(model, Run):
        return model
    if str(model).startswith("hf-hub:") or Path(model).is_file():
        return None
    folder = BUILTIN.get(str(model), Path(model))
    # A folder that only shares a backbone's name is not meant.
    return Run.open(folder) if (folder / RECORD).exists() or len(folder.parts) > 1 else None


def open_model(model: ModelLike, device: str | None = None) -> Classifier:
    """With a few-shot head: the model's own, or else `ridge`."""
    runtime = choose_runtime(device)
    if run := find_run(model):
        found = run.load_model(runtime)
        return Classifier(found.encoder, "ridge", found.provenance) if found.classes else found
    if Path(str(model)).is_file():
        tensors, stored = read_tensors(str(model), "classifier")
        return restore(stored["model"], under_prefix("model/", tensors), Provenance.from_json(stored), runtime)
    encoder = Encoder(EncoderSpec(str(model)), runtime)
    if not encoder.spec.weights:
        raise FewleafError(f"{model} has no pretrained weights. Train it first, and give the run as {option('model')}.")
    return Classifier(encoder, "ridge")


def starting_encoder(spec: EncoderSpec, runtime: Runtime, seed: int) -> tuple[Encoder, Provenance]:
    """An encoder to train, and what it has learned from. If `spec` names a run, it starts as that run left it."""
    run = find_run(spec.name)
    if run is None:
        return Encoder(spec, runtime, seed=seed), Provenance()
    earlier = run.load_model(runtime).encoder
    if spec.size not in (None, earlier.size):
        raise FewleafError(f"{spec.name} was trained at another size. Use {option('size', earlier.size)}.")
    spec = replace(earlier.spec, blocks=spec.blocks, crop=spec.crop)
    return Encoder(spec, runtime, earlier.delta_state_dict(), seed), run.provenance
