"""What holds for every encoder, head and use."""

import logging
import os
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import fewleaf
from fewleaf import FewleafError, FewShotClassifier, LeafEmbedder, evaluate, meta_train, open_predictor, train, validate
from fewleaf.backbones import BACKBONES, Backbone, EncoderSpec
from fewleaf.data.reading import Reading
from fewleaf.heads import HEADS, SUPERVISED_HEADS
from fewleaf.model import pretrained
from fewleaf.model.encoder import Encoder
from fewleaf.model.runtime import is_out_of_memory
from fewleaf.training.meta_recipes import MetaOptions, MetaRecipe
from fewleaf.training.recipes import Options, Recipe
from tests.support import QUICK, TINY_CNN, TINY_VIT

LARGER = ("lesion-vit", "lesion-vit-pair", "lesion-vit-large")
# Each kind of code once: the larger ViTs and CLT's ablations only differ in their numbers.
ENCODERS = [TINY_VIT, TINY_CNN, *(name for name in BACKBONES if name not in LARGER and "clt-" not in name)]
FEW = {"shots": 1, "queries": 2, "episodes": 2}


def use_in_every_way(run, target):
    paths = sorted(target.glob("*/00[01].jpg"))
    labels, dim = [path.parent.name for path in paths], run.load_model().encoder.dim
    assert LeafEmbedder(run).fit().transform(paths).shape == (6, dim)
    assert evaluate(run, target, **FEW).results[0].ways == 3
    taught = FewShotClassifier(run).fit(paths, labels)
    taught.save("c.fewleaf")
    assert list(open_predictor("c.fewleaf").diagnose(paths)) == taught.diagnose(paths)
    Path("c.fewleaf").unlink()


@pytest.mark.parametrize("backbone", ENCODERS)
def test_every_encoder_with_every_supervised_head_serves_every_use(backbone, source, target):
    leaves = fewleaf.load_collection(source).subset(range(0, 56, 4))
    for head in SUPERVISED_HEADS:
        run = train(leaves, "lenet", backbone=backbone, head=head, size=32, epochs=1, blocks=0)
        assert validate(run, target).probabilities.shape == (24, 4)
        if head in ("linear", "query2label"):  # one that reads the embedding, and one that reads maps
            use_in_every_way(run, target)


@pytest.mark.parametrize(
    ("backbone", "head"),
    [(name, "relation") for name in ENCODERS]
    + [(TINY_VIT, name) for name in HEADS if name != "relation" and not HEADS[name](8).is_transductive],
)
def test_every_encoder_and_every_method_meta_trains_and_serves_every_use(backbone, head, source, target):
    options = QUICK | {"backbone": backbone, "head": head, "size": 32, "blocks": 1, "episodes": 2}
    use_in_every_way(meta_train(source, **options), target)


def test_resized_and_turned_copies_of_training_photos_are_not_scored(source, target):
    leaves = fewleaf.load_collection(source)
    shutil.copytree(target, "mixed")
    for at, photo in enumerate(leaves.photos[:14] + leaves.photos[-14:]):
        Image.open(photo.path).resize((170, 170)).rotate(90 * at).save(f"mixed/{photo.labels[0]}/copy{at}.jpg")
    supervised, episodic = train(source, "lenet", size=32, epochs=1), meta_train(source, **QUICK | {"episodes": 60})
    learned = sum(p.digest in supervised.provenance.digests for p in leaves.photos[:14] + leaves.photos[-14:])
    assert validate(supervised, "mixed").summary["seen_in_training"] == learned > 20
    assert evaluate(episodic, "mixed", **FEW).about["sets"]["mixed"]["seen_in_training"] == 28


def test_a_named_group_is_one_plant_in_every_call(target, cli):
    shutil.copytree(target, "leaves")
    for table, numbers, plant in (("a", "01", "P"), ("b", "23", "p"), ("c", "45", "p"), ("c", "67", "q")):
        rows = [f"leaves/{name}/00{n}.jpg,{name},{plant} {name}\n" for name in ("rust", "blight") for n in numbers]
        with open(f"{table}.csv", "a") as file:
            file.writelines(["image,label,group\n"] * (file.tell() == 0) + rows)
    cli("fit", "--data", "a.csv", "--out", "c.fewleaf", "--model", TINY_VIT)
    cli("fit", "--data", "b.csv", "--add", "c.fewleaf")
    taught = FewShotClassifier.load("c.fewleaf")
    assert {example.group for example in taught.classifier_.examples} == {"p rust", "p blight"}
    assert [row["leave_one_out_accuracy"] for row in taught.trust().classes] == [None, None]
    assert validate("c.fewleaf", "c.csv").summary["seen_in_training"] == 4


class Histogram(Backbone):
    """Loads weights of its own, as an encoder from another library does."""

    dim = 500

    def __init__(self, gain=1.0):
        super().__init__()
        self.layer = nn.Linear(3 * 16 * 16, self.dim, bias=False)
        self.layer.weight.data = gain * torch.randn(self.dim, 768, generator=torch.Generator().manual_seed(1))

    def trained(self, images):
        return self.layer(nn.functional.adaptive_avg_pool2d(images, 16).flatten(1))


@pytest.fixture
def own_backbone(monkeypatch, target):
    monkeypatch.setitem(BACKBONES._parts, "own", lambda spec, pretrained: Histogram())
    paths = sorted(target.glob("*/00[01].jpg"))
    FewShotClassifier("own").fit(paths, [path.parent.name for path in paths]).save("own.fewleaf")
    return paths


def test_a_backbone_that_loads_its_own_weights_is_not_stored(own_backbone, monkeypatch):
    assert Path("own.fewleaf").stat().st_size < 100_000  # its weights are 1.5 MB
    assert FewShotClassifier.load("own.fewleaf").score(own_backbone, [each.parent.name for each in own_backbone]) == 1
    monkeypatch.setitem(BACKBONES._parts, "own", lambda spec, pretrained: Histogram(2.0))
    with pytest.raises(FewleafError, match="loads other weights"):
        FewShotClassifier.load("own.fewleaf")


def test_a_new_version_shares_no_features_with_the_old(own_backbone, monkeypatch):
    key = Encoder(EncoderSpec("own")).key("pooled")
    monkeypatch.setattr(Histogram, "version", 2)
    assert Encoder(EncoderSpec("own")).key("pooled") != key
    with pytest.raises(FewleafError, match="needs version 1 of own"):
        FewShotClassifier.load("own.fewleaf")


def test_a_backbones_constants_are_in_its_spec():
    changed = Encoder(EncoderSpec("lesion-vit-small")).spec.options["readouts"][0] | {"focus": 1.0}
    usual, other = (Encoder(EncoderSpec("lesion-vit-small", options=each)) for each in ({}, {"readouts": [changed]}))
    assert usual.spec.options["readouts"][0]["focus"] == 2
    assert usual.key("pooled") != other.key("pooled")


def test_a_hub_name_is_a_backbone(target):
    name = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    paths = sorted(target.glob("*/000.jpg"))
    FewShotClassifier(f"hf-hub:{name}").fit(paths, [0, 1, 2]).save("c.fewleaf")
    embeddings = [LeafEmbedder(each).fit().transform(paths) for each in ("c.fewleaf", name.removeprefix("timm/"))]
    assert np.array_equal(*embeddings)
    assert Path("c.fewleaf").stat().st_size < 100_000


@pytest.mark.parametrize("served", [["pinned", "main"], ["main"]])
def test_weights_come_from_their_pinned_revision_where_it_is_served(served, monkeypatch):
    weights = Path(os.environ["FEWLEAF_WEIGHTS"])
    files = {"pinned": TINY_VIT, "main": TINY_CNN if "pinned" in served else TINY_VIT}  # main has been replaced
    monkeypatch.setitem(pretrained.REVISIONS, TINY_VIT, "pinned")
    spec = Encoder(EncoderSpec(TINY_VIT)).spec

    def download(repository, name, revision):
        return str(weights / f"{files[served[served.index(revision)]]}.safetensors")

    monkeypatch.delenv("FEWLEAF_WEIGHTS")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    assert Encoder(spec).spec == spec
    assert spec.weights[0].revision == "pinned"


def test_the_library_starts_no_process_group_and_leaves_malloc_alone(source, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr("ctypes.CDLL", None)
    assert meta_train(source, **QUICK).device["processes"] == 1
    assert not torch.distributed.is_initialized()


def test_a_macs_out_of_memory_is_known():
    assert is_out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"))
    assert not is_out_of_memory(RuntimeError("shapes cannot be multiplied"))


def test_notes_are_logged_and_errors_name_the_python_argument(source, caplog, capsys):
    with caplog.at_level(logging.INFO, "fewleaf"), pytest.raises(FewleafError, match="Lower `ways`"):
        meta_train(source, **QUICK | {"ways": 9})
    assert "56 photos" in caplog.text
    assert capsys.readouterr() == ("", "")
    with pytest.raises(FewleafError, match="Did you mean 'episodes'"):
        meta_train(source, epsiodes=3)


def test_weight_decay_skips_norms_and_biases(source):
    options = {"backbone": TINY_VIT, "size": 32, "epochs": 1, "batch": 99, "schedule": "constant"}
    plain, decayed = (train(source, "finetune", weight_decay=x, **options).load_model() for x in (0, 100))
    for (name, first), second in zip(plain.named_parameters(), decayed.parameters(), strict=True):
        assert torch.equal(first, second) == (first.ndim == 1), name


@pytest.mark.parametrize(("recipe", "options"), [(MetaRecipe, MetaOptions), (Recipe, Options)])
def test_typed_options_are_the_recipes_fields(recipe, options):
    assert {each.name: each.type for each in fields(recipe)} | Reading.__annotations__ == options.__annotations__


def test_a_type_checker_catches_misspellings():
    lines = ["import fewleaf", "fewleaf.FewShotClassifier().fit([], []).score([], []), fewleaf.train(epochs=1)"]
    lines += ["fewleaf.evalute()", "fewleaf.FewShotClassifier().predcit([])", "fewleaf.meta_train(epsiodes=1)"]
    Path("user.py").write_text("\n".join(lines))
    # Only fewleaf is read: torch's types would take a minute.
    Path("mypy.ini").write_text("[mypy]\nno_site_packages = True\nfollow_imports = silent\n")
    environment = os.environ | {"MYPYPATH": str(Path(fewleaf.__file__).parents[1])}
    printed = subprocess.run([sys.executable, "-m", "mypy", "user.py"], env=environment, capture_output=True, text=True)
    assert [line.split(":")[1] for line in printed.stdout.splitlines() if ": error:" in line] == ["3", "4", "5"]
