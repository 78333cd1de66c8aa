"""Running photos through a backbone that is not training."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor, nn

from fewleaf import __version__
from fewleaf.cache import Cache, key_of
from fewleaf.data.collection import Photo
from fewleaf.data.framing import read_square
from fewleaf.data.photos import DECODER, PhotoLike, UnreadablePhoto, digest_of
from fewleaf.errors import FewleafError
from fewleaf.model.device import Device
from fewleaf.model.model import Model, tensor_bytes
from fewleaf.parallel import thread_map
from fewleaf.progress import track

BATCH = {"mps": 16, "cuda": 50}


def as_images(pixels: Tensor) -> Tensor:
    """(photos, size, size, 3) uint8 -> (photos, 3, size, size) in 0..1."""
    return pixels.permute(0, 3, 1, 2).contiguous() / 255


class Embedder:
    """A fast, read-only copy of a model."""

    def __init__(self, model: Model, device: Device) -> None:
        self.model, self.device, self.size = model, device, model.preprocessing.size
        self.batch = BATCH.get(device.place.type, model.backbone.cpu_batch)

    @cached_property
    def copy(self) -> Model:
        # Autocast would convert these weights again for every batch.
        layers = [layer for layer in self.model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        cast = {
            id(weight): nn.Parameter(weight.detach().to(self.device.place, self.device.dtype))
            for layer in layers
            for weight in layer.parameters(recurse=False)
        }
        return self.device.host(deepcopy(self.model, cast)).requires_grad_(False).eval()

    def read(self, photo: PhotoLike | IO[bytes]) -> np.ndarray:
        return read_square(photo, self.size, self.model.preprocessing.crop)

    def read_checked(self, photo: Photo) -> np.ndarray:
        """Pixels that are sure to belong to the digest under which their results are cached."""
        content = photo.path.read_bytes()
        if hashlib.sha256(content).hexdigest() != photo.digest:
            raise FewleafError(f"{photo.path} changed while fewleaf was running. Run the command again.")
        return self.read(io.BytesIO(content))

    def key(self, *, frozen_only: bool = False) -> tuple:
        """Everything besides the photo that decides a result, down to its rounding."""
        identity = self.model.identity(frozen_only=frozen_only)
        return (
            __version__,
            DECODER,
            str(torch.__version__),
            self.device.name,
            self.device.precision,
            self.batch,
            identity,
        )

    def run(self, images: Tensor, stage: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """`stage` (the whole model by default) on images in 0..1.

        Kernels round differently for each batch size, so every batch is padded to one size.
        """
        stage = self.copy if stage is None else stage
        try:
            with torch.no_grad(), self.device.autocast():
                parts = self.model.preprocessing.normalise(images).split(self.batch)
                padded = (torch.cat([part, part.new_zeros(self.batch - len(part), *part.shape[1:])]) for part in parts)
                return torch.cat([stage(part) for part in padded])[: len(images)]
        except torch.OutOfMemoryError:
            if self.batch == 1:
                raise
        self.batch //= 2
        return self.run(images, stage)

    def embed(self, photos: Sequence[Photo | PhotoLike]) -> Tensor:
        """(photos, dim), through the cache. An unreadable photo is an error."""
        rows = []
        for row in track(self.stream(photos, cached=True), "Embedding", len(photos)):
            if isinstance(row, UnreadablePhoto):
                raise row
            rows.append(row)
        return torch.stack(rows)

    def stream(self, photos: Iterable[Photo | PhotoLike], *, cached: bool) -> Iterator[Tensor | UnreadablePhoto]:
        """For each photo in turn, a float32 vector on the CPU or the reason why not. Memory stays constant."""
        cache, base = (Cache("features"), self.key()) if cached else (None, None)

        def load(photo: Photo | PhotoLike) -> tuple[bytes, Any]:
            try:
                key = key_of(base, photo.digest if isinstance(photo, Photo) else digest_of(photo)) if cache else b""
                if cache and (value := cache.get([key]).get(key)):
                    return key, torch.frombuffer(bytearray(value), dtype=torch.float32)
                return key, self.read_checked(photo) if isinstance(photo, Photo) else self.read(photo)
            except UnreadablePhoto as error:
                return b"", error

        for batch in _until_full(thread_map(load, photos), self.batch):
            keys, items = map(list, zip(*batch, strict=True))
            if new := [at for at, item in enumerate(items) if isinstance(item, np.ndarray)]:
                pixels = torch.from_numpy(np.stack([items[at] for at in new])).to(self.device.place)
                outputs = self.run(as_images(pixels)).float().cpu()
                for at, output in zip(new, outputs, strict=True):
                    items[at] = output
                if cache:
                    cache.put({keys[at]: tensor_bytes(items[at]) for at in new})
            yield from items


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
