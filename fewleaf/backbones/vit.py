"""A timm ViT, cut where its trained blocks begin, with the last block computed for the class token only."""

from typing import Any

import torch
from torch import Tensor, nn

from fewleaf.attention import attend
from fewleaf.backbones.timm_model import TimmBackbone, check_blocks


def is_plain_vit(network: Any) -> bool:
    """Whether the shortcuts here give what timm's forward pass gives."""
    from timm.layers import Attention
    from timm.models.vision_transformer import Block, VisionTransformer

    if type(network) is not VisionTransformer or network.global_pool != "token" or len(network.blocks) < 2:
        return False
    last = network.blocks[-1]
    if type(last) is not Block or type(last.attn) is not Attention:
        return False
    extras = (network.fc_norm, last.attn.q_norm, last.attn.k_norm, last.attn.norm)
    return all(isinstance(extra, nn.Identity) for extra in extras) and getattr(last.attn, "gate", None) is None


class Unrounded(nn.Conv2d):
    """A patch embedding that stays in float32: rounding the pixels costs more than all other rounding together."""

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            return super().forward(images)


def first_blocks(network: Any, depth: int | None) -> Any:
    network.blocks = network.blocks[:depth]
    if type(network.patch_embed.proj) is nn.Conv2d:
        network.patch_embed.proj.__class__ = Unrounded
    return network


def class_token_after(block: Any, tokens: Tensor) -> Tensor:
    """(photos, tokens, dim) -> block(tokens)[:, 0]."""
    attention, normed = block.attn, block.norm1(tokens)
    mixed = attend(normed[:, :1], normed, attention.qkv.weight, attention.qkv.bias, attention.num_heads)
    token = tokens[:, 0] + block.ls1(attention.proj(mixed[:, 0]))
    return token + block.ls2(block.mlp(block.norm2(token)))


class VitBackbone(TimmBackbone):
    """The embedding is the class token after the final norm, which trains with the last block."""

    def __init__(self, network: Any, blocks: int | None, depth: float = 1.0) -> None:
        """`depth` is the share of the blocks that run. The last ones trade texture for the identity of objects."""
        kept = min(len(network.blocks), max(2, blocks or 0, round(depth * len(network.blocks))))
        super().__init__(first_blocks(network, kept), blocks)
        self.has_tokens = blocks is not None and blocks < kept
        self.cut = kept - (blocks if blocks and self.has_tokens else 1)

    def unfreeze(self, blocks: int) -> None:
        check_blocks(blocks, len(self.network.blocks))
        self.network.blocks[-blocks:].requires_grad_(True)
        self.network.norm.requires_grad_(True)

    def frozen(self, images: Tensor) -> Tensor:
        return self._tokens(images) if self.has_tokens else images

    def trained(self, hidden: Tensor) -> Tensor:
        blocks, tokens = self.network.blocks, hidden if self.has_tokens else self._tokens(hidden)
        return self.network.norm(class_token_after(blocks[-1], blocks[self.cut : -1](tokens)))

    def drop_tokens(self, tokens: Tensor, keep: int, noise: Tensor) -> Tensor:
        prefix = self.network.num_prefix_tokens
        kept = noise.index_fill(1, torch.arange(prefix), -1).argsort(dim=1, stable=True)[:, : prefix + keep]
        return tokens[torch.arange(len(tokens), device=tokens.device)[:, None], kept.to(tokens.device)]

    def _tokens(self, images: Tensor) -> Tensor:
        ((patches, prefix),) = self.network.forward_intermediates(
            images,
            [self.cut - 1],
            return_prefix_tokens=True,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return torch.cat([prefix, patches], 1)
