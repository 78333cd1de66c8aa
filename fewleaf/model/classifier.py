"""An encoder, a head, class names and provenance."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import tee
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fewleaf.data.collection import Photo
from fewleaf.data.photos import PhotoLike, UnreadablePhoto
from fewleaf.errors import FewleafError, option
from fewleaf.files import StrPath
from fewleaf.heads import HEADS, FewShotHead
from fewleaf.model.encoder import Encoder
from fewleaf.model.provenance import Provenance
from fewleaf.model.runtime import seeded
from fewleaf.model.stored import under_prefix, with_prefix

UNKNOWN = "unknown"


class NeedsTraining(FewleafError):
    """A head was asked of a model that was not trained with it."""


class Verdict(NamedTuple):
    probabilities: Tensor  # (photos, classes)
    answers: Tensor  # (photos, classes) of booleans; a row with none is `unknown`
    confidence: Tensor  # (photos,)

    @classmethod
    def likeliest(cls, logits: Tensor) -> "Verdict":
        probabilities = logits.softmax(-1)
        best = probabilities.argmax(-1, keepdim=True) == torch.arange(logits.shape[-1])
        return cls(probabilities, best, probabilities.amax(-1))

    @classmethod
    def several(cls, probabilities: Tensor, answers: Tensor) -> "Verdict":
        """As sure as the least sure of the labels given or, with none, as the likeliest class is absent."""
        weakest = torch.where(answers, probabilities, 2).amin(-1)
        return cls(probabilities, answers, torch.where(weakest < 2, weakest, 1 - probabilities.amax(-1)))


@dataclass(frozen=True)
class Diagnosis:
    """An unreadable photo has only an `error`. Several labels are joined with ";"."""

    label: Any = None
    confidence: float | None = None
    runner_up: Any = None  # the likeliest class that is not in `label`
    probabilities: dict[Any, float] = field(default_factory=dict)
    error: str | None = None
    path: StrPath | None = None  # None if the photo was not given as one


class Classifier(nn.Module):
    """As it leaves meta-training, with a few-shot head and no classes yet. Its two subclasses can diagnose."""

    classes: Sequence[Any] = ()
    multi_label = False
    commonest_answer: Sequence[Any] = ()

    def __init__(self, encoder: Encoder, head: str, provenance: Provenance | None = None, seed: int = 0) -> None:
        super().__init__()
        self.encoder, self.head_name, self._provenance = encoder, head, provenance or Provenance()
        with seeded(seed + 1):
            self.head: Any = self._build_head()
        self.eval()

    @property
    def provenance(self) -> Provenance:
        return self._provenance

    def head_named(self, name: str | None) -> FewShotHead:
        """Its own few-shot head, or another that needs no training."""
        if name is None or name == self.head_name:
            return self.head
        head = Classifier(self.encoder, name).head
        if head.has_weights and not head.works_untrained:
            raise NeedsTraining(f"The {name} head must be trained, and this model has none. Change {option('head')}.")
        return head

    def describe(self) -> dict[str, Any]:
        return {"encoder": asdict(self.encoder.spec), "head": self.head_name}

    def delta_state_dict(self) -> dict[str, Tensor]:
        """The weights that differ from the pretrained ones."""
        return self.encoder.delta_state_dict() | with_prefix("head.", self.head.state_dict())

    def load_delta(self, delta: Mapping[str, Tensor]) -> None:
        self.encoder.load_state_dict(delta, strict=False)
        self.head.load_state_dict(under_prefix("head.", delta))

    def forward(self, images: Tensor) -> Tensor:
        """Normalised images -> what `scores` and `decide` take, with gradients."""
        return self.encoder(images)

    def stream(self, photos: Iterable[Photo | PhotoLike], *, cached: bool) -> Iterator[Tensor | UnreadablePhoto]:
        """The same from photos, fast."""
        return self.encoder.stream(photos, cached=cached)

    def scores(self, outputs: Tensor) -> Tensor:
        """Differentiable logits, (photos, classes)."""
        raise FewleafError("This model has no classes yet. Teach it some with `fit`.")

    def decide(self, outputs: Tensor) -> Verdict:
        """Tensor operations only, so that it can be exported."""
        return Verdict.likeliest(self.scores(outputs))

    def diagnose(self, photos: Iterable[PhotoLike], *, cached: bool = False) -> Iterator[Diagnosis]:
        named, given = tee(photos)
        for photo, output in zip(named, self.stream(given, cached=cached), strict=True):
            yield self.diagnosis_of(output, photo if isinstance(photo, str | os.PathLike) else None)

    @torch.no_grad()
    def diagnosis_of(self, output: Tensor | UnreadablePhoto, path: StrPath | None = None) -> Diagnosis:
        if isinstance(output, UnreadablePhoto):
            return Diagnosis(error=output.cause, path=path)
        verdict = self.decide(output[None])
        chances = dict(zip(self.classes, verdict.probabilities[0].tolist(), strict=True))
        named = [name for name, answer in zip(self.classes, verdict.answers[0].tolist(), strict=True) if answer]
        label = UNKNOWN if not named else ";".join(named) if self.multi_label else named[0]
        runner_up = max((name for name in self.classes if name not in named), key=chances.__getitem__, default=None)
        return Diagnosis(label, verdict.confidence.item(), runner_up, chances, path=path)

    def _build_head(self) -> nn.Module:
        return HEADS[self.head_name](self.encoder.dim)
