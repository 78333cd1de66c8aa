"""What one look at a file tells: its digest, whether it decodes, its perceptual hash and its corners' colour."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewleaf.cache import Cache, key_of
from fewleaf.data.photos import DECODER, PhotoLike, UnreadablePhoto, digest_of, read_photo
from fewleaf.parallel import batched, thread_map
from fewleaf.progress import track

HASH_SIZE = 32  # pixels a side
_CORNER = 3


class Facts(NamedTuple):
    digest: str = ""
    corners: bytes = b""  # mean RGB of each corner
    perceptual_hash: bytes = b""  # grey, HASH_SIZE × HASH_SIZE
    error: str = ""


def inspect_photo(photo: PhotoLike) -> Facts:
    return look_at(photo)[0]


def look_at(photo: PhotoLike) -> tuple[Facts, Image.Image | None]:
    """Also gives the picture, with at least 128 pixels a side, to save decoding it again."""
    try:
        image = read_photo(photo, 4 * HASH_SIZE)
    except UnreadablePhoto as error:
        return Facts(error=error.cause), None
    small = image.resize((HASH_SIZE, HASH_SIZE), Image.Resampling.BILINEAR)
    edges = np.r_[:_CORNER, -_CORNER:0]
    corners = np.asarray(small)[edges][:, edges].reshape(2, _CORNER, 2, _CORNER, 3).mean((1, 3))
    return Facts(digest_of(photo), corners.round().astype(np.uint8).tobytes(), small.convert("L").tobytes()), image


def inspect_files(paths: Sequence[Path]) -> list[Facts]:
    cache = Cache("photos")
    keys = [stamp_of(path) for path in paths]
    known = {key: Facts(value[:32].hex(), value[32:44], value[44:]) for key, value in cache.get(keys).items()}
    new = {key: path for key, path in zip(keys, paths, strict=True) if key not in known}
    inspected = track(thread_map(inspect_photo, new.values()), "Checking photos", len(new))
    for batch in batched(zip(new, inspected, strict=True), 1000):
        known.update(batch)
        cache.put({key: bytes.fromhex(f.digest) + f.corners + f.perceptual_hash for key, f in batch if not f.error})
    return [known[key] for key in keys]


def stamp_of(path: Path) -> bytes:
    """A key that changes whenever the file does."""
    stamp = None
    with suppress(OSError):
        status = path.stat()
        stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return key_of(DECODER, os.path.abspath(path), stamp)
