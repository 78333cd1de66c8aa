"""Files that a released version wrote. Never make these again: add new ones beside them when a format changes."""

import json
from pathlib import Path

import pytest

from fewleaf import open_predictor
from fewleaf.model.choice import choose_model

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_and_answers_as_it_did(name, fp32):
    (diagnosis,) = open_predictor(HERE / name).diagnose([HERE / "drawn-leaf.png"])
    assert diagnosis.label == EXPECTED[name]["label"]
    assert diagnosis.probabilities == pytest.approx(EXPECTED[name]["probabilities"], abs=2e-3)


def test_a_meta_training_run_opens():
    assert choose_model(HERE / "meta-run-1").model.head_name == "relation"
