"""The backbone of `builtin`: a frozen ViT's middle, read out where the leaf looks diseased.

The class token describes the whole picture, in which a lesion is small. Two more summaries of the patches join it:
their mean under an attention that seeks disease, and their second moments, which describe texture.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.backbones.base import Backbone, BackboneSpec, Preprocessing, Pretrained
from fewleaf.backbones.vit_trunk import VitTrunk

DEPTH = 9  # blocks that run; later ones have traded texture for object identity
_TEXTURE, _FOCUS = 64, 2.0
_WEIGHTS = (0.8, 1.0, 1.2)  # class token, lesion, texture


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

    def __init__(self, width: int) -> None:
        super().__init__()
        rows, columns = torch.triu_indices(_TEXTURE, _TEXTURE)
        self.dim = 2 * width + len(rows)
        self.register_buffer("upper", rows * _TEXTURE + columns, persistent=False)
        # Only its direction counts. Starting short, it turns toward the lesions whatever the seed.
        self.lesion = nn.Parameter(0.2 * torch.randn(width) / width**0.5)
        self.texture = nn.Parameter(torch.randn(width, _TEXTURE) / width**0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        with torch.autocast(tokens.device.type, enabled=False):
            patches = tokens[:, 1:].float()
            sickness = (patches @ self.lesion[:, None]).mT
            attention = (_FOCUS * F.layer_norm(sickness, sickness.shape[-1:])).softmax(-1)
            projected = patches @ self.texture
            texture = matrix_root(projected.mT @ projected).flatten(1)[:, self.upper]
            parts = tokens[:, 0].float(), (attention @ patches)[:, 0], texture
            return torch.cat([weight * F.normalize(part) for weight, part in zip(_WEIGHTS, parts, strict=True)], 1)


class LesionBackbone(Backbone):
    def __init__(self, weights: str, width: int, cpu_batch: int, spec: BackboneSpec, pretrained: Pretrained) -> None:
        super().__init__()
        self.preprocessing, self.trains = Preprocessing(spec.size or 224, (0.5,) * 3, (0.5,) * 3), spec.blocks != 0
        self.trunk = pretrained.around(
            weights, lambda tensors: VitTrunk(tensors, width, DEPTH, self.preprocessing.size)
        )
        self.readout = LesionReadout(width).requires_grad_(self.trains)
        self.dim, self.cpu_batch = self.readout.dim, cpu_batch
        self.frozen_stage = ("trunk tokens", DEPTH) if self.trains else "embedding"

    def frozen(self, images: Tensor) -> Tensor:
        return self.trunk(images) if self.trains else self.readout(self.trunk(images))

    def trained(self, hidden: Tensor) -> Tensor:
        return self.readout(hidden) if self.trains else hidden

    def scene(self, embeddings: Tensor) -> Tensor:
        width = self.trunk.width  # lesions vary more within a crop than between crops
        return torch.cat([embeddings[:, :width], embeddings[:, 2 * width :]], 1)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        return [self.trunk(images)[:, 1:].mT.unflatten(2, (self.trunk.side, -1))]


# One photo keeps a CPU busy in ViT-B, and ViT-S needs a batch.
base = partial(LesionBackbone, "vit_base_patch16_224.augreg2_in21k_ft_in1k", 768, 1)
small = partial(LesionBackbone, "vit_small_patch16_224.augreg_in21k_ft_in1k", 384, 8)
