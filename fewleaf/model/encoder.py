"""Photos -> named features."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from fewleaf import __version__
from fewleaf.backbones import Backbone, EncoderSpec, Weights, build_backbone
from fewleaf.cache import Cache, key_of
from fewleaf.data.collection import Photo
from fewleaf.data.framing import read_square
from fewleaf.data.photos import DECODER, PhotoLike, UnreadablePhoto
from fewleaf.errors import FewleafError, some
from fewleaf.model import int8
from fewleaf.model.pretrained import PretrainedSource
from fewleaf.model.runtime import Runtime, choose_runtime, is_out_of_memory, seeded
from fewleaf.model.stored import tensors_digest
from fewleaf.model.streaming import collect, stream

Feature = Literal["images", "tokens", "pooled", "maps"]
BATCH = {"cpu": 8, "mps": 16, "cuda": 50}


class Encoder(nn.Module):
    """A backbone with its preprocessing. It is all in its `spec` and `delta`, the weights that training changed."""

    def __init__(
        self,
        spec: EncoderSpec,
        runtime: Runtime | None = None,
        delta: Mapping[str, Tensor] | None = None,
        seed: int = 0,
        batch: int | None = None,
    ) -> None:
        super().__init__()
        self.runtime, source = runtime or choose_runtime(), PretrainedSource(spec.weights)
        with seeded(seed):
            self.backbone = backbone = build_backbone(spec, source)
        if spec.version not in (None, backbone.version):
            raise FewleafError(f"This model needs version {spec.version} of {spec.name}, not {backbone.version}.")
        if spec.blocks == 0:
            backbone.requires_grad_(False)
        self.size, mean, std = backbone.preprocessing
        self.dim, self.batch = backbone.dim, batch or BATCH[self.runtime.device.type]
        weights = tuple(source.used) or self._own_weights(spec, seed)
        self._spec = replace(
            spec, size=self.size, mean=spec.mean or mean, std=spec.std or std, version=backbone.version, weights=weights
        )
        self._inherited = set(delta or ())
        if unexpected := self.load_state_dict(delta or {}, strict=False).unexpected_keys:
            raise FewleafError(f"The stored weights don't fit {spec.name}: it has no {some(unexpected)}.")
        self.eval()

    def __reduce__(self) -> tuple:
        return type(self), (self.spec, self.runtime, self.delta_state_dict())

    @property
    def spec(self) -> EncoderSpec:
        return replace(self._spec, options={**self._spec.options, **self.backbone.options()})

    @property
    def frozen_feature(self) -> Feature:
        """What the stage that never trains gives."""
        return "pooled" if self._spec.blocks == 0 else "tokens" if self.backbone.has_tokens else "images"

    @property
    def precision(self) -> str:
        """Of the frozen stage."""
        return "int8" if self._graph else self.runtime.precision

    def delta_state_dict(self) -> dict[str, Tensor]:
        frozen = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        if self._spec.blocks is not None:
            frozen |= {name for name, _ in self.named_buffers()}
        frozen = frozen - self._inherited if self._spec.weights else set()
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}

    def key(self, feature: Feature) -> bytes:
        """Everything besides the photo that decides a feature, down to its rounding."""
        later = {name for name, weight in self.named_parameters() if weight.requires_grad and feature == "tokens"}
        delta = tensors_digest({name: each for name, each in self.delta_state_dict().items() if name not in later})
        code = b""  # for an author who edits a backbone and forgets its version
        with suppress(OSError, TypeError):
            code = Path(inspect.getfile(type(self.backbone))).read_bytes()
        levels = [int8.LOCAL_LEVELS] * self.runtime.int8
        software = __version__, DECODER, int8.VERSION, str(torch.__version__), code, *levels
        return key_of(self.spec, delta, feature, self.runtime.name, self.runtime, self.batch, software)

    def read(self, photo: PhotoLike) -> np.ndarray:
        return read_square(photo, self.size, self._spec.crop)

    def normalise(self, images: Tensor) -> Tensor:
        mean, std = torch.tensor([self._spec.mean, self._spec.std], device=images.device)[..., None, None]
        return (images - mean) / std

    def loaded(self) -> Backbone:
        self.backbone.load()
        return self.backbone

    def forward(self, images: Tensor) -> Tensor:
        """Normalised images -> (photos, dim), with gradients."""
        return self.loaded()(images)

    def trained(self, hidden: Tensor) -> Tensor:
        """The frozen feature -> (photos, dim)."""
        return hidden if self.frozen_feature == "pooled" else self.backbone.trained(hidden)

    def train(self, mode: bool = True) -> Self:
        # Pretrained BatchNorm keeps its statistics unless the whole backbone trains.
        blocks = self._spec.blocks
        return super().train(mode and (blocks is None or (blocks > 0 and not self._spec.weights)))

    @torch.no_grad()
    def infer(self, images: Tensor, feature: Feature = "pooled", then: Callable[[Any], Tensor] | None = None) -> Tensor:
        """A feature of images in 0..1, as fast as the device allows. `then` makes one tensor of "maps"."""
        if feature == "images":
            return self.normalise(images)
        if feature != "maps" and self._graph:
            hidden = self._graph(self.normalise(images))
            return self.pool(hidden) if feature == "pooled" and self.backbone.has_tokens else hidden
        self._fast.load()
        stage: Any = {"tokens": self._fast.frozen, "pooled": self._fast, "maps": self._fast.feature_maps}[feature]
        return self._in_batches(lambda part: then(stage(part)) if then else stage(part), self.normalise(images))

    @torch.no_grad()
    def pool(self, tokens: Tensor) -> Tensor:
        """The rest of `infer`, from its "tokens"."""
        return self._in_batches(self._fast.trained, tokens)

    def stream(self, photos: Iterable[Photo | PhotoLike], *, cached: bool) -> Iterator[Tensor | UnreadablePhoto]:
        """For each photo in turn, its embedding or the reason why not. Memory stays constant."""
        return stream(photos, self, self.infer, self.key("pooled") if cached else None)

    def embed(self, photos: Sequence[Photo | PhotoLike]) -> Tensor:
        """(photos, dim), through the cache. An unreadable photo is an error."""
        return collect(self.stream(photos, cached=True), len(photos))

    @cached_property
    def _graph(self) -> int8.Int8Graph | None:
        """The frozen stage in int8, where the device runs that and the backbone takes to it."""
        if not (self.runtime.int8 and self._spec.weights) or self.frozen_feature == "images":
            return None
        has_tokens, cache = self.backbone.has_tokens, Cache("graphs")
        key = self.key("tokens" if has_tokens else "pooled")
        graph = cache.get([key]).get(key)
        if graph is None and int8.is_worthwhile(self.loaded()):
            stage = int8.Stage(deepcopy(self.backbone).eval(), "frozen" if has_tokens else "forward")
            graph = int8.build_graph(stage, self.normalise(int8.sample_images(self.size)), self._spec.name)
            cache.put({key: graph})
        return int8.Int8Graph(graph) if graph else None

    @cached_property
    def _fast(self) -> Backbone:
        """A read-only copy in the device's precision, since autocast would convert the weights for every batch."""
        modules = (self.backbone if self._graph else self.loaded()).modules()
        layers = [layer for layer in modules if isinstance(layer, nn.Linear) or type(layer) is nn.Conv2d]
        cast = {
            id(weight): nn.Parameter(weight.detach().to(self.runtime.device, self.runtime.dtype))
            for layer in layers
            for weight in layer.parameters(recurse=False)
        }
        return self.runtime.to(deepcopy(self.backbone, cast)).requires_grad_(False).eval()

    def _in_batches(self, stage: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """Kernels round differently for each batch size, so every batch is padded to one size."""
        try:
            with self.runtime.autocast():
                parts = inputs.to(self.runtime.device).split(self.batch)
                padded = (torch.cat([part, part.new_zeros(self.batch - len(part), *part.shape[1:])]) for part in parts)
                return torch.cat([stage(part) for part in padded])[: len(inputs)]
        except RuntimeError as error:
            if self.batch == 1 or not is_out_of_memory(error):
                raise
        self.batch //= 2
        return self._in_batches(stage, inputs)

    def _own_weights(self, spec: EncoderSpec, seed: int) -> tuple[Weights, ...]:
        """A backbone that starts the same under any seed has loaded weights of its own, which need not be stored."""
        found = (Weights(spec.name, tensors_digest(self.backbone.state_dict())),)
        if spec.version is None:
            with seeded(seed + 1):
                other = build_backbone(spec, PretrainedSource())
            return found if tensors_digest(other.state_dict()) == found[0].sha256 else ()
        if spec.weights not in ((), found):
            raise FewleafError(f"{spec.name} now loads other weights than this model was made with. Put those back.")
        return spec.weights
