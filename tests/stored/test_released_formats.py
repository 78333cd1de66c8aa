"""Files and figures from a released version. Never make these again: add new ones beside them when a format changes."""

import json
import shutil
from pathlib import Path

import pytest

from fewleaf import LeafEmbedder, meta_train, open_predictor, validate
from fewleaf.model.classifier import Classifier
from fewleaf.model.encoder import Encoder
from fewleaf.model.opening import open_model
from fewleaf.model.run import Run

HERE = Path(__file__).parent
EXPECTED, PINNED = (json.loads((HERE / name).read_text()) for name in ("expected.json", "pinned.json"))
pytestmark = pytest.mark.usefixtures("fp32")


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_and_answers_as_it_did(name):
    (diagnosis,) = open_predictor(HERE / name).diagnose([HERE / "drawn-leaf.png"])
    assert diagnosis.label == EXPECTED[name]["label"]
    assert diagnosis.probabilities == pytest.approx(EXPECTED[name]["probabilities"], abs=2e-3)


def test_a_classifier_is_whole_when_it_is_saved_again():
    old = open_predictor(HERE / "builtin-1.fewleaf")
    old.save("new.fewleaf")
    new = open_predictor("new.fewleaf")
    assert (new.examples, new.calibration, new.provenance) == (old.examples, old.calibration, old.provenance)
    assert list(new.diagnose([HERE / "drawn-leaf.png"])) == list(old.diagnose([HERE / "drawn-leaf.png"]))
    assert validate(new, HERE / "leaves").summary["seen_in_training"] == len(new.examples) == 6


def test_a_meta_training_run_opens():
    run, stored = Run.open(HERE / "meta-run-1"), json.loads((HERE / "meta-run-1/run.json").read_text())
    assert open_model(run).head_name == "relation"
    assert all(run.record[key] == stored[key] for key in ("seen", "history", "mode", "photos_used", "seed"))


def test_an_unfinished_run_resumes():
    shutil.copytree(HERE / "unfinished-run-1", "run")
    assert meta_train(HERE / "leaves", resume="run").history["loss"] == pytest.approx(PINNED["resumed"], abs=1e-3)


def test_a_classifier_keeps_the_builtin_that_it_was_made_with():
    embedding = LeafEmbedder(HERE / "builtin-1.fewleaf").fit().transform([HERE / "drawn-leaf.png"])[0, ::113]
    assert embedding == pytest.approx(PINNED["builtin"], abs=2e-4)


def test_the_papers_recipe_trains_as_it_did():
    shape = {"size": 64, "ways": 2, "shots": 2, "queries": 2, "episodes": 4}
    run = meta_train(HERE / "leaves", backbone="vit_tiny_patch16_224.augreg_in21k_ft_in1k", exact=True, **shape)
    trained = run.load_model()
    start = Classifier(Encoder(trained.encoder.spec), "relation").delta_state_dict()
    moved = {k: (v - start[k]).norm().item() for k, v in trained.delta_state_dict().items() if v.ndim > 1}
    assert run.history["loss"] == pytest.approx(PINNED["exact"]["loss"], abs=1e-4)
    assert moved == pytest.approx(PINNED["exact"]["moved"], rel=0.01)
