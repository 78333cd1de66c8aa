"""Choosing a device and the precision that is fast on it."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from fewleaf.errors import FewleafError, option

M = TypeVar("M", bound=torch.nn.Module)
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    int8: bool = False  # whether frozen stages run in int8

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"cpu ({torch.backends.cpu.get_cpu_capability()})" if self.device == CPU else self.device.type

    @property
    def storage(self) -> torch.dtype:
        """For cached views. After int8, more bits would hold only noise."""
        return torch.bfloat16 if self.int8 else self.dtype

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, self.dtype, enabled=self.precision != "fp32")

    def to(self, module: M) -> M:
        for layer in module.modules():
            # On a CPU in bf16, timm's plain attention beats the fused kernel, most of all going backward.
            if self.device == CPU and self.precision == "bf16" and hasattr(layer, "fused_attn"):
                layer.fused_attn = False  # type: ignore[assignment]
        return module.to(self.device)


def choose_runtime(name: str | None = None, *, training: bool = False, exact: bool = False) -> Runtime:
    available = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = available[0] if name in (None, "auto") else name
    kind, _, number = str(name).partition(":")
    if kind not in available:
        raise FewleafError(f"{option('device', name)} is not available here. Use auto or cpu, or cuda or mps.")
    device = torch.device(kind)
    if kind == "cuda":
        number = number or os.environ.get("LOCAL_RANK", "0")
        if not number.isdigit() or int(number) >= torch.cuda.device_count():
            raise FewleafError(f"There is no GPU {number}: this machine has {torch.cuda.device_count()}, from cuda:0.")
        device = torch.device(kind, int(number))
    asked = os.environ.get("FEWLEAF_PRECISION")
    if asked and asked not in PRECISIONS:
        raise FewleafError(f"FEWLEAF_PRECISION must be one of {', '.join(PRECISIONS)}, not {asked!r}.")
    return Runtime(device, asked or _fast_precision(device, training), int8=device == CPU and not (asked or exact))


def _fast_precision(device: torch.device, training: bool) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    if device.type == "mps":
        return "fp32" if training else "fp16"
    # Where bf16 is only emulated, it is slower than fp32.
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = any(word in cap for word in ("ALL", "DEFAULT", "BF16", "FP16", "AMX", "AVX10"))
    return "bf16" if allowed and torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seeds torch for the block, and gives the caller's random state back after it."""
    with torch.random.fork_rng([] if device == CPU else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield
