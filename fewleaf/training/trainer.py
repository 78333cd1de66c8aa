"""The one training loop: precision, checkpoints, resuming, memory and several processes."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from fewleaf.distributed import Distributed
from fewleaf.errors import FewleafError, option
from fewleaf.model.classifier import Classifier
from fewleaf.model.run import History
from fewleaf.model.runtime import is_out_of_memory, seeded
from fewleaf.model.stored import read_tensors, under_prefix, with_prefix, write_tensors
from fewleaf.parallel import batched
from fewleaf.progress import bar, note
from fewleaf.training.callbacks import Callback
from fewleaf.training.views import FreshViews, View

T = TypeVar("T")
CHECKPOINT_SECONDS = 60.0


class Trainer:
    """A subclass says what a step is. That depends only on the seed and the step's number, so resuming is exact."""

    unit = "step"
    recipe: Any
    steps: int
    chunk: int  # the most photos in one pass

    def __init__(self, model: Classifier, seed: int, backbone_lr: float, head_lr: float, decay: float = 0.0) -> None:
        self.runtime, self.encoder, self.seed = model.encoder.runtime, model.encoder, seed
        self.model, self.processes = self.runtime.to(model), Distributed()
        self.history: History = {"loss": []}
        self.best: dict[str, Tensor] = {}  # the weights that did best on validation
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        if not self.weights:
            raise FewleafError(f"Nothing would train: {model.head_name} has no weights. Raise {option('blocks')}.")
        groups = [
            {"params": weights, "lr": rate, "weight_decay": decay * decays}  # norms and biases don't decay
            for part, rate in ((model.encoder, backbone_lr), (model.head, head_lr))
            for decays in (True, False)
            if (weights := [each for each in part.parameters() if each.requires_grad and (each.ndim > 1) == decays])
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True)  # Adam, without decay
        self.scaler = torch.GradScaler(self.runtime.device.type, enabled=self.runtime.precision == "fp16")

    def setup(self, step: int) -> None:
        """Work to do before going on from `step`."""

    def training_step(self, step: int) -> Iterator[Tensor]:
        """Parts that add up, over all processes, to the step's loss."""
        raise NotImplementedError

    def lr_factor(self, step: int) -> float:
        return 1.0

    def on_step_end(self, step: int) -> dict[str, float]:
        """Validates, if it is time to, and gives the figures."""
        return {}

    def on_fit_end(self) -> dict[str, Any]:
        """May change the model, and gives fields of the run."""
        return {}

    def fit(self, checkpoint: Path, report: Callback = lambda *_: None) -> dict[str, Any]:
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if checkpoint.exists():
            self._restore(checkpoint)
        losses, saved_at = self.history["loss"], time.monotonic()
        began = saved_at - self.history.get("seconds", 0)
        with _repeatable(self.runtime.device):
            self.setup(len(losses))
            with bar("Training", self.steps, initial=len(losses), unit=self.unit) as progress:
                for step in range(len(losses), self.steps):
                    for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                        group["lr"] = rate * self.lr_factor(step)
                    self._step(step)
                    report(step + 1, {"loss": losses[-1]} | self.on_step_end(step))
                    self.history["seconds"] = time.monotonic() - began
                    if self.processes.is_main_process and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                        self._save(checkpoint)
                        saved_at = time.monotonic()
                    progress.set_postfix_str(f"loss {np.mean(losses[-20:]):.4f}", refresh=False)
                    progress.update()
        self.model.eval().zero_grad()
        if self.best:
            self.model.load_delta(self.best)
        return self.on_fit_end() | {"history": self.history, "model": self.model.describe()}

    def fill(self, source: FreshViews, views: Sequence[View]) -> None:
        source.fill(views[self.processes.share(len(views))])
        self.processes.all_gather(None)

    @torch.no_grad()
    def run(self, stage: Callable[[Tensor], Tensor], source: FreshViews, views: Sequence[View]) -> Tensor:
        """`stage` on these views, without training."""

        def in_chunks() -> Iterator[Tensor]:
            for hidden in map(source, batched(views, self.chunk)):
                with self.runtime.autocast():
                    yield stage(hidden).float()

        self.model.eval()
        return self._within_memory(lambda: torch.cat(list(in_chunks())))

    def keep_best(self) -> None:
        self.best = {name: tensor.clone() for name, tensor in self.model.delta_state_dict().items()}

    def _step(self, step: int) -> None:
        self.history["loss"].append(loss := self._within_memory(lambda: self._gradients(step)))
        if not np.isfinite(loss):
            raise FewleafError(f"The loss became {loss} at {self.unit} {step + 1}. Lower the learning rate.")
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def _within_memory(self, work: Callable[[], T]) -> T:
        while True:
            try:
                return work()
            except RuntimeError as error:
                if is_out_of_memory(error):
                    if self.chunk == 1 or self.processes.size > 1:  # the others are already waiting for this one
                        remedy = f"Lower {option('chunk')} or {option('size')}."
                        raise FewleafError(f"Out of memory with {self.chunk} photos a pass. {remedy}") from None
                    self.chunk = (self.chunk + 1) // 2
                    note(f"Out of memory; going on with {self.chunk} photos a pass.")
                elif "deterministic" in str(error) and not torch.is_deterministic_algorithms_warn_only_enabled():
                    torch.use_deterministic_algorithms(True, warn_only=True)
                    note("This model has a layer with no repeatable CUDA gradient, so a seed won't repeat it exactly.")
                else:
                    raise

    def _gradients(self, step: int) -> float:
        self.model.train().zero_grad()
        total = torch.zeros((), device=self.runtime.device)
        with seeded(int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0]), self.runtime.device):
            for loss in self.training_step(step):
                self.scaler.scale(loss).backward()
                total += loss.detach()
        self.processes.all_reduce([total, *(weight.grad for weight in self.weights if weight.grad is not None)])
        return total.item()

    def _save(self, path: Path) -> None:
        tensors = with_prefix("model/", self.model.delta_state_dict()) | with_prefix("kept/", self.best)
        for index, weight in enumerate(self.weights):
            tensors |= with_prefix(f"optimizer/{index}/", self.optimizer.state.get(weight, {}))
        description = {"history": self.history, "scaler": self.scaler.state_dict(), "chunk": self.chunk}
        write_tensors(path, "checkpoint", tensors, description)

    def _restore(self, path: Path) -> None:
        tensors, description = read_tensors(path, "checkpoint")
        self.model.load_delta(under_prefix("model/", tensors))
        self.best, self.history = under_prefix("kept/", tensors), description["history"]
        self.chunk = min(self.chunk, description["chunk"])
        for name, tensor in under_prefix("optimizer/", tensors).items():
            index, key = name.split("/")
            self.optimizer.state[self.weights[int(index)]][key] = tensor.to(self.runtime.device)
        if description["scaler"]:
            self.scaler.load_state_dict(description["scaler"])
        note(f"Resuming after {self.unit} {len(self.history['loss'])} of {self.steps}.")


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """CUDA's fastest backward kernels add in no fixed order."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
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
