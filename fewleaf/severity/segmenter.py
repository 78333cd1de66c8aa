"""Marking background, leaf and symptom in a photo.

A ridge regression on the backbone's patch features finds the leaf and its lesions roughly. A small network then
settles each pixel from that and from its colour relative to the rest of the same leaf, which cancels the lighting.
Last, each lesion's edge is redrawn by its own contrast.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.adamw import adamw

from fewleaf.backbones import EncoderSpec
from fewleaf.data.photos import PhotoLike, UnreadablePhoto, as_bytes, pixel_count, read_photo
from fewleaf.errors import FewleafError, option, require_at_least
from fewleaf.files import StrPath
from fewleaf.model.encoder import Encoder
from fewleaf.model.runtime import choose_runtime, seeded
from fewleaf.model.streaming import as_images
from fewleaf.parallel import THREADS, batched, thread_map
from fewleaf.progress import track
from fewleaf.severity.edges import redraw_edges, without_lines
from fewleaf.severity.masks import BACKGROUND, LEAF, SYMPTOM, read_mask, support_pairs
from fewleaf.severity.measurement import NO_LEAF, Measurement, leaf_parts, leaf_shares, lesion_parts, lesion_sizes
from fewleaf.severity.zoom import MOST_ZOOM, look_closer

MAX_MASKS = 200
_INPUT, _WORKING_PIXELS = 288, 384 * 192
_RIDGE, _STEPS, _BATCH, _NOISE, _DECAY, _SYMPTOM_ODDS = 2.0, 300, 1024, 0.1, 0.5, 0.12
_LEAST_LEAF, _LEAST_LIKENESS, _LEAST_ZOOM = 0.01, 0.7, 1.6


class Read(NamedTuple):
    square: np.ndarray  # for the encoder
    small: np.ndarray  # at the working size
    pixels: int  # in the file
    photo: PhotoLike


class Seen(NamedTuple):
    colours: Tensor  # (3, height, width)
    patches: Tensor  # (rows, columns, dim), of unit length
    read: Read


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
        photos, labels = list(thread_map(self._read, (photo for photo, _ in pairs))), []
        for (photo, mask), read in zip(pairs, photos, strict=True):
            drawn = Image.fromarray(read_mask(mask, photo, leaf_value))
            labels.append(
                torch.tensor(np.asarray(drawn.resize(read.small.shape[1::-1], Image.Resampling.NEAREST))).long()
            )
        counts = torch.cat([each.flatten() for each in labels]).bincount(minlength=3)
        if absent := [name for name, n in zip(("background", "leaf", "symptom"), counts, strict=True) if not n]:
            raise FewleafError(f"No mask in {pairs[0][1].parent} marks any {absent[0]}. Add one that does.")
        seen = list(track(self._see(photos), "Learning from masks", len(pairs)))
        self._fit_patches(seen, labels)
        with seeded(self.seed), torch.enable_grad():
            self._fit_pixels(torch.cat([self._features(each).flatten(0, 1) for each in seen]), labels)
        self._fit_shapes([each.numpy() for each in labels])
        return self

    def measure(
        self, photos: Iterable[PhotoLike], *, pixels_per_cm: float | None = None, dpi: float | None = None
    ) -> Iterator[Measurement]:
        """Either scale, in the pixels of the photos as they are given, adds areas in cm²."""
        named, given = tee(photos)
        found = zip(named, self._measure(given, scale_of(pixels_per_cm, dpi)), strict=True)
        return (replace(each, path=photo) if isinstance(photo, str | PathLike) else each for photo, each in found)

    def _measure(self, photos: Iterable[PhotoLike], scale: float | None) -> Iterator[Measurement]:
        for batch in batched(thread_map(self._try_read, map(as_bytes, photos)), 4 * THREADS):
            seen = self._see(each for each in batch if isinstance(each, Read))
            for each in batch:
                yield self._measurement(next(seen), scale) if isinstance(each, Read) else Measurement(error=each)

    def _measurement(self, seen: Seen, scale: float | None) -> Measurement:
        mask = self._mark(seen)
        if np.count_nonzero(mask) < _LEAST_LEAF * mask.size or self.likeness(seen) < _LEAST_LIKENESS:
            return Measurement(error=NO_LEAF)
        parts, photo, pixels = leaf_parts(mask), seen.read.photo, seen.read.pixels
        if (
            parts.any()
            and (zoom := min(MOST_ZOOM, (self._usual_share / leaf_shares(parts).mean()) ** 0.5)) > _LEAST_ZOOM
        ):
            image = read_photo(photo, round(zoom * 2 * _INPUT))
            mask = look_closer(image, parts, self._usual_share, zoom, self._marks)
        return Measurement.of(mask, scale and pixels / scale**2, self._least_lesion)

    def _marks(self, photos: Iterable[PhotoLike]) -> Iterator[np.ndarray]:
        return map(self._mark, self._see(map(self._read, photos)))

    @torch.no_grad()
    def _mark(self, seen: Seen) -> np.ndarray:
        mask = self._pixels(self._features(seen)).numpy().argmax(-1).astype(np.uint8)
        tidy = without_lines if self._drops_lines else np.asarray
        return tidy(redraw_edges(tidy(mask), seen.colours.numpy()))

    def likeness(self, seen: Seen) -> float:
        """How far the patches taken for leaf resemble the support's leaves: 0 as its backgrounds do, 1 fully."""
        patches = seen.patches[self._rough(seen.patches)[..., BACKGROUND] < 0.5]
        return (patches.mean(0) @ self._leaf_direction).item() if len(patches) else 0.0

    def _read(self, photo: PhotoLike) -> Read:
        image = read_photo(photo, 2 * _INPUT)
        return Read(self.encoder.read(image), np.asarray(_working(image)), pixel_count(photo), photo)

    def _try_read(self, photo: PhotoLike) -> Read | str:
        try:
            return self._read(photo)
        except UnreadablePhoto as error:
            return error.cause

    def _see(self, photos: Iterable[Read]) -> Iterator[Seen]:
        for batch in batched(photos, 4 * THREADS):
            tokens = self.encoder.infer(as_images(torch.tensor(np.stack([each.square for each in batch]))), "tokens")
            for each, own in zip(batch, tokens.float().cpu(), strict=True):
                patches = F.normalize(own[1:]).unflatten(0, (_INPUT // 16, -1))
                yield Seen(_opponent(each.small), patches, each)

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
        """(height, width, 10): colour against the leaf's and against its surroundings', redness, and the rough map."""
        colour, size = seen.colours, seen.colours.shape[1:]
        rough = F.interpolate(self._rough(seen.patches).permute(2, 0, 1)[None], size, mode="bilinear")[0]
        background = rough[BACKGROUND, ::3, ::3]
        usual = colour[:, ::3, ::3][:, background <= background.min().clamp_min(0.3)].median(1).values[:, None, None]
        around = F.avg_pool2d(colour[None, :, ::4, ::4], 5, 1, 2, count_include_pad=False)
        around = F.interpolate(around, size, mode="bilinear")[0]
        return torch.cat([colour - usual, colour - around, colour[1:2] / 2, 3 * rough]).permute(1, 2, 0).contiguous()

    def _fit_shapes(self, masks: list[np.ndarray]) -> None:
        # Lines of symptom colour are mostly veins and the leaf's rim, unless the masks mark such fine symptoms.
        solid = sum((without_lines(mask) == SYMPTOM).sum() for mask in masks)
        self._drops_lines = solid > 0.9 * sum((mask == SYMPTOM).sum() for mask in masks)
        sizes = [lesion_sizes(mask) / max(1, np.count_nonzero(mask)) for mask in masks]
        self._least_lesion = float(np.quantile(np.concatenate(sizes), 0.1))
        shares = np.concatenate([leaf_shares(leaf_parts(mask)) for mask in masks])
        self._usual_share = float(np.median(shares)) if len(shares) else 0.0

    def _fit_pixels(self, features: Tensor, labels: list[Tensor]) -> None:
        truth, chances = torch.cat([each.flatten() for each in labels]), _chances([each.numpy() for each in labels])
        self._pixels = nn.Sequential(nn.Linear(features.shape[1], 64), nn.ReLU(inplace=True), nn.Linear(64, 3))
        # AdamW as a function: the class imports torch's compiler, which takes longer than this whole fit.
        weights: list[Tensor] = list(self._pixels.parameters())
        means, squares = ([torch.zeros_like(each) for each in weights] for _ in range(2))
        steps = [torch.tensor(0.0) for _ in weights]
        for step, rows in enumerate(torch.multinomial(chances, _STEPS * _BATCH, True).view(_STEPS, -1)):
            noisy = features[rows] + _NOISE * torch.randn(_BATCH, features.shape[1])
            slopes = list(torch.autograd.grad(F.cross_entropy(self._pixels(noisy), truth[rows]), weights))
            with torch.no_grad():
                adamw(
                    weights, slopes, means, squares, [], steps, lr=0.02 * (1 - step / _STEPS), weight_decay=_DECAY,
                    beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
                )  # fmt: skip


def scale_of(pixels_per_cm: float | None, dpi: float | None) -> float | None:
    require_at_least(1, pixels_per_cm=pixels_per_cm, dpi=dpi)
    if pixels_per_cm and dpi:
        raise FewleafError(f"Give {option('pixels_per_cm')} or {option('dpi')}, not both.")
    return dpi / 2.54 if dpi else pixels_per_cm


def _opponent(pixels: np.ndarray) -> Tensor:
    """(height, width, 3) of RGB -> (3, height, width) of lightness, redness and blueness, as logs."""
    red, green, blue = logs = 1.375 * (as_images(torch.tensor(pixels[None]))[0] + 0.2).log()  # 0.2 calms the shadows
    return torch.stack([logs.mean(0), 4 * (red - green), 2 * (blue - green)])


def _chances(masks: list[np.ndarray]) -> Tensor:
    """How often each pixel is drawn: a small lesion as often as a large one, and rare classes more than their share."""
    truth = np.concatenate([mask.ravel() for mask in masks])
    counts, lesions = np.bincount(truth), [lesion_parts(mask).ravel() for mask in masks]
    evenly = np.concatenate([1 / np.bincount(each).clip(30)[each[each > 0]] for each in lesions])
    chances = (counts**-0.5)[truth]
    chances[truth == SYMPTOM] = (
        evenly / evenly.sum() * counts[LEAF] ** 0.5 * max(_SYMPTOM_ODDS, counts[SYMPTOM] / counts[LEAF])
    )
    return torch.from_numpy(chances)


def _working(image: Image.Image) -> Image.Image:
    scale = (_WORKING_PIXELS / (image.width * image.height)) ** 0.5
    return image.resize((max(1, round(scale * image.width)), max(1, round(scale * image.height))))
