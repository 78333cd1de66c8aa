import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from fewleaf import FewleafError, cross_validate, evaluate, meta_train, train, validate
from fewleaf.training import supervised, trainer
from fewleaf.training.recipes import RECIPES
from tests.support import QUICK, TINY_CNN, TINY_VIT, assert_same_weights

SMALL = {"size": 64, "epochs": 1, "batch": 20}
STAND_INS = {"probe": TINY_VIT, "finetune": TINY_CNN, "qst": TINY_CNN, "qpst": TINY_CNN}


def kaggle_folder(source, multi_label):
    """FGVC8's layout, or Cassava 2020's."""
    root, classes = Path("kaggle"), sorted(path.name for path in source.iterdir())
    (root / "train_images").mkdir(parents=True)
    rows = ["image,labels" if multi_label else "image_id,label"]
    for at, path in enumerate(sorted(source.glob("*/*.jpg"))[::2]):
        shutil.copy(path, root / "train_images" / f"{at}.jpg")
        name = path.parent.name
        rows.append(f"{at}.jpg,{name + ' rust' * (at % 3 == 0) if multi_label else classes.index(name)}")
    (root / "train.csv").write_text("\n".join(rows))
    if not multi_label:
        (root / "label_num_to_disease_map.json").write_text(json.dumps(dict(enumerate(classes))))
    return root


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("recipe", list(RECIPES))
def test_every_recipe_trains_tests_and_predicts_on_kaggles_folders(recipe, multi_label, source, cli):
    data = kaggle_folder(source, multi_label)
    run = train(data, recipe, backbone=STAND_INS.get(recipe, RECIPES[recipe].backbone), **SMALL)
    cli("test", run.folder, "--data", data, "--json", "test.json")
    summary, splits = json.loads(Path("test.json").read_text()), run.record["splits"]
    assert (summary["photos"], summary["seen_in_training"]) == (splits["test"], splits["train"] + splits["val"])
    assert {"exact_match" if multi_label else "accuracy", "macro_f1", "macro_ap", "micro_ap"} <= summary.keys()
    cli("predict", run.folder, source / "rust" / "001.jpg", "--csv", "out.csv")
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert ("p_rust" in row) == multi_label
    if multi_label:
        labels = run.load_model().labels
        passed = [
            name for name, bar in zip(labels.classes, labels.thresholds, strict=True) if float(row[f"p_{name}"]) >= bar
        ]
        assert row["label"] == (";".join(passed) or "unknown")


def test_a_recipe_learns_and_keeps_its_best_epoch(source, target):
    run = train(source, "lenet", size=64, epochs=60, batch=10, lr=3e-3, augmentation=None)
    history = run.record["history"]
    assert history["best_epoch"] == 1 + np.argmin([epoch["loss"] for epoch in history["epochs"]])
    summary = validate(run, target).summary
    assert summary["accuracy"] > summary["commonest_answer"]["accuracy"] + 0.2


def test_gradient_accumulation_gives_the_same_weights(source, fp32):
    options = SMALL | {"backbone": TINY_VIT, "blocks": 2, "views": 2, "tokens": 6, "epochs": 2}
    assert_same_weights(*(train(source, "finetune", chunk=chunk, **options) for chunk in (20, 3)), 1e-4)


def test_resuming_keeps_the_best_epoch_and_batch_norm(source, monkeypatch):
    options, after = SMALL | {"backbone": TINY_CNN, "epochs": 3}, supervised.SupervisedTrainer.on_step_end
    unbroken = train(source, "finetune", **options)

    def interrupted(task, step):
        if step == 4:
            raise KeyboardInterrupt
        return after(task, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        patch.setattr(supervised.SupervisedTrainer, "on_step_end", interrupted)
        train(source, "finetune", out="run", **options)
    assert_same_weights(train(resume="run"), unbroken)


def test_pruning_removes_weights_and_the_run_transfers(source, target):
    run = train(source, "cvit", **SMALL)
    before, after = (run.record["pruning"][when]["parameters"] for when in ("before", "after"))
    assert sum(weight.numel() for weight in run.load_model().parameters()) == after < 0.92 * before
    assert run.record["model"]["encoder"]["options"] == {"heads": [1, 2, 4]}
    moved = train(target, "clt", backbone=str(run.folder), lr=0, **SMALL).load_model()
    assert moved.classes == ("blight", "healthy", "rust")
    assert torch.equal(moved.encoder.backbone.class_token, run.load_model().encoder.backbone.class_token)


def test_a_supervised_run_serves_few_shot_learning(source, target, cli):
    run = train(source, "finetune", backbone=TINY_VIT, **SMALL)
    assert evaluate(run, target, shots=1, queries=2, episodes=2).results[0].head == "ridge"
    cli("fit", "--data", target, "--model", run.folder, "--out", "c.fewleaf")
    later = meta_train(source, **QUICK | {"backbone": str(run.folder), "blocks": 1}).load_model()
    assert torch.equal(later.encoder.backbone.network.cls_token, run.load_model().encoder.backbone.network.cls_token)


def test_folds_test_every_photo_once(source):
    result = cross_validate(source, 3, backbone=TINY_VIT, **SMALL)
    assert sum(fold["photos"] for fold in result["folds"]) == 56
    assert result["mean"]["accuracy"] == pytest.approx(np.mean([fold["accuracy"] for fold in result["folds"]]))


def test_a_softmax_loss_is_refused_for_multi_label_data(source):
    with pytest.raises(FewleafError, match="loss='bce'"):
        train(kaggle_folder(source, True), "lenet", loss="f-softmax")


def test_schedules():
    optimizer = torch.optim.SGD([torch.zeros(1)])
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=1000)
    for step in range(999):
        assert RECIPES["qst"].rate(step / 1000) == pytest.approx(cycle.get_last_lr()[0], abs=0.005)
        optimizer.step()
        cycle.step()
    rates = [5e-4 * RECIPES["small-vit"].rate(epoch / 60) for epoch in (0, 5, 32.5, 60)]
    assert rates == pytest.approx([1e-5, 5e-4, 2.5e-4, 0])
