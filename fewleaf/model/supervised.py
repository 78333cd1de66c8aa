"""A classifier whose classes were fixed in training."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fewleaf.data.collection import Photo
from fewleaf.data.photos import PhotoLike, UnreadablePhoto
from fewleaf.heads import SUPERVISED_HEADS
from fewleaf.model.classifier import Classifier, Verdict
from fewleaf.model.encoder import Encoder
from fewleaf.model.provenance import Provenance
from fewleaf.model.streaming import stream


class Labels(NamedTuple):
    """The classes, and how logits become answers."""

    classes: Sequence[str]
    multi_label: bool = False
    scale: float | None = None  # if set, logits are this multiple of a cosine
    thresholds: Sequence[float] = ()
    commonest_answer: Sequence[str] = ()


class SupervisedClassifier(Classifier):
    """A head that `uses_maps` runs with the encoder, since maps are too large to pass on. Its outputs are logits."""

    def __init__(
        self, encoder: Encoder, head: str, labels: Labels, provenance: Provenance | None = None, seed: int = 0
    ) -> None:
        self.labels, self.classes = labels, labels.classes
        self.multi_label, self.commonest_answer = labels.multi_label, labels.commonest_answer
        super().__init__(encoder, head, provenance, seed)

    def set_thresholds(self, thresholds: Sequence[float]) -> None:
        self.labels = self.labels._replace(thresholds=thresholds)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"labels": self.labels._asdict()}

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder.loaded().feature_maps(images)) if self.head.uses_maps else self.encoder(images)

    def stream(self, photos: Iterable[Photo | PhotoLike], *, cached: bool) -> Iterator[Tensor | UnreadablePhoto]:
        if not self.head.uses_maps:
            return super().stream(photos, cached=cached)
        head = self.encoder.runtime.to(deepcopy(self.head))
        return stream(photos, self.encoder, lambda images: self.encoder.infer(images, "maps", head), None)

    def scores(self, outputs: Tensor) -> Tensor:
        return outputs if self.head.uses_maps else self.head(outputs)

    def decide(self, outputs: Tensor) -> Verdict:
        return self.verdict(self.scores(outputs))

    def verdict(self, logits: Tensor) -> Verdict:
        if not self.multi_label:
            return Verdict.likeliest(logits)
        probabilities = logits.sigmoid()
        return Verdict.several(probabilities, probabilities >= torch.tensor(self.labels.thresholds or 0.5))

    @torch.no_grad()
    def _build_head(self) -> nn.Module:
        kind, widths = SUPERVISED_HEADS[self.head_name], [self.encoder.dim]
        if getattr(kind, "uses_maps", False):
            blank = torch.zeros(1, 3, self.encoder.size, self.encoder.size)
            widths = [stage.shape[1] for stage in self.encoder.loaded().feature_maps(blank)]
        return kind(widths, len(self.classes), self.labels.scale)
