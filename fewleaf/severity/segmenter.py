"""Marking background, leaf and symptom in a photo.

A ridge regression on the backbone's patch features finds the leaf and its lesions roughly. A small network then
settles each pixel from that and from its colour relative to the rest of the same leaf, which cancels the lighting.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.backbones import EncoderSpec
from fewleaf.data.photos import PhotoLike, UnreadablePhoto, read_photo
from fewleaf.errors import FewleafError, require_at_least
from fewleaf.files import StrPath
from fewleaf.model.encoder import Encoder
from fewleaf.model.runtime import choose_runtime, seeded
from fewleaf.model.streaming import as_images
from fewleaf.progress import track
from fewleaf.severity.masks import BACKGROUND, SYMPTOM, read_mask, support_pairs

MAX_MASKS = 200
NO_LEAF = "no leaf found"
_INPUT, _WORKING_PIXELS = 448, 384 * 192
_RIDGE, _STEPS, _BATCH, _NOISE = 1.0, 200, 1024, 0.1
_LEAST_LEAF, _LEAST_LIKENESS = 0.01, 0.7


@dataclass(frozen=True)
class Measurement:
    severity: float | None = None  # symptom over leaf and symptom; None with an `error`
    leaf_share: float | None = None  # of the photo
    error: str | None = None
    mask: np.ndarray | None = field(default=None, repr=False)  # at the working size, about 74,000 pixels


class Seen(NamedTuple):
    colours: Tensor  # (3, height, width) in 0..1
    patches: Tensor  # (rows, columns, dim), of unit length


class SeverityEstimator:
    def __init__(self, *, seed: int = 0, device: str | None = None) -> None:
        require_at_least(0, seed=seed)
        spec = EncoderSpec("lesion-vit-small", size=_INPUT)  # ViT-B is slower, and no better here
        self.encoder, self.seed = Encoder(spec, choose_runtime(device), batch=1), seed

    def fit(self, support: StrPath | Sequence[tuple[Path, Path]], *, leaf_value: int | str | None = None) -> Self:
        """From a folder with images/ and masks/, or from (photo, mask) paths. `leaf_value`: 1, 2, green or red."""
        pairs = support if isinstance(support, list | tuple) else support_pairs(support)  # type: ignore[arg-type]
        if len(pairs) > MAX_MASKS:
            raise FewleafError(f"{len(pairs)} masks are over the limit of {MAX_MASKS}. Five to twenty are enough.")
        read = (read_mask(mask, photo, leaf_value) for photo, mask in pairs)
        masks = [_working(Image.fromarray(mask), Image.Resampling.NEAREST) for mask in read]
        labels = [torch.tensor(np.asarray(mask)).long() for mask in masks]
        counts = torch.cat([each.flatten() for each in labels]).bincount(minlength=3)
        if absent := [name for name, n in zip(("background", "leaf", "symptom"), counts, strict=True) if not n]:
            raise FewleafError(f"No mask in {pairs[0][1].parent} marks any {absent[0]}. Add one that does.")
        photos = track(zip(pairs, masks, strict=True), "Learning from masks", len(pairs))
        seen = [self._see(photo, mask.size) for (photo, _), mask in photos]
        self._fit_patches(seen, labels)
        with seeded(self.seed), torch.enable_grad():
            self._fit_pixels(torch.cat([self._features(each).flatten(0, 1) for each in seen]), labels, counts)
        return self

    def measure(self, photos: Iterable[PhotoLike]) -> Iterator[Measurement]:
        return map(self._measure, photos)

    @torch.no_grad()
    def _measure(self, photo: PhotoLike) -> Measurement:
        try:
            seen = self._see(photo)
        except UnreadablePhoto as error:
            return Measurement(error=error.cause)
        mask = self._pixels(self._features(seen)).argmax(-1)
        leaf = (mask != BACKGROUND).sum().item()
        if leaf < _LEAST_LEAF * mask.numel() or self.likeness(seen) < _LEAST_LIKENESS:
            return Measurement(error=NO_LEAF)
        return Measurement((mask == SYMPTOM).sum().item() / leaf, leaf / mask.numel(), mask=mask.byte().numpy())

    def likeness(self, seen: Seen) -> float:
        """How far the patches taken for leaf resemble the support's leaves: 0 as its backgrounds do, 1 fully."""
        patches = seen.patches[self._rough(seen.patches)[..., BACKGROUND] < 0.5]
        return (patches.mean(0) @ self._leaf_direction).item() if len(patches) else 0.0

    def _see(self, photo: PhotoLike, size: tuple[int, int] | None = None) -> Seen:
        image = read_photo(photo, _INPUT)
        tokens = self.encoder.infer(as_images(torch.tensor(self.encoder.read(image)[None])), "tokens")
        patches = F.normalize(tokens[0, 1:].float().cpu()).unflatten(0, (_INPUT // 16, -1))
        small = image.resize(size) if size else _working(image, Image.Resampling.BICUBIC)
        return Seen(as_images(torch.tensor(np.asarray(small)[None]))[0], patches)

    def _fit_patches(self, seen: list[Seen], labels: list[Tensor]) -> None:
        grid = seen[0].patches.shape[0], seen[0].patches.shape[1]
        shares = [
            F.adaptive_avg_pool2d(F.one_hot(each, 3).permute(2, 0, 1).float(), grid).flatten(1).T for each in labels
        ]
        patches, truth = torch.cat([each.patches.flatten(0, 1) for each in seen]), torch.cat(shares)
        centre, dim = patches.mean(0), patches.shape[1]
        leaf = patches[truth[:, BACKGROUND] <= truth[:, BACKGROUND].min().clamp_min(0.5)].mean(0)
        self._leaf_direction = leaf / leaf.square().sum()
        patches -= centre
        spread = patches.T @ patches / len(patches) + _RIDGE / dim * torch.eye(dim)
        self._weights = torch.linalg.solve(spread, patches.T @ truth / len(patches))
        self._offset = truth.mean(0) - centre @ self._weights

    def _rough(self, patches: Tensor) -> Tensor:
        """Each patch's share of the three classes."""
        return patches @ self._weights + self._offset

    def _features(self, seen: Seen) -> Tensor:
        """(height, width, 12)."""
        size = seen.colours.shape[1:]
        rough = F.interpolate(self._rough(seen.patches).permute(2, 0, 1)[None], size, mode="bilinear")[0]
        red, green, blue = logs = (seen.colours + 0.05).log()
        colour = torch.stack([logs.mean(0), 3 * (red - green), 2 * (blue - green)])
        leaf = rough[BACKGROUND] <= rough[BACKGROUND].min().clamp_min(0.3)
        colour -= colour[:, leaf].median(1).values[:, None, None]
        near = F.avg_pool2d(colour, 5, 1, 2, count_include_pad=False)
        around = F.avg_pool2d(colour[None, :, ::4, ::4], 9, 1, 4, count_include_pad=False)
        return torch.cat([colour, near, colour - F.interpolate(around, size, mode="bilinear")[0], 3 * rough]).permute(
            1, 2, 0
        )

    def _fit_pixels(self, features: Tensor, labels: list[Tensor], counts: Tensor) -> None:
        truth = torch.cat([each.flatten() for each in labels])
        self._pixels = nn.Sequential(nn.Linear(features.shape[1], 32), nn.ReLU(), nn.Linear(32, 3))
        optimizer = torch.optim.AdamW(self._pixels.parameters())
        # Rare classes are drawn more often, which offsets missing the symptoms that no mask showed.
        for step, rows in enumerate(torch.multinomial(counts.rsqrt()[truth], _STEPS * _BATCH, True).view(_STEPS, -1)):
            optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / _STEPS)
            optimizer.zero_grad()
            noisy = features[rows] + _NOISE * torch.randn(_BATCH, features.shape[1])
            F.cross_entropy(self._pixels(noisy), truth[rows]).backward()
            optimizer.step()


def _working(image: Image.Image, resampling: Image.Resampling) -> Image.Image:
    scale = (_WORKING_PIXELS / (image.width * image.height)) ** 0.5
    return image.resize((max(1, round(scale * image.width)), max(1, round(scale * image.height))), resampling)
