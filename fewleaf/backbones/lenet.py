"""LeNet (LeCun et al., 1998), widened to colour photos of any size."""

import torch
from torch import Tensor, nn

from fewleaf.backbones.base import Backbone


class LeNet(Backbone):
    dim = 84

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(convolution, nn.ReLU(), nn.MaxPool2d(2))
            for convolution in (nn.Conv2d(3, 6, 5, padding=2), nn.Conv2d(6, 16, 5))
        )
        self.mlp = nn.Sequential(nn.Linear(256, 120), nn.ReLU(), nn.Dropout(0.3), nn.Linear(120, self.dim), nn.ReLU())

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        return [images := stage(images) for stage in self.stages]

    def trained(self, hidden: Tensor) -> Tensor:
        return self.mlp(average_pool(self.feature_maps(hidden)[-1], 4).flatten(1))


def average_pool(maps: Tensor, cells: int) -> Tensor:
    """Adaptive average pooling of square maps as two products, which unlike torch's has a repeatable CUDA gradient."""
    side = maps.shape[-1]
    cell, pixel = torch.arange(cells, device=maps.device)[:, None], torch.arange(side, device=maps.device)
    inside = ((pixel >= cell * side // cells) & (pixel * cells < (cell + 1) * side)).to(maps.dtype)
    weights = inside / inside.sum(1, keepdim=True)
    return weights @ maps @ weights.T
