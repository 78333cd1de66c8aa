"""What every loss offers."""

from torch import Tensor, nn


class Loss(nn.Module):
    """(logits, 0/1 targets), both (photos, classes) -> the mean loss of a photo."""

    multi_label = True  # whether classes are scored one by one, through a sigmoid
    scale: float | None = None  # set by a loss that needs logits to be this multiple of a cosine
    options: tuple[str, ...] = ()  # the recipe's fields that it is built with

    def weigh(self, counts: Tensor) -> None:
        """Takes the number of training photos of each class."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError
