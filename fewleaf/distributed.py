"""Several processes under torchrun. With one process, everything here passes its input through."""

import atexit
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from fewleaf.errors import FewleafError, option

T = TypeVar("T")


def init_process_group(device: torch.device) -> None:
    """For the command line. A program that uses the library starts its own group."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    atexit.register(distributed.destroy_process_group)


class Distributed:
    def __init__(self) -> None:
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank, self.size = (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
        self.is_main_process = self.rank == 0

    def share(self, count: int) -> slice:
        """This process's part of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def require_work(self, photos: int, remedy: str) -> None:
        """A process with no photo would have no gradients, and the others would wait for them for ever."""
        if photos < self.size:
            raise FewleafError(f"{self.size} processes can't share a step of {photos}. Raise {option(remedy)}.")

    def all_gather(self, value: T) -> Sequence[T]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def on_main_process(self, action: Callable[[], T]) -> T:
        """Only the first process acts. All get its result, or its error."""
        outcome: Any = None
        try:
            outcome = action() if self.is_main_process else None
        except FewleafError as error:
            outcome = error
        outcome = self.all_gather(outcome)[0]
        if isinstance(outcome, FewleafError):
            raise outcome
        return outcome

    def join_rows(self, rows: Tensor, count: int) -> Tensor:
        """Every process's `share` of `count` rows, in order. Gradients reach this process's own rows."""
        if self.size == 1:
            return rows
        joined, own = rows.new_zeros(count, *rows.shape[1:]), self.share(count)
        joined[own] = rows.detach()
        self.all_reduce([joined])
        if rows.requires_grad:  # each process will take 1/size of the loss, but only this one has these rows
            rows.register_hook(lambda gradient: gradient * self.size)
        return torch.cat([joined[: own.start], rows, joined[own.stop :]])

    def all_reduce(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            summed = tensor.cpu() if tensor.is_mps else tensor  # gloo takes no MPS tensors
            distributed.all_reduce(summed)
            tensor.copy_(summed)
