import sqlite3

import pytest
import torch

from fewleaf.backbones import EncoderSpec
from fewleaf.model import int8
from fewleaf.model.encoder import Encoder
from fewleaf.model.runtime import CPU, Runtime, choose_runtime
from tests.support import TINY_CNN, TINY_VIT


@pytest.fixture
def embed(target, empty_cache, monkeypatch):
    """With the tiny ViT let into int8."""
    monkeypatch.setattr(int8, "LEAST_WEIGHTS", 0)

    def run(runtime=None, name=TINY_VIT):
        encoder = Encoder(EncoderSpec(name, size=64), runtime or choose_runtime("cpu"))
        return torch.stack(list(encoder.stream(sorted(target.glob("*/000.jpg")), cached=False))), encoder.precision

    return run


def test_the_graph_is_built_once_and_a_damaged_or_unwritable_cache_changes_nothing(embed, empty_cache, monkeypatch):
    (first, precision), exact = embed(), embed(Runtime(CPU, "fp32"))[0]
    assert precision == "int8"
    assert 0.995 < torch.cosine_similarity(first, exact).min() < 1
    with monkeypatch.context() as patch:
        patch.setattr(int8, "build_graph", None)
        assert torch.equal(embed()[0], first)
    with sqlite3.connect(empty_cache / "graphs-1.sqlite") as database:
        database.execute("UPDATE entries SET value = substr(value, 1, 5000)")
    assert torch.equal(embed()[0], first)
    monkeypatch.setenv("FEWLEAF_CACHE", str(empty_cache / "graphs-1.sqlite" / "not a folder"))
    assert torch.equal(embed()[0], first)


def test_a_backbone_that_strays_stays_out_of_int8(embed, monkeypatch):
    monkeypatch.setattr(int8, "LEAST_COSINE", 1.1)
    found, precision = embed(Runtime(CPU, "fp32", int8=True))
    assert precision == "fp32"
    assert torch.equal(found, embed(Runtime(CPU, "fp32"))[0])


def test_convolutions_and_a_chosen_precision_stay_out_of_int8(embed, monkeypatch):
    assert embed(name=TINY_CNN)[1] != "int8"
    assert not choose_runtime("cpu", exact=True).int8
    monkeypatch.setenv("FEWLEAF_PRECISION", "fp32")
    assert embed()[1] == "fp32"
