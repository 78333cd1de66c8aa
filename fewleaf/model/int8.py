"""A network's linear layers in 8 bits, as an ONNX graph that is built once from the torch model."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.data.drawn import CROPS, SYMPTOMS, draw_leaf
from fewleaf.data.framing import read_square
from fewleaf.model.streaming import as_images
from fewleaf.parallel import thread_map
from fewleaf.progress import note

VERSION = 1  # part of every cache key: raise it when the rounding changes
LEAST_WEIGHTS = 10_000_000  # a smaller network would not win back the time that the build takes
LEAST_COSINE = 0.9
# Without VNNI, x86 adds pairs of products in 16 bits, which overflow unless weights keep to 7.
_SAFE_LEVELS, _HAS_VNNI = 64, any(torch.cpu.get_capabilities().get(each) for each in ("avx_vnni", "avx512_vnni"))
LOCAL_LEVELS = 127 if _HAS_VNNI else _SAFE_LEVELS  # each side of zero; WebAssembly adds in 32 bits, and takes either


class Int8Linear(nn.Module):
    """For export only. Each token has its own scale, so no photo's rounding depends on another's.

    With one photo a pass, its tokens share a scale, which is faster; but not after an MLP's activation, where a few
    tokens are huge.
    """

    def __init__(self, layer: nn.Linear, inputs: Tensor, one_photo: bool) -> None:
        super().__init__()
        # SmoothQuant (Xiao et al., 2023): a channel with large inputs hands half of its range to the weights.
        # In coarse steps, so that every machine builds the same graph.
        sizes = inputs.abs().flatten(0, -2)
        balance = sizes.amax(0).clamp_min(1e-3) / layer.weight.abs().amax(0).clamp_min(1e-5)
        smoothing = 2 ** (balance.log2().round() / 2)
        self.shares_scale = one_photo and layer.in_features <= layer.out_features
        weight = layer.weight * smoothing
        scales = weight.abs().amax(1).clamp_min(1e-9) / (LOCAL_LEVELS if one_photo else _SAFE_LEVELS)
        self.smoothing, self.scales, self.bias = nn.Buffer(1 / smoothing), nn.Buffer(scales), layer.bias
        self.codes = nn.Buffer((weight / scales[:, None]).round().T.contiguous().to(torch.int8))
        self.one, self.zero = nn.Buffer(torch.tensor(1.0)), nn.Buffer(torch.tensor(128, dtype=torch.uint8))

    def forward(self, tokens: Tensor) -> Tensor:
        op, tokens = torch.onnx.ops.symbolic, tokens * self.smoothing
        result: dict[str, Any] = {"dtype": tokens.dtype, "shape": (*tokens.shape[:-1], len(self.scales)), "version": 1}
        if self.shares_scale:
            return op(
                "com.microsoft::DynamicQuantizeMatMul", (tokens, self.codes, self.scales, None, self.bias), **result
            )
        step = torch.maximum(tokens.amax(-1, keepdim=True), -tokens.amin(-1, keepdim=True)) / 127 + 1e-12
        codes = op("QuantizeLinear", (tokens * (1 / step), self.one, self.zero), dtype=torch.uint8, shape=tokens.shape)
        inputs = codes, self.codes, self.one, self.scales, self.zero
        product = op("com.microsoft::MatMulIntegerToFloat", inputs, **result) * step
        return product if self.bias is None else product + self.bias


class Int8Graph:
    """Normalised images -> the stage's output. A thread for each photo is faster than all threads on one."""

    def __init__(self, graph: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, images: Tensor) -> Tensor:
        def run(image: np.ndarray) -> np.ndarray:
            return self.session.run(None, {"images": image[None]})[0]

        return torch.from_numpy(np.concatenate(list(thread_map(run, images.numpy(), torch.get_num_threads()))))


class Stage(nn.Module):
    """One of a module's methods, as a module to export."""

    def __init__(self, module: nn.Module, method: str) -> None:
        super().__init__()
        self.module, self.method = module, method

    def forward(self, images: Tensor) -> Tensor:
        return getattr(self.module, self.method)(images)


def is_worthwhile(module: nn.Module) -> bool:
    linear = sum(layer.weight.numel() for layer in module.modules() if type(layer) is nn.Linear)
    return linear >= max(LEAST_WEIGHTS, sum(weight.numel() for weight in module.parameters()) / 2)


def sample_images(size: int) -> Tensor:
    """Four drawn leaves to calibrate on, and then two to check on."""
    random = np.random.default_rng(0)
    leaves = [draw_leaf(crop, symptom, random)[0] for crop, symptom in zip([*CROPS] * 2, SYMPTOMS, strict=False)]
    return as_images(torch.tensor(np.stack([read_square(leaf, size) for leaf in leaves])))


@torch.no_grad()
def quantise(module: nn.Module, images: Tensor, *, one_photo: bool) -> None:
    """Replaces the linear layers that the images pass through. With `one_photo`, it rounds as `predict` does here."""
    replacements: dict[Any, Int8Linear] = {}

    def watch(layer: Any, inputs: tuple[Tensor]) -> None:
        replacements[layer] = Int8Linear(layer, inputs[0], one_photo)

    layers = {name: layer for name, layer in module.named_modules() if type(layer) is nn.Linear}
    hooks = [layer.register_forward_pre_hook(watch) for layer in layers.values()]
    module(images[:4])
    # A ViT's first attention output would alone cause half of all the error, so it stays in fp32.
    for first in [layer for layer in replacements if layer.in_features == layer.out_features][:1]:
        del replacements[first]
    for (name, layer), hook in zip(layers.items(), hooks, strict=True):
        hook.remove()
        if layer in replacements:
            module.set_submodule(name, replacements[layer])


@torch.no_grad()
def build_graph(stage: nn.Module, images: Tensor, name: str) -> bytes:
    """Changes `stage`. Empty if its int8 output strays from its fp32 one, or if it can't be exported."""
    note(f"Preparing {name} for this processor. This takes up to half a minute, once.")
    expected = stage(images[4:])
    quantise(stage, images, one_photo=True)
    try:
        graph = to_onnx(stage, images[:1], input_names=["images"]).SerializeToString()
    except torch.onnx.OnnxExporterError:
        note(f"{name} can't be exported to ONNX, so it does not run in int8.")
        return b""
    return b"" if strays(Int8Graph(graph)(images[4:]), expected, name) else graph


def strays(found: Tensor, expected: Tensor, name: str) -> bool:
    """Whether int8's features are too far from fp32's to be used. If so, it says so."""
    found, expected = (F.layer_norm(each, each.shape[-1:]) for each in (found, expected))
    if (cosine := F.cosine_similarity(found, expected, dim=-1).mean()) >= LEAST_COSINE:
        return False
    note(f"{name}'s features stray in int8 (cosine {cosine:.3f}), so it does not run in int8.")
    return True


def to_onnx(module: nn.Module, example: Tensor, **options: Any) -> Any:
    with _quiet(), torch.no_grad():
        program: Any = torch.onnx.export(module.eval(), (example,), dynamo=True, verbose=False, **options)
    graph = (proto := program.model_proto).graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        part.ClearField("metadata_props")  # stack traces, which hold this machine's paths
    return proto


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own internals."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
