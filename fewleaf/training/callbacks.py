"""Following a run as it trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fewleaf.errors import FewleafError, option
from fewleaf.files import StrPath

# (the steps done, their figures): `loss`, and `val_...` after each validation
Callback = Callable[[int, dict[str, float]], object]


def require_tensorboard() -> type:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise FewleafError(f'{option("log")} needs an extra. In the checkout, run: pip install ".[log]"') from None
    return SummaryWriter


@contextmanager
def reporting(log: StrPath | None, callback: Callback | None) -> Iterator[Callback]:
    """One callback for both. TensorBoard itself drops the steps that a resumed run repeats."""
    writer = None

    def report(step: int, figures: dict[str, float]) -> None:
        nonlocal writer
        if log:
            writer = writer or require_tensorboard()(str(log), purge_step=step)
            for name, value in figures.items():
                writer.add_scalar(name, value, step)
        if callback:
            callback(step, figures)

    try:
        yield report
    finally:
        if writer:
            writer.close()
