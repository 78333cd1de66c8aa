"""Augmented views of the training photos, taken through the backbone's frozen stage."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from fewleaf.cache import Cache, key_of
from fewleaf.data.augment import Augmentation
from fewleaf.data.collection import Photo
from fewleaf.data.transforms import augment
from fewleaf.model.encoder import Encoder, Feature
from fewleaf.model.runtime import CPU
from fewleaf.model.stored import tensor_bytes
from fewleaf.model.streaming import as_images, checked_bytes
from fewleaf.parallel import batched, thread_map
from fewleaf.progress import track

PIXEL_BYTES = 1_000_000_000  # decoded photos kept in memory
VIEW_BYTES = 2_200_000_000  # frozen outputs kept in memory
View = tuple[int, int]  # a photo's index, and the number that seeds its augmentation


class FreshViews:
    """Computes a view each time that it is drawn."""

    pixel_bytes = PIXEL_BYTES

    def __init__(
        self, encoder: Encoder, feature: Feature, photos: Sequence[Photo], augmentation: Augmentation | None
    ) -> None:
        self.encoder, self.feature, self.photos, self.augmentation = encoder, feature, photos, augmentation
        keep = lru_cache(self.pixel_bytes // (3 * encoder.size**2))
        self.pixels = keep(lambda at: torch.tensor(encoder.read(checked_bytes(photos[at]))).to(encoder.runtime.device))
        self.decoded: set[int] = set()

    def __call__(self, views: Sequence[View]) -> Tensor:
        size = self.augmented_at_once(len(views))
        padded = [*views, *[views[-1]] * (-len(views) % size)]
        images = torch.cat(
            [self._augmented(batch) for batch in batched(zip(padded, self._pixels(padded), strict=True), size)]
        )
        hidden = self.encoder.infer(images[: len(views)], self.feature)
        return hidden if self.feature == "images" else hidden.to(self.encoder.runtime.dtype)

    def fill(self, views: Sequence[View]) -> None:
        """Gets ready for these views."""

    def augmented_at_once(self, count: int) -> int:
        return 1 if self.encoder.runtime.device == CPU else count  # one photo stays in the processor's cache

    def _pixels(self, views: Sequence[View]) -> list[Tensor]:
        indices = [index for index, _ in views]
        in_memory = self.decoded.issuperset(indices) and len(self.decoded) <= self.pixels.cache_info().currsize
        self.decoded.update(indices)
        return list(map(self.pixels, indices) if in_memory else thread_map(self.pixels, indices))

    def _augmented(self, batch: Sequence[tuple[View, Tensor]]) -> Tensor:
        images = as_images(torch.stack([pixels for _, pixels in batch]))
        seeds = [(int(self.photos[index].digest[:16], 16), number) for (index, number), _ in batch]
        return augment(images, self.augmentation, seeds) if self.augmentation else images


class CachedViews(FreshViews):
    """Computes a view once. One that the cache has lost is computed again, to the same bits."""

    pixel_bytes = 20_000_000

    def __init__(
        self, encoder: Encoder, feature: Feature, photos: Sequence[Photo], augmentation: Augmentation | None
    ) -> None:
        super().__init__(encoder, feature, photos, augmentation)
        self.cache, self.base = Cache("features"), (encoder.key(feature), augmentation)
        self.shape = super().__call__([(0, 0)]).shape[1:]
        self.room = VIEW_BYTES // (self.shape.numel() * encoder.runtime.storage.itemsize)
        self.memory: dict[bytes, bytes] = {}

    def __call__(self, views: Sequence[View]) -> Tensor:
        keys = self._keys(views)
        found = {key: self.memory[key] for key in keys if key in self.memory}
        if absent := [key for key in keys if key not in found]:
            found |= self._remember(self.cache.get(absent))
            found |= self._compute({key: view for key, view in zip(keys, views, strict=True) if key not in found})
        runtime = self.encoder.runtime
        joined = torch.frombuffer(bytearray().join(found[key] for key in keys), dtype=runtime.storage)
        return joined.view(-1, *self.shape).to(runtime.device, runtime.dtype)

    def fill(self, views: Sequence[View]) -> None:
        keyed = dict(zip(self._keys(views), views, strict=True))
        held = self.cache.holds(list(keyed))
        new = [(key, view) for key, view in keyed.items() if key not in held]
        for batch in batched(track(new, "Caching the frozen blocks", len(new), "view"), 8 * self.encoder.batch):
            self._compute(dict(batch))

    def augmented_at_once(self, count: int) -> int:
        return super().augmented_at_once(self.encoder.batch)  # one size, so one rounding

    def _keys(self, views: Sequence[View]) -> list[bytes]:
        return [key_of(self.base, self.photos[index].digest, number) for index, number in views]

    def _compute(self, views: dict[bytes, View]) -> dict[bytes, bytes]:
        if not views:
            return {}
        hidden = super().__call__(list(views.values())).to("cpu", self.encoder.runtime.storage)
        computed = dict(zip(views, map(tensor_bytes, hidden), strict=True))
        self.cache.put(computed)
        return self._remember(computed)

    def _remember(self, entries: dict[bytes, bytes]) -> dict[bytes, bytes]:
        if len(self.memory) + len(entries) <= self.room:
            self.memory |= entries
        return entries
