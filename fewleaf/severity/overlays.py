"""Photos with their symptoms outlined."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation

from fewleaf.data.photos import PhotoLike, digest_of, read_photo
from fewleaf.files import atomic
from fewleaf.outputs import OVERLAY, Kind, check_file
from fewleaf.severity.masks import LEAF, SYMPTOM
from fewleaf.severity.measurement import Leaf


def overlay_paths(photos: Sequence[Path], folder: Path, overwrite: bool) -> dict[Path, Path]:
    """Where each photo's overlay goes. The overlay of another photo with the same name is not replaced."""
    top = os.path.commonpath([os.path.abspath(photo.parent) for photo in photos])
    places = {photo: folder / f"{os.path.relpath(photo, top)}{OVERLAY}" for photo in photos}
    for photo, place in places.items():
        check_file(place, Kind(f"overlay of {photo}", partial(_shows, photo)), "overlays", overwrite=overwrite)
    return places


def write_overlay(photo: Path, mask: np.ndarray, place: Path, numbered: Sequence[Leaf] = ()) -> None:
    with atomic(place) as scratch:
        overlay(photo, mask, numbered).save(scratch, "JPEG", quality=90, comment=digest_of(photo))


def overlay(photo: PhotoLike, mask: np.ndarray, numbered: Sequence[Leaf] = ()) -> Image.Image:
    """At twice the mask's size: the background dimmed, and symptoms outlined in magenta so that they stay visible."""
    size = (2 * mask.shape[1], 2 * mask.shape[0])
    pixels, mask = np.array(read_photo(photo, min(size)).resize(size)), mask.repeat(2, 0).repeat(2, 1)
    pixels[mask < LEAF] //= 3
    pixels[binary_dilation(mask == SYMPTOM, iterations=2) & (mask != SYMPTOM)] = (255, 0, 255)
    image = Image.fromarray(pixels)
    for number, leaf in enumerate(numbered, 1):
        centre = leaf.leaf_x * size[0], leaf.leaf_y * size[1]
        ImageDraw.Draw(image).text(
            centre, str(number), anchor="mm", font_size=max(size) // 40, stroke_width=2, stroke_fill="black"
        )
    return image


def _shows(photo: Path, place: Path) -> bool:
    return digest_of(photo).encode() in place.read_bytes()
