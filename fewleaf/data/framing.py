"""Which part of a photo the model sees."""

import base64
import io

import numpy as np
from PIL import Image

from fewleaf.data.photos import PhotoLike, read_photo

CROPS = ("none", "centre", "leaf")
_MARGIN = 0.08  # a tight crop cuts off lesions on the leaf's edge


def read_square(photo: PhotoLike, size: int, crop: str = "none") -> np.ndarray:
    """(size, size, 3) uint8. By default the photo is squashed, since a crop can cut the lesion off."""
    image = read_photo(photo, 2 * size if crop == "leaf" else size)
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, crop_box(image, crop), reducing_gap=3))


def crop_box(image: Image.Image, crop: str) -> tuple[float, float, float, float] | None:
    return leaf_box(image) if crop == "leaf" else centre_box(image) if crop == "centre" else None


def centre_box(image: Image.Image) -> tuple[float, float, float, float]:
    (width, height), side = image.size, min(image.size)
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def leaf_box(image: Image.Image) -> tuple[float, float, float, float] | None:
    """The box around the pixels that are yellow to green, or None if there are hardly any."""
    side = 64
    hue, saturation, value = np.asarray(image.resize((side, side)).convert("HSV")).transpose(2, 0, 1) / 255
    rows, columns = np.nonzero((hue > 0.08) & (hue < 0.47) & (saturation > 0.25) & (value > 0.1))
    if len(rows) < 0.01 * side**2:
        return None
    low, high = (np.percentile(np.c_[columns, rows], [0.5, 99.5], axis=0) + np.array([[0], [1]])) / side
    box = np.clip([low - _MARGIN * (high - low), high + _MARGIN * (high - low)], 0, 1) * image.size
    return tuple(box.ravel().tolist())


def thumbnail(photo: PhotoLike, side: int) -> str:
    """A base64 JPEG."""
    image = read_photo(photo, side)
    small = image.resize([max(1, round(side * length / max(image.size))) for length in image.size])
    return base64.b64encode(encoded(small, quality=80)).decode()


def encoded(image: Image.Image | np.ndarray, format: str = "JPEG", **options: int) -> bytes:
    """A file that holds pixels only: no EXIF, and so no GPS position."""
    Image.fromarray(np.asarray(image)).save(file := io.BytesIO(), format, **options)
    return file.getvalue()
