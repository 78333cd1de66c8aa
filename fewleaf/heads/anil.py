"""ANIL (Raghu et al., 2020): MAML whose inner loop adapts only the last layer. The backbone learns through it.

The layer starts at zero, so that it fits any number of classes in any order.
"""

from torch import Tensor

from fewleaf.heads.base import softmax
from fewleaf.heads.logistic import LogisticHead


class AnilHead(LogisticHead):
    steps = 10
    inner_lr = 20.0  # on unit vectors

    def fit_mix(self, gram: Tensor, labels: Tensor, balance: Tensor) -> Tensor:
        mix = 0 * labels
        for _ in range(self.steps):
            mix = mix - self.inner_lr / labels.shape[-2] * balance * (softmax(gram @ mix) - labels)
        return mix
