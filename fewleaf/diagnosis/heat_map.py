"""Where in a photo the evidence for its diagnosis lies.

Gradients propose places, but a ViT also keeps notes on the whole photo in patches of soil or sky. So each place is then
hidden in turn, and keeps heat only as far as the answer suffers.
"""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from fewleaf.data.transforms import blur
from fewleaf.model.classifier import Classifier
from fewleaf.model.streaming import as_images, collect

_CELLS, _PLACES, _HIDDEN_SHARE = 14, 10, 0.15


@torch.no_grad()
def heat_map(classifier: Classifier, pixels: np.ndarray) -> np.ndarray:
    """(size, size) in 0..1 for `encoder.read`'s pixels: how much each place lifts the best class over the rest."""
    image = as_images(torch.tensor(pixels[None]))
    proposed = _gradient_map(classifier, image) * _contrast(image)
    smooth = blur(proposed[None, None], torch.tensor([len(pixels) / 56]))[0, 0]
    places, hot = _places(smooth), smooth >= smooth.quantile(1 - _HIDDEN_SHARE)
    masks = [(hot & (places.argmax(0) == at)).numpy() for at in range(_PLACES)]
    margins = margins_when_hidden(classifier, pixels, masks)
    losses = (margins[0] - margins[1:]).clamp_min(1e-3)
    heat = proposed.square() * (places * losses[:, None, None]).sum(0)
    return (heat / heat.max().clamp_min(1e-30)).numpy()


@torch.no_grad()
def margins_when_hidden(classifier: Classifier, pixels: np.ndarray, masks: list[np.ndarray]) -> Tensor:
    """The best class's lead in the whole photo, and then with each mask painted in the photo's median colour."""
    fill = np.median(pixels, (0, 1)).astype(np.uint8)
    photos = [pixels, *(np.where(mask[..., None], fill, pixels) for mask in masks)]
    logits = classifier.scores(collect(classifier.stream(photos, cached=False), len(photos)))
    best = logits[0].argmax()
    return logits[:, best] - logits.index_fill(1, best, -torch.inf).amax(1)


def _gradient_map(classifier: Classifier, image: Tensor) -> Tensor:
    """What four grids of patches, half a patch apart, agree on.

    Where the frozen stage gives tokens, a patch's share is its gradient times its difference from the mean patch.
    For any other model it is the size of the gradient at the pixels.
    """
    encoder, half = classifier.encoder, image.shape[-1] // (2 * _CELLS)
    shifts = [(right, -right, down, -down) for right in (0, half) for down in (0, half)]
    images = torch.cat([F.pad(image, shift, "replicate") for shift in shifts])
    tokens = encoder.backbone.has_tokens and not getattr(classifier.head, "uses_maps", False)
    source = encoder.infer(images, "tokens" if tokens else "images").float().cpu().requires_grad_()
    with torch.enable_grad():
        scores = classifier.scores(encoder.backbone.trained(source) if tokens else classifier(source))
        gradient = torch.autograd.grad((scores[:, scores[0].argmax()] - scores.mean(1)).sum(), source)[0]
    if tokens:
        side = int(source.shape[1] ** 0.5)
        patches, gradient = source[:, -(side**2) :], gradient[:, -(side**2) :]
        cells = (gradient * (patches - patches.mean(1, keepdim=True))).sum(-1).view(-1, 1, side, side)
    else:
        cells = F.adaptive_avg_pool2d(gradient.norm(dim=1, keepdim=True), _CELLS)
    moved = F.interpolate(cells, image.shape[-2:], mode="bilinear").relu()
    maps = torch.cat([F.pad(each, [-n for n in shift], "replicate") for each, shift in zip(moved, shifts, strict=True)])
    return (maps / maps.max().clamp_min(1e-30) + 1e-3).log().mean(0).exp()


def _contrast(image: Tensor) -> Tensor:
    """How far each pixel's colour is from those around it. A lesion is smaller than a patch, and this finds it there.

    The nearest of nine neighbourhoods' medians counts, so that the leaf's own edge doesn't stand out.
    """
    windows = F.pad(image[..., ::4, ::4], [9] * 4, "replicate").unfold(2, 15, 1).unfold(3, 15, 1).flatten(4)
    medians, side = windows.median(-1).values, windows.shape[2] - 4
    near = torch.cat([medians[..., y : y + side, x : x + side] for y in (0, 2, 4) for x in (0, 2, 4)])
    distances = (image - F.interpolate(near, image.shape[-2:])).square().sum(1, keepdim=True)
    return blur(distances.amin(0, keepdim=True), torch.ones(1))[0, 0].sqrt()


def _places(heat: Tensor) -> Tensor:
    """(places, size, size): each pixel's share in the hottest peaks that lie apart."""
    left, size, distances = heat.clone(), len(heat), []
    grid = torch.cartesian_prod(*[torch.arange(size) / size] * 2)
    for _ in range(_PLACES):
        distances.append((grid - grid[left.argmax()]).norm(dim=1).view(size, size))
        left[distances[-1] < 2 / _CELLS] = -1
    return (-60 * torch.stack(distances)).softmax(0)


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The photo, of any size, dimmed where it played no part, and magenta, which no leaf is, where it did."""
    stretched = Image.fromarray(heat.astype(np.float32)).resize(pixels.shape[1::-1], Image.Resampling.BILINEAR)
    strength = np.asarray(stretched)[..., None] ** 0.5
    return (pixels * (0.6 + 0.1 * strength) + np.array([200, 0, 200]) * strength).clip(0, 255).astype(np.uint8)


def colour_key() -> np.ndarray:
    """A strip of leaf green, under no heat at the left and the most at the right."""
    return overlay(np.full((20, 320, 3), (70, 135, 60), np.uint8), np.linspace(0, 1, 320)[None] ** 2)
