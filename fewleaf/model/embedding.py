"""Running photos through a backbone that is not training."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from fewleaf import __version__
from fewleaf.cache import Cache, key_of
from fewleaf.data.collection import Photo
from fewleaf.data.photos import DECODER, read_square
from fewleaf.errors import FewleafError
from fewleaf.model.device import Device
from fewleaf.model.model import Model, tensor_bytes
from fewleaf.parallel import batched, thread_map
from fewleaf.progress import track

BATCH = {"cpu": 4, "mps": 16, "cuda": 50}


def read_checked(photo: Photo, size: int) -> np.ndarray:
    """Pixels that are sure to belong to the digest under which their results are cached."""
    content = photo.path.read_bytes()
    if hashlib.sha256(content).hexdigest() != photo.digest:
        raise FewleafError(f"{photo.path} changed while fewleaf was running. Run the command again.")
    return read_square(io.BytesIO(content), size)


def as_images(pixels: Sequence[np.ndarray], place: torch.device) -> Tensor:
    """(size, size, 3) uint8 arrays -> (photos, 3, size, size) in 0..1."""
    return torch.from_numpy(np.stack(pixels)).to(place).permute(0, 3, 1, 2).contiguous() / 255


class Embedder:
    """A fast, read-only copy of a model's backbone."""

    def __init__(self, model: Model, device: Device) -> None:
        self.model, self.device, self.size = model, device, model.preprocessing.size
        self.batch = BATCH[device.place.type]

    @cached_property
    def backbone(self) -> nn.Module:
        # Autocast would convert these weights again for every batch.
        layers = [layer for layer in self.model.backbone.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        cast = {
            id(weight): nn.Parameter(weight.detach().to(self.device.place, self.device.dtype))
            for layer in layers
            for weight in layer.parameters(recurse=False)
        }
        return self.device.host(deepcopy(self.model.backbone, cast)).requires_grad_(False).eval()

    def key(self, *, frozen_only: bool = False) -> tuple:
        """Everything besides the photo that decides a result, down to its rounding."""
        identity = self.model.identity(frozen_only=frozen_only)
        return __version__, DECODER, str(torch.__version__), self.device.name, self.device.precision, identity

    def run(self, images: Tensor, stage: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """`stage` (the whole backbone by default) on images in 0..1.

        Kernels round differently for each batch size, so every batch is padded to one size.
        """
        stage = self.backbone if stage is None else stage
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

    def embed_pixels(self, pixels: Iterable[np.ndarray]) -> Iterator[Tensor]:
        """One (dim,) float32 embedding on the CPU for each photo."""
        batches = (as_images(batch, self.device.place) for batch in batched(pixels, self.batch))
        return chain.from_iterable(self.run(images).float().cpu() for images in batches)

    def embed(self, photos: Sequence[Photo]) -> Tensor:
        """(photos, dim), through the cache."""
        cache, base = Cache("features"), self.key()
        keys = [key_of(base, photo.digest) for photo in photos]
        known = cache.get(keys)
        new = {key: photo for key, photo in zip(keys, photos, strict=True) if key not in known}
        pixels = thread_map(lambda photo: read_checked(photo, self.size), new.values())
        embedded = track(map(tensor_bytes, self.embed_pixels(pixels)), "Embedding", len(new))
        for batch in map(dict, batched(zip(new, embedded, strict=True), 64)):
            cache.put(batch)
            known |= batch
        return torch.frombuffer(bytearray().join(known[key] for key in keys), dtype=torch.float32).view(len(keys), -1)
