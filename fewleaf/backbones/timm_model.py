"""Any timm model as a backbone."""

from typing import Any

from torch import Tensor

from fewleaf.backbones.base import Backbone
from fewleaf.errors import FewleafError, option


def check_blocks(blocks: int | None, depth: int) -> None:
    if blocks is not None and not 0 <= blocks <= depth:
        raise FewleafError(f"{option('blocks')} must be between 0 and {depth} for this backbone, not {blocks}.")


class TimmBackbone(Backbone):
    """A block is one of timm's parameter groups. A pass can't start midway, so nothing is cached if any trains."""

    def __init__(self, network: Any, blocks: int | None) -> None:
        super().__init__()
        self.network, self.preprocessing = network, getattr(network, "preprocessing", self.preprocessing)
        self.dim = getattr(network, "head_hidden_size", network.num_features)
        network.requires_grad_(blocks is None)
        if blocks:
            self.unfreeze(blocks)

    def unfreeze(self, blocks: int) -> None:
        from timm.models import group_parameters

        grouped = group_parameters(self.network, self.network.group_matcher(coarse=False), return_values=True)
        groups = [grouped[order] for order in sorted(grouped)]
        check_blocks(blocks, len(groups))
        for group in groups[-blocks:]:
            for parameter in group:
                parameter.requires_grad_(True)

    def trained(self, hidden: Tensor) -> Tensor:
        return self.network(hidden)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        if not hasattr(self.network, "forward_intermediates"):
            return [self.network.forward_features(images)]
        return self.network.forward_intermediates(images, norm=True, intermediates_only=True)[-4:]
