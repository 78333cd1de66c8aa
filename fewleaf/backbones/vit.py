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

    if type(network) is not VisionTransformer or network.global_pool != "token":
        return False
    last = network.blocks[-1]
    if type(last) is not Block or type(last.attn) is not Attention:
        return False
    extras = (network.fc_norm, last.attn.q_norm, last.attn.k_norm, last.attn.norm)
    return all(isinstance(extra, nn.Identity) for extra in extras) and getattr(last.attn, "gate", None) is None


def input_tokens(network: Any, images: Tensor) -> Tensor:
    return network.norm_pre(network._pos_embed(network.patch_embed(images)))


def class_token_after(block: Any, tokens: Tensor) -> Tensor:
    """(photos, tokens, dim) -> block(tokens)[:, 0]."""
    attention, normed = block.attn, block.norm1(tokens)
    mixed = attend(normed[:, :1], normed, attention.qkv.weight, attention.qkv.bias, attention.num_heads)
    token = tokens[:, 0] + block.ls1(attention.proj(mixed[:, 0]))
    return token + block.ls2(block.mlp(block.norm2(token)))


def drawn_patches(tokens: Tensor, prefix: int, keep: int, lots: Tensor) -> Tensor:
    order = lots.index_fill(1, torch.arange(prefix), -1).argsort(dim=1, stable=True)
    kept = order[:, : prefix + keep].to(tokens.device)
    return tokens[torch.arange(len(tokens), device=tokens.device)[:, None], kept]


class VitBackbone(TimmBackbone):
    """The embedding is the class token after the final norm, which trains with the last block."""

    cut = 0

    def unfreeze(self, blocks: int) -> None:
        check_blocks(blocks, len(self.network.blocks))
        self.cut = len(self.network.blocks) - blocks
        self.frozen_stage = ("tokens", self.cut)
        self.network.blocks[self.cut :].requires_grad_(True)
        self.network.norm.requires_grad_(True)

    def frozen(self, images: Tensor) -> Tensor:
        if not self.blocks:
            return super().frozen(images)
        return self.network.blocks[: self.cut](input_tokens(self.network, images))

    def trained(self, hidden: Tensor) -> Tensor:
        return self._finish(hidden) if self.blocks else super().trained(hidden)

    def embed(self, images: Tensor) -> Tensor:
        return self._finish(input_tokens(self.network, images))

    def thin(self, hidden: Tensor, keep: int, lots: Tensor) -> Tensor:
        return drawn_patches(hidden, self.network.num_prefix_tokens, keep, lots) if self.blocks else hidden

    def _finish(self, tokens: Tensor) -> Tensor:
        blocks = self.network.blocks
        return self.network.norm(class_token_after(blocks[-1], blocks[self.cut : -1](tokens)))
