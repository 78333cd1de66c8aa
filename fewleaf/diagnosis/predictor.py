"""Diagnosing photos with a few-shot classifier or a supervised run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewleaf.data.collection import Collection
from fewleaf.data.photos import PhotoLike, UnreadablePhoto
from fewleaf.model.device import choose_device
from fewleaf.model.embedding import Embedder
from fewleaf.model.model import Model
from fewleaf.model.run import Run

UNKNOWN = "unknown"


class Verdict(NamedTuple):
    probabilities: Tensor  # (photos, classes)
    answers: Tensor  # (photos, classes) of booleans; a row with none is `unknown`
    confidence: Tensor  # (photos,)


@dataclass(frozen=True)
class Diagnosis:
    """An unreadable photo has only an `error`. Several labels are joined with ";"."""

    label: Any = None
    confidence: float | None = None
    runner_up: Any = None  # the likeliest class that is not in `label`
    probabilities: dict[Any, float] = field(default_factory=dict)
    error: str | None = None


class Predictor:
    classes: Sequence[Any]
    multi_label = False
    commonest_answer: Sequence[Any] = ()
    history: dict[str, Any] | None = None  # of supervised training

    def __init__(self, model: Model, device: str | None) -> None:
        self.model, self.embedder = model, Embedder(model, choose_device(device))

    def seen_in(self, collection: Collection) -> set[str]:
        """The digests of photos that it learned from."""
        return self.model.seen

    def decide(self, outputs: Tensor) -> Verdict:
        """From the model's outputs. Tensor operations only, so that it can be exported."""
        raise NotImplementedError

    def scores(self, outputs: Tensor) -> Tensor:
        """Differentiable logits, (photos, classes)."""
        raise NotImplementedError

    def diagnose(self, photos: Iterable[PhotoLike], *, cached: bool = False) -> Iterator[Diagnosis]:
        return map(self.diagnosis_of, self.embedder.stream(photos, cached=cached))

    def diagnosis_of(self, output: Tensor | UnreadablePhoto) -> Diagnosis:
        if isinstance(output, UnreadablePhoto):
            return Diagnosis(error=output.cause)
        with torch.no_grad():
            verdict = self.decide(output[None])
        probabilities, answers = verdict.probabilities[0].tolist(), verdict.answers[0].tolist()
        chances = dict(zip(self.classes, probabilities, strict=True))
        named = [name for name, answer in zip(self.classes, answers, strict=True) if answer]
        label = UNKNOWN if not named else ";".join(named) if self.multi_label else named[0]
        runner_up = max((name for name in self.classes if name not in named), key=chances.__getitem__, default=None)
        return Diagnosis(label, verdict.confidence.item(), runner_up, chances)


class SupervisedPredictor(Predictor):
    def __init__(self, run: Run, device: str | None) -> None:
        super().__init__(run.load_model(), device)
        self.classes, self.multi_label = self.model.labels.classes, self.model.labels.multi_label
        self.commonest_answer, self.history = run.record["commonest_answer"], run.record["history"]

    def scores(self, outputs: Tensor) -> Tensor:
        return outputs[:, : len(self.classes)]

    def decide(self, outputs: Tensor) -> Verdict:
        probabilities = self.model.labels.probabilities(self.scores(outputs))
        answers = self.model.labels.decide(probabilities)
        # The least sure of the labels given or, with none, how surely the likeliest class is absent.
        weakest = torch.where(answers, probabilities, 2).amin(-1)
        return Verdict(probabilities, answers, torch.where(weakest < 2, weakest, 1 - probabilities.amax(-1)))
