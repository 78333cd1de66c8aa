import pytest

from fewleaf import evaluate, meta_train, train
from tests.support import QUICK, TINY_CNN, assert_same_weights, needs_cuda

pytestmark = needs_cuda


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_seed_repeats_on_a_gpu(source, monkeypatch, precision):
    monkeypatch.setenv("FEWLEAF_PRECISION", precision)
    assert_same_weights(*(meta_train(source, exact=True, device="cuda", **QUICK) for _ in range(2)))
    options = {"size": 64, "epochs": 2, "device": "cuda"}
    assert_same_weights(*(train(source, "clt", **options) for _ in range(2)))
    assert_same_weights(*(train(source, "qpst", backbone=TINY_CNN, **options) for _ in range(2)))


def test_a_gpu_agrees_with_the_cpu(meta_run, target, fp32):
    on_cpu, on_gpu = (evaluate(meta_run, target, shots=2, queries=3, device=name) for name in ("cpu", "cuda"))
    assert on_gpu.sets["target"][1].numpy() == pytest.approx(on_cpu.sets["target"][1].numpy(), abs=0.01)
