"""LeIAP (Xie et al., 2025): remove the attention heads whose output matters least."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fewleaf.backbones.conv_transformer import HEAD_DIM, ConvAttention
from fewleaf.errors import FewleafError, option
from fewleaf.model.encoder import Encoder


def attention_layers(encoder: Encoder) -> list[ConvAttention]:
    layers = [layer for layer in encoder.modules() if isinstance(layer, ConvAttention)]
    if not layers:
        raise FewleafError(f"Only cvit and clt can be pruned, not {encoder.spec.name}. Use {option('keep_heads', 1)}.")
    return layers


def prune_heads(encoder: Encoder, keep: float, run_photos: Callable[[], object]) -> None:
    """A head's importance is the sum of its output's absolute values over the photos that `run_photos` runs."""
    layers = attention_layers(encoder)
    sums: dict[object, list[Any]] = {layer.out: [0, 0, 0, 0] for layer in layers}

    def watch(projection: object, inputs: tuple[Tensor]) -> None:
        outputs = inputs[0].float().flatten(0, 1)
        with torch.autocast(outputs.device.type, enabled=False):
            parts = len(outputs), outputs.abs().sum(0), outputs.sum(0), outputs.T @ outputs
        sums[projection] = [total + part for total, part in zip(sums[projection], parts, strict=True)]

    hooks = [layer.out.register_forward_pre_hook(watch) for layer in layers]
    run_photos()
    for hook, layer in zip(hooks, layers, strict=True):
        hook.remove()
        tokens, sizes, total, products = sums[layer.out]
        importance, mean = sizes.view(-1, HEAD_DIM).sum(1), total / tokens
        count = math.ceil(round(keep * len(importance), 2))
        layer.keep_heads(importance.topk(count).indices, mean, products / tokens - mean.outer(mean))


def measure(model: nn.Module, validation_f1: Callable[[], float]) -> dict[str, float]:
    validation_f1()  # the first pass at a new shape is slow
    began = time.perf_counter()
    f1 = validation_f1()
    weights = sum(weight.numel() for weight in model.parameters())
    return {"parameters": weights, "validation_seconds": time.perf_counter() - began, "validation_macro_f1": f1}
