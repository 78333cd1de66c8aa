"""The backbone of `builtin`: a frozen ViT's middle, read out where the leaf looks diseased.

The class token describes the whole picture, in which a lesion is small. Two more summaries of the patches join it:
their mean under an attention that seeks disease, and their second moments, which describe texture.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.backbones.base import Backbone, Preprocessing, Pretrained
from fewleaf.backbones.spec import EncoderSpec
from fewleaf.backbones.vit import first_blocks

# Version 1's settings. Blocks after the ninth have traded texture for object identity.
# `shares` weigh the class token, the lesion and the texture.
_OPTIONS = {"depth": 9, "texture": 64, "focus": 2.0, "shares": [0.8, 1.0, 1.2]}


def matrix_root(matrices: Tensor) -> Tensor:
    """Near the square root of each matrix over its trace, by Newton-Schulz steps, which export and differentiate."""
    identity = torch.eye(matrices.shape[-1], device=matrices.device)
    root, inverse = matrices / (matrices * identity).sum((-2, -1), keepdim=True), identity
    for _ in range(7):
        step = 1.5 * identity - 0.5 * inverse @ root
        root, inverse = root @ step, step @ inverse
    return root


class LesionReadout(nn.Module):
    """(photos, 1 + patches, width) -> (photos, dim). It learns one attention vector and one projection."""

    upper: Tensor

    def __init__(self, width: int, texture: int, focus: float, shares: list[float]) -> None:
        super().__init__()
        rows, columns = torch.triu_indices(texture, texture)
        self.dim, self.focus, self.shares = 2 * width + len(rows), focus, shares
        self.register_buffer("upper", rows * texture + columns, persistent=False)
        # Only its direction counts. Starting short, it turns toward the lesions whatever the seed.
        self.lesion = nn.Parameter(0.2 * torch.randn(width) / width**0.5)
        self.texture = nn.Parameter(torch.randn(width, texture) / width**0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        with torch.autocast(tokens.device.type, enabled=False):
            patches = tokens[:, 1:].float()
            sickness = (patches @ self.lesion[:, None]).mT
            attention = (self.focus * F.layer_norm(sickness, sickness.shape[-1:])).softmax(-1)
            projected = patches @ self.texture
            texture = matrix_root(projected.mT @ projected).flatten(1)[:, self.upper]
            parts = tokens[:, 0].float(), (attention @ patches)[:, 0], texture
            return torch.cat([weight * F.normalize(part) for weight, part in zip(self.shares, parts, strict=True)], 1)


class LesionBackbone(Backbone):
    has_tokens = True

    def __init__(self, weights: str, width: int, spec: EncoderSpec, pretrained: Pretrained) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {**_OPTIONS, **spec.options}
        self.width, self.preprocessing = width, Preprocessing(spec.size or 224, (0.5,) * 3, (0.5,) * 3)
        self.build_trunk = pretrained(weights, self.preprocessing.size)
        self.readout = LesionReadout(width, *(self.settings[key] for key in ("texture", "focus", "shares")))
        self.dim = self.readout.dim

    def options(self) -> dict[str, Any]:
        return self.settings

    def load(self) -> None:
        if not hasattr(self, "trunk"):  # importing timm takes as long as all else in a one-photo `predict`
            with torch.random.fork_rng([]):
                self.trunk = first_blocks(self.build_trunk(), self.settings["depth"]).requires_grad_(False).eval()

    def frozen(self, images: Tensor) -> Tensor:
        return self.trunk.forward_features(images)

    def trained(self, hidden: Tensor) -> Tensor:
        return self.readout(hidden)

    def ood_features(self, embeddings: Tensor) -> Tensor:
        # Lesions vary more within a crop than between crops.
        return torch.cat([embeddings[:, : self.width], embeddings[:, 2 * self.width :]], 1)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        return [self.frozen(images)[:, 1:].mT.unflatten(2, self.trunk.patch_embed.grid_size)]


base = partial(LesionBackbone, "vit_base_patch16_224.augreg2_in21k_ft_in1k", 768)
small = partial(LesionBackbone, "vit_small_patch16_224.augreg_in21k_ft_in1k", 384)
