"""Photos through a network: decoded on threads, in batches, and past the cache."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from fewleaf.cache import Cache, key_of
from fewleaf.data.collection import Photo
from fewleaf.data.photos import PhotoLike, UnreadablePhoto, as_bytes, digest_of
from fewleaf.errors import FewleafError
from fewleaf.model.stored import tensor_bytes
from fewleaf.parallel import thread_map
from fewleaf.progress import track

if TYPE_CHECKING:
    from fewleaf.model.encoder import Encoder


def as_images(pixels: Tensor) -> Tensor:
    """(photos, size, size, 3) uint8 -> (photos, 3, size, size) in 0..1."""
    return pixels.permute(0, 3, 1, 2).contiguous() / 255


def checked_bytes(photo: Photo) -> bytes:
    """Bytes that are sure to have the digest under which their results are cached."""
    content = photo.path.read_bytes()
    if hashlib.sha256(content).hexdigest() != photo.digest:
        raise FewleafError(f"{photo.path} changed while fewleaf was running. Run the command again.")
    return content


def stream(
    photos: Iterable[Photo | PhotoLike], encoder: "Encoder", compute: Callable[[Tensor], Tensor], base: bytes | None
) -> Iterator[Tensor | UnreadablePhoto]:
    """`compute` of each photo, as a float32 vector on the CPU. With a `base` key, results are cached."""
    cache = Cache("features") if base else None

    def load(photo: Photo | PhotoLike) -> tuple[bytes, Any]:
        try:
            key = _key(base, photo) if cache else b""
            if cache and (value := cache.get([key]).get(key)):
                return key, torch.frombuffer(bytearray(value), dtype=torch.float32)
            return key, encoder.read(checked_bytes(photo) if isinstance(photo, Photo) else photo)
        except UnreadablePhoto as error:
            return b"", error

    for batch in _until_full(thread_map(load, map(as_bytes, photos)), encoder.batch):
        keys, items = map(list, zip(*batch, strict=True))
        if new := [at for at, item in enumerate(items) if isinstance(item, np.ndarray)]:
            pixels = torch.from_numpy(np.stack([items[at] for at in new])).to(encoder.runtime.device)
            for at, output in zip(new, compute(as_images(pixels)).float().cpu(), strict=True):
                items[at] = output
            if cache:
                cache.put({keys[at]: tensor_bytes(items[at]) for at in new})
        yield from items


def embed_together(encoders: Sequence["Encoder"], photos: Sequence[Photo | PhotoLike]) -> list[Tensor]:
    """Each encoder's `embed`. A frozen stage that several share, as a recipe's seeds do, runs once for the cache."""
    sharing = defaultdict(list)
    for encoder in encoders:
        sharing[encoder.key("tokens") if encoder.frozen_feature == "tokens" else encoder].append(encoder)
    for family in sharing.values():
        if len(family) > 1:
            _fill_cache(family, photos)
    return [encoder.embed(photos) for encoder in encoders]


def _fill_cache(family: Sequence["Encoder"], photos: Sequence[Photo | PhotoLike]) -> None:
    def compute(images: Tensor) -> Tensor:
        tokens = family[0].infer(images, "tokens")
        return torch.stack([each.pool(tokens) for each in family], 1)

    cache, bases = Cache("features"), [each.key("pooled") for each in family]
    keys = [[_key(base, photo) for base in bases] for photo in photos]
    held = cache.holds([key for own in keys for key in own])
    new = [at for at, own in enumerate(keys) if not held.issuperset(own)]
    outputs = track(stream((photos[at] for at in new), family[0], compute, None), "Embedding", len(new))
    for at, rows in zip(new, outputs, strict=True):
        if isinstance(rows, Tensor):
            cache.put(dict(zip(keys[at], map(tensor_bytes, rows), strict=True)))


def _key(base: bytes | None, photo: Photo | PhotoLike) -> bytes:
    return key_of(base, photo.digest if isinstance(photo, Photo) else digest_of(photo))


def collect(rows: Iterable[Tensor | UnreadablePhoto], count: int) -> Tensor:
    found = []
    for row in track(rows, "Embedding", count):
        if isinstance(row, UnreadablePhoto):
            raise row
        found.append(row)
    return torch.stack(found)


def _until_full(loaded: Iterable[tuple[bytes, Any]], size: int) -> Iterator[list[tuple[bytes, Any]]]:
    """Batches that hold `size` decoded photos, besides the cached and unreadable ones between them."""
    batch, decoded = [], 0
    for item in loaded:
        batch.append(item)
        decoded += isinstance(item[1], np.ndarray)
        if decoded in (0, size) or len(batch) > 100 * size:
            yield batch
            batch, decoded = [], 0
    if batch:
        yield batch
