"""Decoding one photo to upright sRGB."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    Image,
    ImageCms,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)
from pillow_heif import HeifImageFile

from fewleaf.errors import FewleafError
from fewleaf.files import StrPath

PhotoLike = StrPath | bytes | IO[bytes] | Image.Image | np.ndarray
DECODER = (2, Image.__version__)  # part of every cache key: raise the number when decoding changes
MAX_PIXELS = 500_000_000
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".heic", ".heif", ".avif"}
# Called directly: Image.open refuses 200-megapixel phones, and its limit is a global that is not ours to change.
_FORMATS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    WebPImagePlugin.WebPImageFile,
    TiffImagePlugin.TiffImageFile,
    BmpImagePlugin.BmpImageFile,
    AvifImagePlugin.AvifImageFile,
    HeifImageFile,
)
# These open as TIFF, but show a thumbnail or undeveloped sensor data.
CAMERA_RAW = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw", ".thm"}
_EXIF_ORIENTATION = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadablePhoto(FewleafError):
    def __init__(self, photo: object, cause: str) -> None:
        super().__init__(photo, cause)
        self.cause = cause

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


def is_photo(path: Path) -> bool:
    """Whether a file is meant as a photo, by its extension or else by its content."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES or suffix in CAMERA_RAW:
        return suffix in SUFFIXES
    with suppress(Exception), path.open("rb") as file:
        return _identify(file) is not None
    return False


def read_photo(photo: PhotoLike, at_least: int | None = None) -> Image.Image:
    """An upright RGB image. A JPEG is decoded at a reduced size that keeps `at_least` pixels a side."""
    image = decode(photo, at_least)
    srgb = _to_srgb(image)
    # Nothing in such a file says how many of its bits are used, and Pillow keeps only the top 8 of a colour.
    if (image.mode.startswith("I") or image.info.get("16-bit")) and np.asarray(srgb).max() <= 64:
        raise UnreadablePhoto(photo, "nearly black: 10-, 12- or 14-bit values in a 16-bit file; export it as 8-bit")
    return srgb


def as_bytes(photo: Any) -> Any:
    """An open file's whole content, which threads can share. Any other photo stays as it is."""
    if not hasattr(photo, "read"):
        return photo
    if photo.seekable():
        photo.seek(0)
    return photo.read()


def digest_of(photo: PhotoLike) -> str:
    """SHA-256 of a file's bytes, or of an image's pixels."""
    if isinstance(photo, Image.Image | np.ndarray):
        image = read_photo(photo)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
    with _opened(photo) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def decode(photo: PhotoLike, at_least: int | None = None) -> Image.Image:
    """An upright image in the file's own colour mode."""
    if isinstance(photo, np.ndarray):
        return _from_array(photo)
    with _opened(photo) as source:
        return _upright(source) if isinstance(source, Image.Image) else _decode_file(source, at_least)


def exif_turn(photo: StrPath) -> Image.Transpose | None:
    """What makes the file's stored pixels upright."""
    with _opened(photo) as file:
        image = _identify(file)
        return _turn(image) if image else None


def pixel_count(photo: PhotoLike) -> int:
    """Of a readable photo at its full size."""
    if isinstance(photo, np.ndarray):
        return photo.shape[0] * photo.shape[1]
    with _opened(photo) as source:
        image: Any = source if isinstance(source, Image.Image) else _identify(source)
        return image.width * image.height


def exif_tags(photo: PhotoLike, group: int) -> dict[int, Any]:
    """One group of tags, from the file's header. Empty if there is none, or if it is damaged."""
    with suppress(UnreadablePhoto), _opened(photo) as source:
        image: Any = source if isinstance(source, Image.Image) else _identify(source)
        return dict(Image.Image.getexif(image).get_ifd(group))  # PNG's own getexif decodes the pixels
    return {}


@contextmanager
def _opened(photo: Any) -> Iterator[Any]:
    try:
        if isinstance(photo, str | os.PathLike):
            with open(photo, "rb") as file:
                yield file
        else:
            yield photo if isinstance(photo, Image.Image) else io.BytesIO(as_bytes(photo))
    except Exception as error:  # decoders raise many kinds of error on damaged files
        cause = getattr(error, "strerror", None) or str(error)
        raise UnreadablePhoto(photo, "the file is cut short" if "truncated" in cause.lower() else cause) from None


def _decode_file(file: IO[bytes], at_least: int | None) -> Image.Image:
    _require_whole_boxes(file)
    image = _identify(file)
    if image is None:
        file.seek(0)
        start = file.read(64)
        if start.startswith(b"version https://git-lfs"):
            raise ValueError("a Git LFS pointer, not the photo; run `git lfs pull`")
        raise ValueError("not a JPEG, PNG, WebP, TIFF, BMP, HEIC or AVIF photo" if start else "the file is empty")
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width}×{image.height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")
    if at_least and image.format == "JPEG":
        image.draft(None, (at_least, at_least))
    image.info["16-bit"] = any(re.search(";16[BLN]", str(tile.args)) for tile in image.tile)
    return _upright(image)


def _require_whole_boxes(file: IO[bytes]) -> None:
    """HEIC and AVIF are rows of boxes that state their size. libheif paints the tiles of a cut one green."""
    at, end = 0, file.seek(0, os.SEEK_END)
    while at < end:
        file.seek(at)
        header = file.read(16)
        size = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        if size < 8 or (at == 0 and header[4:8] != b"ftyp"):
            return
        at += size
        if at > end and header[4:8] in (b"meta", b"mdat"):  # phones append other data, which is no box
            raise ValueError("the file is cut short")


def _identify(file: IO[bytes]) -> ImageFile.ImageFile | None:
    for image_format in _FORMATS:
        file.seek(0)
        start = file.read(48)
        file.seek(0)
        if image_format is WebPImagePlugin.WebPImageFile and start[8:12] != b"WEBP":
            continue  # its decoder would read the whole file before refusing it
        if image_format is AvifImagePlugin.AvifImageFile and not (start[4:8] == b"ftyp" and b"avif" in start):
            continue
        if image_format is HeifImageFile and start[4:8] != b"ftyp":
            continue
        with suppress(SyntaxError):
            return image_format(file)
    return None


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # malformed EXIF says nothing about the pixels
        return _UPRIGHT.get(image.getexif().get(_EXIF_ORIENTATION, 1))
    return None


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    turn = _turn(image)
    if turn is None:
        return image
    turned = image.transpose(turn)
    turned.info = {key: value for key, value in image.info.items() if key in ("icc_profile", "transparency", "16-bit")}
    return turned


def _from_array(array: np.ndarray) -> Image.Image:
    pixels = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))):
        raise UnreadablePhoto("array", f"expected (height, width) or (height, width, 3 or 4), got {array.shape}")
    top = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype == np.uint16 else 255
    if not 0 <= pixels.min() <= pixels.max() <= top:
        raise UnreadablePhoto("array", f"{pixels.dtype} values must lie in 0..{top}, got up to {pixels.max()}")
    return Image.fromarray(pixels if pixels.dtype == np.uint8 else (pixels * (255 / top)).round().astype(np.uint8))


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        image = _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    elif image.mode == "F":
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK") and (transform := _colour_transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(16)
def _colour_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    with suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" not in ImageCms.getProfileDescription(source):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)  # thread-safe
    return None
