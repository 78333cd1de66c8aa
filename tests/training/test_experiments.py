import json
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fewleaf import FewleafError, meta_train
from fewleaf.heads import HEADS
from fewleaf.model.run import Run
from tests.support import QUICK, assert_same_weights, flags

OWN_HEAD = """
from fewleaf.heads import HEADS
from fewleaf.heads.cosine import CosineHead
HEADS.register("mine", CosineHead)
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "\ufeff" + "".join(f"{key} = {json.dumps(value)}\r\n" for key, value in QUICK.items())),
        ("a.yml", "head-lr: 1e-4\n" + "".join(f"{key}: {value}\n" for key, value in QUICK.items())),
        ("a.json", json.dumps(QUICK)),
    ],
)
def test_a_config_file_is_the_same_as_options(name, text, source, meta_run):
    Path(name).write_text(text, "utf-8")
    assert_same_weights(meta_train(source, config=name), meta_run)


def test_a_runs_record_repeats_it_and_options_win(meta_run, cli):
    cli("meta-train", "--config", meta_run.folder / "run.json", "--out", "again")
    assert_same_weights(Run.open("again"), meta_run)
    other = meta_train(config=meta_run.folder, seed=3, episodes=2)
    assert (other.seed, other.recipe) == (3, meta_run.recipe | {"episodes": 2})


@pytest.mark.parametrize(
    ("text", "message"),
    [("epsiodes: 3", "Did you mean 'episodes'"), ("ways: two", "ways must be of type int"), ("- 3", "by name")],
)
def test_a_wrong_config_is_named(text, message, source):
    Path("a.yaml").write_text(text)
    with pytest.raises(FewleafError, match=message):
        meta_train(source, config="a.yaml")


def test_the_log_and_the_callback_get_every_step(source):
    heard = []
    run = meta_train(
        source, log="events", callback=lambda step, figures: heard.append((step, figures["loss"])), **QUICK
    )
    assert heard == list(enumerate(run.history["loss"], 1))
    assert [(each.step, each.value) for each in EventAccumulator("events").Reload().Scalars("loss")] == heard


def test_a_users_head_is_imported_only_when_they_name_it(source, target, cli, monkeypatch):
    parts = dict(HEADS._parts)
    Path("mine.py").write_text(OWN_HEAD)
    monkeypatch.setattr(HEADS, "_parts", dict(parts))
    cli("meta-train", "--data", source, "--import", "mine.py", "--head", "mine", "--out", "run", *flags(QUICK))
    monkeypatch.setattr(HEADS, "_parts", dict(parts))
    scoring = ("eval", "--model", "run", "--data", target, "--shots", 1, "--queries", 2)
    assert "no head named 'mine'" in cli(*scoring, status=1).err
    assert "mine" in cli(*scoring, "--import", "mine").out


def test_exact_is_the_papers_recipe(source):
    run = meta_train(source, exact=True, **QUICK | {"episodes": 1})
    paper = {"blocks": 3, "depth": 1, "init_head": False, "few_crops": False, "backbone_lr": 1e-5, "head_lr": 1e-4}
    assert run.recipe.items() >= paper.items()
    assert (run.mode, run.device["int8"], run.recipe["augmentation"]["rotation"]) == ("exact", False, 20)
    assert run.model["encoder"]["mean"] == (0.485, 0.456, 0.406)
