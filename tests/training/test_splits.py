"""What meta-training learns from, validates on and leaves for `eval`."""

import shutil
from pathlib import Path

import pytest
import torch

from fewleaf import FewleafError, evaluate, load_collection, meta_train
from fewleaf.data.drawn import MARKER, draw_collection
from fewleaf.heads import HEADS
from fewleaf.model.opening import open_model
from fewleaf.training import trainer
from tests.support import QUICK, TINY_VIT, assert_same_weights

TWO = QUICK | {"ways": 2}
FEW = {"shots": 1, "queries": 2, "episodes": 4}


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    root = tmp_path_factory.mktemp("split")
    for seed, (name, crop) in enumerate({"train": "oval", "val": "lance", "test": "lobed"}.items()):
        (draw_collection(root / name, [crop], ["healthy", "rust"], 6, seed) / MARKER).unlink()
        for folder in list((root / name).iterdir()):
            folder.rename(folder.with_name(f"{crop} {folder.name}"))
    return root


@pytest.mark.parametrize("form", ["folders", "tables"])
def test_it_learns_from_train_and_eval_scores_test(split, form, cli):
    data = shutil.copytree(split, Path("set"))
    for name in ("train", "val", "test") if form == "tables" else ():
        photos = {f"{name}{at}.jpg": path for at, path in enumerate(sorted(data.glob(f"{name}/*/*")))}
        rows = [f"{path.rename(data / new).name},{path.parent.name}\n" for new, path in photos.items()]
        (data / f"{name}.csv").write_text("".join(["image,label\n", *rows]))
        shutil.rmtree(data / name)
    run = meta_train(data, val="none", **TWO | {"episodes": 2})
    assert run.provenance.classes == {"oval healthy", "oval rust"}
    assert evaluate(run, data, **FEW).sets["set"].classes == ("lobed healthy", "lobed rust")
    assert evaluate(run, data, split="val", **FEW).sets["set"].classes == ("lance healthy", "lance rust")


def test_eval_says_when_the_classes_were_trained_on(meta_run, target, cli):
    printed = cli("eval", "--model", meta_run.folder, "--data", target, "--shots", 1, "--queries", 2).out
    assert "was trained on classes that have these names in target: blight, healthy, rust" in printed


def test_validation_keeps_the_best_weights_and_resumes_exactly(split, monkeypatch, cli):
    def stop(step, figures):
        if step == 14:
            raise KeyboardInterrupt

    options = TWO | {"episodes": 20, "head_lr": 0.02, "init_head": False}
    whole = meta_train(split, **options)
    curve, best = whole.history["validation"], whole.history["best_episode"]
    assert [each["episode"] for each in curve] == list(range(2, 21, 2))
    assert best == max(curve, key=lambda each: each["accuracy"])["episode"] < 20
    assert_same_weights(whole, meta_train(split, val="none", **options | {"episodes": best}))

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        meta_train(split, out="broken", callback=stop, **options)
    assert_same_weights(resumed := meta_train(resume="broken"), whole)
    assert resumed.history["validation"] == curve
    cli("eval", "--model", "broken", "--data", split, "--shots", 1, "--queries", 2, "--episodes", 4, "--report", "page")
    assert Path("page/validation.pdf").exists()
    with pytest.raises(FewleafError, match="learned from every photo"):
        evaluate(whole, split, split="val", **FEW)


def test_validation_photos_can_lie_elsewhere(split):
    assert len(meta_train(split / "train", val=split / "val", **TWO).history["validation"]) == 6


def test_classes_are_picked_by_name_or_pattern(source):
    run = meta_train(source, classes=("!r*", "!BLIGHT"), **TWO)
    assert run.provenance.classes == {"healthy", "mildew"}
    assert evaluate(run, source, classes=["r?st", "blight"], **FEW).sets["source"].classes == ("blight", "rust")
    with pytest.raises(FewleafError, match="No class of source matches 'rost'"):
        evaluate(run, source, classes="rost", **FEW)


def test_eval_takes_no_run_that_another_folder_started(source, target, tmp_path_factory, monkeypatch):
    meta_train(source, out=tmp_path_factory.mktemp("elsewhere"), **QUICK)
    assert evaluate(data=target, **FEW).about["recipe"] == "vitrelnet"
    monkeypatch.chdir(tmp_path_factory.mktemp("project"))
    with pytest.raises(FewleafError, match="No run was finished here"):
        evaluate(data=target, **FEW)


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Few classes, which a tiny network can learn in a few steps: photos to learn from, and others to score."""
    folders = [tmp_path_factory.mktemp("colours") for _ in range(2)]
    return [
        load_collection(draw_collection(each, ["oval"], ["healthy", "mildew"], 24, 7 + n))
        for n, each in enumerate(folders)
    ]


@pytest.mark.parametrize("head", list(HEADS))
def test_every_head_moves_the_weights_and_raises_accuracy(head, colours, fp32):
    def trained(rate):
        options = {"head": head, "blocks": 4, "size": 32, "shots": 4, "queries": 6, "episodes": 60 if rate else 1}
        run = meta_train(colours[0], backbone_lr=rate, head_lr=rate, **TWO | options)
        accuracy = evaluate(run, colours[1], shots=4, queries=6, episodes=40).results[0].accuracy
        return accuracy, {name: each for name, each in run.load_model().named_parameters() if each.requires_grad}

    (before, start), (after, end) = trained(0), trained(1e-3)
    assert sum(not torch.equal(start[name], end[name]) for name in start) > 0.9 * len(start)
    assert after > before + 0.05


def test_each_head_brings_its_loss_and_the_option_overrides_it(source, meta_run):
    own, other = (meta_train(source, "protonet", **QUICK, **each) for each in ({}, {"loss": "mse"}))
    assert (meta_run.loss, own.loss, other.loss) == ("mse", "cross-entropy", "mse")
    assert own.history["loss"] != other.history["loss"]


def test_batch_norm_trains_where_nothing_is_pretrained(source):
    run = meta_train(source, **QUICK | {"backbone": "cvit", "size": 32, "episodes": 2})
    means = [each for name, each in open_model(run).named_buffers() if name.endswith("running_mean")]
    assert means
    assert all(each.any() for each in means)
    assert open_model(TINY_VIT).encoder.train().training is False
