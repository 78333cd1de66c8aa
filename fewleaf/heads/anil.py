"""ANIL (Raghu et al., 2020): MAML whose inner loop adapts only the last layer. The backbone learns through it.

The layer starts at zero, so that it fits any number of classes in any order.
"""

from torch import Tensor

from fewleaf.heads.base import softmax
from fewleaf.heads.logistic import LogisticHead


class AnilHead(LogisticHead):
    steps = 10
    inner_lr = 3.0  # over the size of the Gram matrix; above 4, the steps can swing apart

    def fit_mix(self, gram: Tensor, labels: Tensor, balance: Tensor) -> Tensor:
        mix, rate = 0 * labels, self.inner_lr / (balance * gram.detach()).norm(dim=(-2, -1), keepdim=True)
        for _ in range(self.steps):
            mix = mix - rate * balance * (softmax(gram @ mix) - labels)
        return mix
