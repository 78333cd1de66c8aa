"""The one training loop: precision, checkpoints, resuming, memory and several processes."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewleaf.errors import FewleafError
from fewleaf.model.device import Device, seeded
from fewleaf.model.model import Model
from fewleaf.model.stored import read_tensors, under_prefix, with_prefix, write_tensors
from fewleaf.processes import Team
from fewleaf.progress import bar, note
from fewleaf.training.views import FreshViews, View

CHECKPOINT_SECONDS = 60.0


class Task:
    """What to train. A step's photos and randomness depend only on the seed and its number, so resuming is exact."""

    unit = "step"
    steps: int
    chunk: int  # the most photos in one pass

    def __init__(self, model: Model, device: Device, seed: int) -> None:
        self.model, self.device, self.seed, self.team = device.host(model), device, seed, Team(device.place)
        self.history: dict[str, Any] = {"loss": []}
        self.kept: dict[str, Tensor] = {}  # tensors to carry through a checkpoint

    def set_optimizer(self, backbone_lr: float, head_lr: float, weight_decay: float = 0.0) -> None:
        groups = [
            {"params": weights, "lr": rate}
            for part, rate in ((self.model.backbone, backbone_lr), (self.model.head, head_lr))
            if (weights := [weight for weight in part.parameters() if weight.requires_grad])
        ]
        if not groups:
            raise FewleafError(f"Nothing would train: the {self.model.head_name} head has no weights. Raise --blocks.")
        self.optimizer = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)  # Adam, without decay

    def fill(self, source: FreshViews, views: Sequence[View]) -> None:
        source.fill(views[self.team.share(len(views))])
        self.team.gather(None)

    def prepare(self, step: int) -> None:
        """Work to do before going on from `step`."""

    def losses(self, step: int) -> Iterator[Tensor]:
        """Parts that add up, over all processes, to the step's loss."""
        raise NotImplementedError

    def rate(self, step: int) -> float:
        """The factor on the learning rates."""
        return 1.0

    def after(self, step: int) -> None:
        """Work to do after a step, such as validation."""


def run_loop(task: Task, checkpoint: Path) -> None:
    scaler = torch.GradScaler(task.device.place.type, enabled=task.device.precision == "fp16")
    rates = [group["lr"] for group in task.optimizer.param_groups]
    if checkpoint.exists():
        _restore(task, scaler, checkpoint)
    losses, saved_at = task.history["loss"], time.monotonic()
    began = saved_at - task.history.get("seconds", 0)
    with _repeatable(task.device):
        task.prepare(len(losses))
    with _repeatable(task.device), bar("Training", task.steps, initial=len(losses), unit=task.unit) as progress:
        for step in range(len(losses), task.steps):
            for group, rate in zip(task.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * task.rate(step)
            losses.append(_gradients_that_fit(task, scaler, step))
            if not np.isfinite(losses[-1]):
                raise FewleafError(f"The loss became {losses[-1]} at {task.unit} {step + 1}. Lower the learning rate.")
            scaler.step(task.optimizer)
            scaler.update()
            task.after(step)
            task.history["seconds"] = time.monotonic() - began
            if task.team.leads and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                _save(task, scaler, checkpoint)
                saved_at = time.monotonic()
            progress.set_postfix_str(f"loss {np.mean(losses[-20:]):.4f}", refresh=False)
            progress.update()
    task.model.zero_grad()
    task.model.eval()


def _gradients_that_fit(task: Task, scaler: torch.GradScaler, step: int) -> float:
    while True:
        try:
            return _gradients(task, scaler, step)
        except torch.OutOfMemoryError:
            if task.chunk == 1 or task.team.size > 1:  # the other processes are already waiting for this one
                raise FewleafError(f"Out of memory with {task.chunk} photos a pass. Lower --chunk or --size.") from None
            task.chunk = (task.chunk + 1) // 2
            note(f"Out of memory; going on with {task.chunk} photos a pass.")
        except RuntimeError as error:
            if "deterministic" not in str(error) or torch.is_deterministic_algorithms_warn_only_enabled():
                raise
            torch.use_deterministic_algorithms(True, warn_only=True)
            note("This model has a layer with no repeatable CUDA gradient, so a seed won't repeat it to the bit.")


def _gradients(task: Task, scaler: torch.GradScaler, step: int) -> float:
    task.model.train().zero_grad()
    total = torch.zeros((), device=task.device.place)
    with seeded(int(np.random.SeedSequence([task.seed, step]).generate_state(1)[0]), task.device.place):
        for loss in task.losses(step):
            scaler.scale(loss).backward()
            total += loss.detach()
    task.team.add_up([total, *(weight.grad for weight in task.model.parameters() if weight.grad is not None)])
    return total.item()


@contextmanager
def _repeatable(device: Device) -> Iterator[None]:
    """CUDA's fastest backward kernels add in no fixed order."""
    if device.place.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    settings: Any = import_module("torch.utils.deterministic")
    filled, settings.fill_uninitialized_memory = settings.fill_uninitialized_memory, False  # a debugging aid; slow
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        settings.fill_uninitialized_memory = filled


def _save(task: Task, scaler: torch.GradScaler, path: Path) -> None:
    tensors = with_prefix("model/", task.model.changes()) | with_prefix("kept/", task.kept)
    for index, state in task.optimizer.state_dict()["state"].items():
        tensors |= with_prefix(f"optimizer/{index}/", state)
    description = {"history": task.history, "scaler": scaler.state_dict(), "chunk": task.chunk}
    write_tensors(path, "checkpoint", tensors, description)


def _restore(task: Task, scaler: torch.GradScaler, path: Path) -> None:
    tensors, description = read_tensors(path, "checkpoint")
    task.model.load_state_dict(under_prefix("model/", tensors), strict=False)
    task.kept, task.history = under_prefix("kept/", tensors), description["history"]
    task.chunk = min(task.chunk, description["chunk"])
    optimizer = task.optimizer.state_dict()
    for name, tensor in under_prefix("optimizer/", tensors).items():
        index, key = name.split("/")
        optimizer["state"].setdefault(int(index), {})[key] = tensor
    task.optimizer.load_state_dict(optimizer)
    if description["scaler"]:
        scaler.load_state_dict(description["scaler"])
    note(f"Resuming after {task.unit} {len(task.history['loss'])} of {task.steps}.")
