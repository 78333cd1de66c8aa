"""Augmentation of a whole batch at once, on any device, with each photo's own seeded draw.

torchvision draws one set of parameters for a whole batch, from the global random state, so it isn't used here.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.data.augment import Augmentation

_LUMA = (0.2989, 0.587, 0.114)


def augment(images: Tensor, how: Augmentation, seeds: Sequence[Sequence[int]]) -> Tensor:
    """(photos, 3, height, width) in 0..1, and one seed for each photo."""
    draws = np.stack([np.random.default_rng(seed).uniform(-1, 1, 13) for seed in seeds])
    flip, angle, zoom, x, y, *colours = torch.tensor(draws.T, dtype=images.dtype).to(images.device)
    scale = 1 - how.zoom * zoom.abs()
    shift = torch.stack([x, y], 1) * (1 - scale[:, None])
    images = warp(images, (flip + 1) / 2 < how.flip, angle * how.rotation, scale, shift)
    if how.colour:
        images = jitter(images, *(1 + how.colour * draw for draw in colours[:3]))
    if how.hue:
        images = shift_hue(images, how.hue * colours[3])
    if how.spoil:
        light, focus, stops, radius = ((draw + 1) / 2 for draw in colours[4:])
        images = expose(images, torch.where(light < how.spoil, 2 ** (2.5 * stops - 1.5), 1))
        images = blur(images, torch.where(focus < how.spoil, 0.5 + 2 * radius, 0))
    return images


def warp(images: Tensor, flip: Tensor, degrees: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    angle, mirror = degrees * (math.pi / 180), 1 - 2 * flip.to(images.dtype)
    cos, sin = angle.cos() * scale, angle.sin() * scale
    matrix = torch.stack([mirror * cos, -mirror * sin, shift[:, 0], sin, cos, shift[:, 1]], 1).view(-1, 2, 3)
    return F.grid_sample(images, F.affine_grid(matrix, list(images.shape), align_corners=False), align_corners=False)


def expose(images: Tensor, gain: Tensor) -> Tensor:
    return (images * gain.view(-1, 1, 1, 1)).clamp_(0, 1)


def blur(images: Tensor, sigma: Tensor) -> Tensor:
    """A Gaussian blur of square images, with each one's standard deviation in pixels."""
    at = torch.arange(images.shape[-1], device=images.device)
    kernels = (
        (-0.5 * ((at - at[:, None]) / sigma.clamp_min(1e-3).view(-1, 1, 1, 1)).square()).clamp_min(-30).softmax(-1)
    )
    return kernels @ images @ kernels.mT


def jitter(images: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    images = expose(images, brightness)
    images = _grey(images).mean((2, 3), keepdim=True).lerp(images, contrast.view(-1, 1, 1, 1)).clamp_(0, 1)
    return _grey(images).lerp(images, saturation.view(-1, 1, 1, 1)).clamp_(0, 1)


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    rising = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, rising) / chroma.clamp_min(1e-8) + 6 * turns.view(-1, 1, 1, 1)
    sector = torch.cat([sixths + 5, sixths + 3, sixths + 1], 1)
    sector -= 6 * (sector / 6).floor_()
    return value - chroma * torch.minimum(sector, 4 - sector).clamp_(0, 1)


def _grey(images: Tensor) -> Tensor:
    return images[:, :1] * _LUMA[0] + images[:, 1:2] * _LUMA[1] + images[:, 2:] * _LUMA[2]
