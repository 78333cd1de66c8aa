import json
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from fewleaf import FewleafError, meta_train
from fewleaf.backbones.vit import VitBackbone
from fewleaf.data.transforms import blur
from fewleaf.model.run import CHECKPOINT, Run
from fewleaf.model.streaming import as_images
from fewleaf.training import trainer, views
from tests.support import QUICK, TINY_CNN, assert_same_weights, flags, kill_when

EAGER = Path(__file__).parents[1] / "eager_checkpoints.py"


def test_the_builtin_recipe_learns_to_ignore_bad_focus(source, target, fp32):
    shape = {"size": 64, "shots": 2, "queries": 2, "episodes": 6, "within_crop": False, "ways": 4}
    encoder = meta_train(source, "builtin", **shape).load_model().encoder
    images = as_images(torch.tensor(np.stack([encoder.read(path) for path in sorted(target.glob("*/00[01].jpg"))])))
    both = encoder.normalise(torch.cat([images, blur(images, torch.tensor([2.0]))]))
    with torch.no_grad():
        sharp, blurred = encoder(both).chunk(2)
        encoder.backbone.nuisances.zero_()
        plain_sharp, plain_blurred = encoder(both).chunk(2)
    # It is the shift that all blurred photos share that moves them into one class.
    assert (sharp - blurred).mean(0).norm() < 0.75 * (plain_sharp - plain_blurred).mean(0).norm()


def test_a_run_holds_its_record_and_only_what_changed(meta_run):
    record = json.loads((meta_run.folder / "run.json").read_text())
    assert (record["format_version"], record["mode"], len(record["history"]["loss"])) == (2, "fast", 6)
    assert record["photos_used"] == len(record["seen"]) <= record["data"]["photos"] == 56
    assert record["model"]["encoder"]["mean"] == [0.5, 0.5, 0.5]
    parts = {name.removeprefix("backbone.network.")[:8] for name in meta_run.load_model().delta_state_dict()}
    assert parts == {"blocks.3", "norm.wei", "norm.bia", "head.pai", "head.sco"}


def test_training_learns(source):
    options = QUICK | {"backbone": "vit_tiny_patch16_224", "size": 128, "episodes": 120, "head_lr": 1e-3, "tokens": 24}
    losses = meta_train(source, **options).record["history"]["loss"]
    assert np.mean(losses[-20:]) < 0.1  # answering 1/3 to everything scores 0.22


def test_the_seed_decides_and_global_state_is_left_alone(source, meta_run):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before = states()
    assert_same_weights(meta_train(source, **QUICK), meta_run)
    assert states() == before
    assert meta_train(source, seed=1, **QUICK).record["history"]["loss"] != meta_run.record["history"]["loss"]


@pytest.mark.parametrize("gigabytes", ["0", "0.0002"])
def test_eviction_changes_nothing(source, meta_run, empty_cache, monkeypatch, gigabytes):
    monkeypatch.setenv("FEWLEAF_CACHE_GB", gigabytes)
    monkeypatch.setattr(views, "VIEW_BYTES", 0)
    assert_same_weights(meta_train(source, **QUICK), meta_run)


def test_with_no_augmentation_and_every_token_fast_is_exact(source):
    options = QUICK | {"augmentation": None, "tokens": 0}
    assert_same_weights(*(meta_train(source, "paper", exact=each, **options) for each in (False, True)))


def test_running_out_of_memory_splits_the_episode(source, fp32, monkeypatch):
    whole, trained = meta_train(source, init_head=False, **QUICK), VitBackbone.trained
    losses = meta_train(source, **QUICK).history["loss"]

    def small_memory(self, hidden):
        if len(hidden) > 4:
            raise torch.OutOfMemoryError
        return trained(self, hidden)

    monkeypatch.setattr(VitBackbone, "trained", small_memory)
    assert_same_weights(meta_train(source, init_head=False, **QUICK), whole, 1e-5)
    # A distance can't see the last bias, so Adam moves that by rounding noise alone.
    assert meta_train(source, **QUICK).history["loss"] == pytest.approx(losses, abs=1e-5)


@pytest.mark.parametrize(("backbone", "blocks"), [(TINY_CNN, 2), (TINY_CNN, 0), (QUICK["backbone"], 0)])
def test_other_backbones_and_the_frozen_ablation(source, backbone, blocks):
    changes = meta_train(source, **QUICK | {"backbone": backbone, "blocks": blocks}).load_model().delta_state_dict()
    assert any(name.startswith("backbone") for name in changes) == bool(blocks)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_weights(source, cli, how):
    options = QUICK | {"episodes": 60}
    command = [EAGER, "meta-train", "--data", source, "--out", "run", *flags(options)]
    printed, _ = kill_when(command, Path("run", CHECKPOINT).exists, how)
    assert "Traceback" not in printed
    assert "not finished" in cli("eval", "--model", "run", "--data", source, status=1).err
    assert "another ways" in cli("meta-train", "--resume", "run", "--ways", 2, status=1).err
    assert "Resuming after" in cli("meta-train", "--resume", "run").err
    assert_same_weights(Run.open("run"), meta_train(source, **options))
    assert not Path("run", CHECKPOINT).exists()


def test_a_run_is_never_overwritten(source, meta_run):
    with pytest.raises(FewleafError, match="already exists"):
        meta_train(source, out=meta_run.folder, **QUICK)


def test_a_newer_or_damaged_run_is_refused(meta_run):
    folder = shutil.copytree(meta_run.folder, Path("copy"))
    weights = folder / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(FewleafError, match="damaged"):
        Run.open(folder).load_model()
    (folder / "run.json").write_text(json.dumps({"format": "fewleaf-run", "format_version": 99}))
    with pytest.raises(FewleafError, match="Upgrade fewleaf"):
        Run.open(folder)


def test_a_kill_while_filling_a_shared_cache_changes_nothing(source, meta_run, empty_cache):
    command = ["-m", "fewleaf", "meta-train", "--data", source, *flags(QUICK)]
    with subprocess.Popen([sys.executable, *command, "--out", "other"]) as other:
        kill_when([*command, "--out", "run"], Path("run", "run.json").exists)
    assert other.returncode == 0
    assert_same_weights(Run.open("other"), meta_run)
    assert_same_weights(meta_train(resume="run"), meta_run)


def test_a_full_disk_loses_nothing(source, meta_run, cli, monkeypatch):
    resource, save = pytest.importorskip("resource"), trainer.Trainer._save
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def save_then_fill_the_disk(*arguments):
        save(*arguments)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        patch.setattr(trainer.Trainer, "_save", save_then_fill_the_disk)
        try:
            cli("meta-train", "--data", source, "--out", "run", *flags(QUICK), status=1)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Resuming after episode 1" in cli("meta-train", "--resume", "run").err
    assert_same_weights(Run.open("run"), meta_run)
