"""Several processes under torchrun. With one process, everything here passes its input through."""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from fewleaf.errors import FewleafError

T = TypeVar("T")


class Team:
    def __init__(self, place: torch.device) -> None:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
            if place.type == "cuda":
                torch.cuda.set_device(place)
            distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank, self.size = (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
        self.leads = self.rank == 0

    def share(self, count: int) -> slice:
        """This process's part of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def require_work(self, photos: int, option: str) -> None:
        """A process with no photo would have no gradients, and the others would wait for them for ever."""
        if photos < self.size:
            raise FewleafError(f"{self.size} processes can't share a step of {photos}. Raise {option}, or start fewer.")

    def gather(self, value: T) -> Sequence[T]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def by_leader(self, action: Callable[[], T]) -> T:
        """Only the first process acts. All get its result, or its error."""
        outcome: Any = None
        try:
            outcome = action() if self.leads else None
        except FewleafError as error:
            outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, FewleafError):
            raise outcome
        return outcome

    def join_rows(self, rows: Tensor, count: int) -> Tensor:
        """Every process's `share` of `count` rows, in order. Gradients reach this process's own rows."""
        if self.size == 1:
            return rows
        joined, own = rows.new_zeros(count, *rows.shape[1:]), self.share(count)
        joined[own] = rows.detach()
        distributed.all_reduce(joined)
        if rows.requires_grad:  # each process will take 1/size of the loss, but only this one has these rows
            rows.register_hook(lambda gradient: gradient * self.size)
        return torch.cat([joined[: own.start], rows, joined[own.stop :]])

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            for work in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                work.wait()
