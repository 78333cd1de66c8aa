"""A three-stage convolutional transformer, sized as CvT-13.

CViT (Xie et al., 2025) and CLT (Liu, Mo and Ma) are two configurations of it. Tokens are (photos, height, width, dim).
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.backbones.base import Backbone

WIDTHS, DEPTHS, HEADS, HEAD_DIM = (64, 192, 384), (1, 2, 10), (1, 3, 6), 64


def on_map(layer: nn.Module, tokens: Tensor) -> Tensor:
    return layer(tokens.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def depthwise(dim: int, stride: int = 1, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(dim, dim, 3, stride, 1, groups=dim, bias=bias)


class ConvAttention(nn.Module):
    """Q, K and V each come from a depthwise convolution and a linear layer; K and V at stride 2."""

    def __init__(self, dim: int, heads: int, convolutional: bool) -> None:
        super().__init__()
        self.mix = nn.ModuleList(
            nn.Sequential(depthwise(dim, stride), nn.BatchNorm2d(dim)) if convolutional else nn.Identity()
            for stride in (1, 2, 2)
        )
        self.project = nn.ModuleList(nn.Linear(dim, heads * HEAD_DIM) for _ in range(3))
        self.out = nn.Linear(heads * HEAD_DIM, dim)

    def forward(self, tokens: Tensor, grid: torch.Size) -> Tensor:
        """(photos, class token if any + height × width, dim)."""
        prefix, patches = tokens.split([tokens.shape[1] - grid.numel(), grid.numel()], 1)
        mixed = (torch.cat([prefix, on_map(mix, patches.unflatten(1, grid)).flatten(1, 2)], 1) for mix in self.mix)
        query, key, value = (
            project(x).unflatten(-1, (-1, HEAD_DIM)).transpose(1, 2)
            for project, x in zip(self.project, mixed, strict=True)
        )
        return self.out(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))

    @torch.no_grad()
    def keep_heads(self, heads: Tensor, mean: Tensor, covariance: Tensor) -> None:
        """Removes the other heads' weights. A least-squares fit on the kept heads' outputs stands in for theirs."""
        kept = torch.isin(torch.arange(len(mean), device=heads.device) // HEAD_DIM, heads)
        own = covariance[kept][:, kept]
        damping = (1e-3 * own.diagonal().mean() + 1e-8) * torch.eye(len(own), device=own.device)
        stand_in, removed = torch.linalg.solve(own + damping, covariance[kept][:, ~kept]).T, self.out.weight[:, ~kept]
        self.out.bias.add_(removed @ (mean[~kept] - stand_in @ mean[kept]))
        self.out.weight, self.out.in_features = nn.Parameter(self.out.weight[:, kept] + removed @ stand_in), len(own)
        for layer in self.project.modules():
            if isinstance(layer, nn.Linear):
                layer.weight, layer.bias = nn.Parameter(layer.weight[kept]), nn.Parameter(layer.bias[kept])
                layer.out_features = self.out.in_features


class Block(nn.Module):
    def __init__(self, dim: int, heads: int, position: bool, convolutional: bool) -> None:
        super().__init__()
        self.position = depthwise(dim, bias=True) if position else None
        self.norm, self.attention = nn.LayerNorm(dim), ConvAttention(dim, heads, convolutional)
        self.mlp = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim))

    def forward(self, tokens: Tensor, grid: torch.Size) -> Tensor:
        if self.position is not None:
            prefix = tokens.shape[1] - grid.numel()
            local = on_map(self.position, tokens[:, prefix:].unflatten(1, grid)).flatten(1, 2)
            tokens = tokens + F.pad(local, (0, 0, prefix, 0))
        tokens = tokens + self.attention(self.norm(tokens).to(_compute_type(tokens)), grid)
        return tokens + self.mlp(tokens)


def _compute_type(tokens: Tensor) -> torch.dtype:
    kind = tokens.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else tokens.dtype


def _stem(dim: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, stride in ((3, 2), (dim // 2, 1), (dim // 2, 1)):
        layers += [nn.Conv2d(inputs, dim // 2, 3, stride, 1, bias=False), nn.BatchNorm2d(dim // 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(dim // 2, dim, 1), nn.Conv2d(dim, dim, 2, 2))  # the last splits patches


class ConvTransformer(Backbone):
    """The defaults are CViT's. CLT adds the stem, and a residual depthwise convolution for position."""

    dim = WIDTHS[-1]

    def __init__(
        self, stem: bool = False, position: bool = False, convolutional: bool = True, heads: Sequence[int] = HEADS
    ) -> None:
        super().__init__()
        first = _stem(WIDTHS[0]) if stem else nn.Conv2d(3, WIDTHS[0], 7, 4, 2)
        self.splits = nn.ModuleList([first, *(nn.Conv2d(WIDTHS[at], WIDTHS[at + 1], 3, 2, 1) for at in (0, 1))])
        self.norms = nn.ModuleList(map(nn.LayerNorm, WIDTHS))
        self.stages = nn.ModuleList(
            nn.ModuleList(Block(width, count, position, convolutional) for _ in range(depth))
            for width, depth, count in zip(WIDTHS, DEPTHS, heads, strict=True)
        )
        self.class_token, self.norm = nn.Parameter(0.02 * torch.randn(1, 1, self.dim)), nn.LayerNorm(self.dim)

    def options(self) -> dict[str, list[int]]:
        layers = [layer for layer in self.modules() if isinstance(layer, ConvAttention)]  # pruning changes them
        return {"heads": list({each.out.out_features: each.out.in_features // HEAD_DIM for each in layers}.values())}

    def trained(self, hidden: Tensor) -> Tensor:
        return self.norm(self._run(hidden)[1])

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        return self._run(images)[0]

    def _run(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        maps = [images.contiguous(memory_format=torch.channels_last)]
        for split, norm, stage in zip(self.splits, self.norms, self.stages, strict=True):
            patches = norm(split(maps[-1]).permute(0, 2, 3, 1))
            grid, tokens = patches.shape[1:3], patches.flatten(1, 2)
            if stage is self.stages[-1]:
                tokens = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], 1)
            for block in stage.children():
                tokens = block(tokens, grid)
            maps.append(tokens[:, -grid.numel() :].unflatten(1, grid).permute(0, 3, 1, 2))
        return maps[1:], tokens[:, 0]
