"""Where in a photo the evidence for its diagnosis lies."""

import math

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from fewleaf.model.classifier import Classifier
from fewleaf.model.streaming import as_images

_CELLS = 14


def heat_map(classifier: Classifier, pixels: np.ndarray) -> np.ndarray:
    """(size, size) in 0..1 for `encoder.read`'s pixels: how much each place lifts the best class over the rest.

    Where the frozen stage gives tokens, a patch's share is its gradient times its difference from the mean patch.
    For any other model it is the size of the gradient at the pixels.
    """
    encoder, images = classifier.encoder, as_images(torch.tensor(pixels[None]))
    tokens = encoder.backbone.has_tokens and not getattr(classifier.head, "uses_maps", False)
    source = encoder.infer(images, "tokens" if tokens else "images").float().cpu().requires_grad_()
    with torch.enable_grad():
        scores = classifier.scores(encoder.backbone.trained(source) if tokens else classifier(source))[0]
        gradient = torch.autograd.grad(scores.max() - scores.mean(), source)[0]
    if tokens:
        side = math.isqrt(source.shape[1])
        patches = source.detach()[0, -(side**2) :]
        heat = (gradient[0, -(side**2) :] * (patches - patches.mean(0))).sum(-1).relu().view(1, 1, side, side)
    else:
        heat = F.adaptive_avg_pool2d(gradient.square().sum(1, keepdim=True), _CELLS)
    heat = F.interpolate(heat, pixels.shape[:2], mode="bilinear")[0, 0]
    return (heat / heat.max().clamp_min(1e-30)).numpy()


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The photo, of any size, dimmed where it played no part, and magenta, which no leaf is, where it did."""
    stretched = Image.fromarray(heat.astype(np.float32)).resize(pixels.shape[1::-1], Image.Resampling.BILINEAR)
    strength = np.asarray(stretched)[..., None] ** 0.5
    return (pixels * (0.6 + 0.1 * strength) + np.array([200, 0, 200]) * strength).clip(0, 255).astype(np.uint8)


def colour_key() -> np.ndarray:
    """A strip of leaf green, under no heat at the left and the most at the right."""
    return overlay(np.full((20, 320, 3), (70, 135, 60), np.uint8), np.linspace(0, 1, 320)[None] ** 2)
