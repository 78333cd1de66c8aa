"""One layer's tokens, read out where the leaf looks diseased.

The class token describes the whole picture, in which a lesion is small. Two more summaries of the patches join it:
their means under attentions that seek disease, and their second moments, which describe texture.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def matrix_root(matrices: Tensor) -> Tensor:
    """Near the square root of each matrix over its trace, by Newton-Schulz steps, which export and differentiate."""
    identity = torch.eye(matrices.shape[-1], device=matrices.device)
    root, inverse = matrices / (matrices * identity).sum((-2, -1), keepdim=True), identity
    for _ in range(7):
        step = 1.5 * identity - 0.5 * inverse @ root
        root, inverse = root @ step, step @ inverse
    return root


class LesionReadout(nn.Module):
    """It learns a vector for each attention head, and one projection. `shares` weigh its three summaries.

    With a `texture_focus`, the moments are a covariance under one more attention, which can discount the background.
    """

    upper: Tensor
    focus: Tensor

    def __init__(
        self, width: int, heads: int, texture: int, focus: float, texture_focus: float, shares: Sequence[float]
    ) -> None:
        super().__init__()
        rows, columns = torch.triu_indices(texture, texture)
        self.sizes, self.shares = (width, heads * width, len(rows)), shares
        self.has_focused_texture = bool(texture_focus)
        focuses = [focus] * heads + [texture_focus] * self.has_focused_texture
        self.register_buffer("focus", torch.tensor(focuses)[:, None], persistent=False)
        self.register_buffer("upper", rows * texture + columns, persistent=False)
        # Only their direction counts. Starting short, they turn toward the lesions whatever the seed.
        self.lesion = nn.Parameter(0.2 * torch.randn(len(focuses) * width) / width**0.5)
        self.texture = nn.Parameter(torch.randn(width, texture) / width**0.5)

    def forward(self, class_token: Tensor, patches: Tensor) -> Tensor:
        """(photos, width) and (photos, patches, width) -> (photos, sum(sizes))."""
        sickness = (patches @ self.lesion.view(-1, patches.shape[-1]).T).mT
        attention = (self.focus * F.layer_norm(sickness, sickness.shape[-1:])).softmax(-1)
        projected = patches @ self.texture
        if self.has_focused_texture:
            attention, weights = attention[:, :-1], attention[:, -1:]
            projected = (projected - weights @ projected) * (weights.mT + 1e-12).sqrt()
        texture = matrix_root(projected.mT @ projected).flatten(1)[:, self.upper]
        parts = class_token, F.normalize(attention @ patches, dim=-1).flatten(1), texture
        return torch.cat([weight * F.normalize(part) for weight, part in zip(self.shares, parts, strict=True)], 1)
