"""The first blocks of a frozen ViT, run straight from timm's weights.

`builtin` uses this in place of timm's model, because importing timm takes as long as all else in a one-photo `predict`.
"""

from collections.abc import Mapping
from functools import cache, cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PATCH, HEAD_DIM = 16, 64


@cache
def _can_pack() -> bool:
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class Dense(nn.Linear):
    """On a CPU in bf16, the weights are laid out for oneDNN once, so that one photo runs as fast as one of a batch."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool = False) -> None:
        super().__init__(1, 1)
        (self.out_features, self.in_features), self.gelu = weight.shape, gelu
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)

    @cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight, 197)

    def forward(self, tokens: Tensor) -> Tensor:
        if self.weight.is_cpu and self.weight.dtype == torch.bfloat16 and not tokens.requires_grad and _can_pack():
            after: tuple = ("gelu", [], "none") if self.gelu else ("none", [], "")
            return torch.ops.mkldnn._linear_pointwise(tokens.bfloat16(), self.packed, self.bias, *after)
        return F.gelu(super().forward(tokens)) if self.gelu else super().forward(tokens)


def _pair(weights: Mapping[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _norm(weight: Tensor, bias: Tensor) -> nn.LayerNorm:
    norm = nn.LayerNorm(len(weight), eps=1e-6)
    norm.weight, norm.bias = nn.Parameter(weight), nn.Parameter(bias)
    return norm


class Block(nn.Module):
    fused_attn = True  # timm's name, so that `Device.host` can choose

    def __init__(self, weights: Mapping[str, Tensor], name: str) -> None:
        super().__init__()
        self.norm, self.qkv = _norm(*_pair(weights, f"{name}.norm1")), Dense(*_pair(weights, f"{name}.attn.qkv"))
        self.out = Dense(*_pair(weights, f"{name}.attn.proj"))
        self.mlp = nn.Sequential(
            _norm(*_pair(weights, f"{name}.norm2")),
            Dense(*_pair(weights, f"{name}.mlp.fc1"), gelu=True),
            Dense(*_pair(weights, f"{name}.mlp.fc2")),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm(tokens)).unflatten(-1, (3, -1, HEAD_DIM)).permute(2, 0, 3, 1, 4)
        if self.fused_attn:
            mixed = F.scaled_dot_product_attention(query, key, value)
        else:
            mixed = ((query * HEAD_DIM**-0.5) @ key.mT).softmax(-1) @ value
        tokens = tokens + self.out(mixed.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class VitTrunk(nn.Module):
    """Normalised images -> (photos, 1 + patches, width): the tokens after `depth` blocks and the final norm."""

    def __init__(self, weights: Mapping[str, Tensor], width: int, depth: int, size: int) -> None:
        super().__init__()
        self.side, self.width = size // PATCH, width
        if weights["pos_embed"].shape != (1, 197, width):
            raise RuntimeError(f"it is not a ViT of width {width} with 14 × 14 patches")
        kernel, bias = _pair(weights, "patch_embed.proj")
        self.kernel = nn.Parameter(kernel.flatten(1).T)
        first, grid = weights["pos_embed"][:, :1], weights["pos_embed"][:, 1:].mT.unflatten(2, (14, 14))
        self.class_token = nn.Parameter(weights["cls_token"] + first)
        places = F.interpolate(grid, self.side, mode="bicubic", antialias=True)
        self.places = nn.Parameter(places.flatten(2).mT + bias)
        self.blocks = nn.Sequential(*(Block(weights, f"blocks.{at}") for at in range(depth)))
        self.norm = _norm(*_pair(weights, "norm"))
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        squares = images.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH).permute(0, 2, 3, 1, 4, 5)
        # Rounding the pixels would cost more precision than all other rounding together.
        with torch.autocast(images.device.type, enabled=False):
            patches = squares.flatten(3).flatten(1, 2) @ self.kernel + self.places
        return self.norm(self.blocks(torch.cat([self.class_token.expand(images.shape[0], -1, -1), patches], 1)))
