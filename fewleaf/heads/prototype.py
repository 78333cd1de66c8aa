"""Prototypical networks (Snell et al., 2017): the nearest class mean wins."""

from torch import Tensor

from fewleaf.heads.base import FewShotHead, Support


class PrototypeHead(FewShotHead):
    """Minus the squared distance, less the query's own length, which is the same for every class."""

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        prototypes = support.prototypes()
        return 2 * queries @ prototypes.mT - prototypes.square().sum(-1).unsqueeze(-2)
