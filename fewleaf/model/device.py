"""Choosing a device and the precision that is fast on it."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import torch

from fewleaf.errors import FewleafError

M = TypeVar("M", bound=torch.nn.Module)
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Device:
    place: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def name(self) -> str:
        if self.place.type == "cuda":
            return torch.cuda.get_device_name(self.place)
        return f"cpu ({torch.backends.cpu.get_cpu_capability()})" if self.place == CPU else self.place.type

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.place.type, self.dtype, enabled=self.precision != "fp32")

    def host(self, module: M) -> M:
        """Moves a module here."""
        _keep_freed_memory()
        for layer in module.modules():
            # On a CPU in bf16, timm's plain attention beats the fused kernel, most of all going backward.
            if self.place == CPU and self.precision == "bf16" and hasattr(layer, "fused_attn"):
                layer.fused_attn = False  # type: ignore[assignment]
        return module.to(self.place)


def choose_device(name: str | None = None, *, training: bool = False) -> Device:
    accelerators: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
    }
    if name in (None, "auto"):
        name = next((kind for kind, available in accelerators.items() if available()), "cpu")
    kind, _, number = str(name).partition(":")
    if kind != "cpu" and not (kind in accelerators and accelerators[kind]()):
        raise FewleafError(f"--device {name} is not available here. Use auto or cpu, or cuda or mps if you have one.")
    place = torch.device(kind)
    if kind == "cuda":
        number = number or os.environ.get("LOCAL_RANK", "0")
        if not number.isdigit() or int(number) >= torch.cuda.device_count():
            raise FewleafError(f"There is no GPU {number}: this machine has {torch.cuda.device_count()}, from cuda:0.")
        place = torch.device(kind, int(number))
    precision = os.environ.get("FEWLEAF_PRECISION") or _fast_precision(place, training)
    if precision not in PRECISIONS:
        raise FewleafError(f"FEWLEAF_PRECISION must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    return Device(place, precision)


@cache
def _keep_freed_memory() -> None:
    """glibc hands each layer's activations back to the system, and faulting them in again costs up to a quarter."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)


def _fast_precision(place: torch.device, training: bool) -> str:
    if place.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(place)[0] >= 8 else "fp16"
    if place.type == "mps":
        return "fp32" if training else "fp16"
    # Where bf16 is only emulated, it is slower than fp32.
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = any(word in cap for word in ("ALL", "DEFAULT", "BF16", "FP16", "AMX", "AVX10"))
    return "bf16" if allowed and torch.cpu._is_avx512_bf16_supported() else "fp32"


@contextmanager
def seeded(seed: int, place: torch.device = CPU) -> Iterator[None]:
    """Seeds torch for the block, and gives the caller's random state back after it."""
    generators = [torch.default_generator]
    if place.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[place.index])
    elif place.type == "mps":
        generators.append(torch.mps._get_default_mps_generator())
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
