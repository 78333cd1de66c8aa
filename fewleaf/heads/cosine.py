"""The class mean at the smallest angle wins."""

from torch import Tensor
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, Support


class CosineHead(FewShotHead):
    uses_inner_products = True
    scale = 10.0

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        return self.scale * (F.normalize(queries, dim=-1) @ F.normalize(support.prototypes(), dim=-1).mT)
