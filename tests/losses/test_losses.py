from math import acos, cos, exp, log

import pytest
import torch

from fewleaf.losses import LOSSES

TARGETS = torch.tensor([[1.0, 0.0]])


def sigmoid(x):
    return 1 / (1 + exp(-x))


def value(loss, *logits):
    return loss(torch.tensor([logits]), TARGETS).item()


def test_plain_losses():
    p, q = sigmoid(0.5), sigmoid(-1)
    assert value(LOSSES["mse"](), 0.5, -1) == pytest.approx(((1 - p) ** 2 + q**2) / 2)
    assert value(LOSSES["bce"](), 0.5, -1) == pytest.approx(-(log(p) + log(1 - q)) / 2)
    assert value(LOSSES["cross-entropy"](), 0.5, -1) == pytest.approx(-log(sigmoid(1.5)))


@pytest.mark.parametrize(("positive", "negative"), [(1, 4), (4, 1)])
def test_asymmetric(positive, negative):
    p, q = sigmoid(0.5), sigmoid(1) - 0.05
    expected = -((1 - p) ** positive * log(p) + q**negative * log(1 - q)) / 2
    assert value(LOSSES["asymmetric"](positive, negative), 0.5, 1) == pytest.approx(expected, rel=1e-5)


def test_arcface():
    expected = -(log(sigmoid(32 * cos(acos(0.2) + 0.3))) + log(1 - sigmoid(32 * 0.1))) / 2
    assert value(LOSSES["arcface"](), 32 * 0.2, 32 * 0.1) == pytest.approx(expected, rel=1e-5)


def test_f_softmax():
    loss = LOSSES["f-softmax"]()
    loss.weigh(torch.tensor([10.0, 30.0]))
    true, other = exp(30 * cos(acos(0.5) + 0.2)), exp(30 * cos(acos(0.45) - 0.2))
    p, weight = true / (true + other), log(4) / ((log(4) + log(4 / 3)) / 2)
    assert value(loss, 30 * 0.5, 30 * 0.45) == pytest.approx(-weight * (1 - p) ** 2 * log(p), rel=1e-4)


@pytest.mark.parametrize("name", ["arcface", "f-softmax"])
def test_margins_stay_finite_in_bf16(name):
    loss = LOSSES[name]()
    logits = (loss.scale * torch.tensor([[1, -1], [-1, 1], [1.01, 0.999]])).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        result = loss(logits, TARGETS.expand(3, -1))
    result.backward()
    assert result.isfinite()
    assert logits.grad.isfinite().all()
