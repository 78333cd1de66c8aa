"""A few-shot classifier: a model, the examples that it was taught, and its one file."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.data.collection import Collection
from fewleaf.data.photos import PhotoLike
from fewleaf.diagnosis import calibration
from fewleaf.diagnosis.examples import Example, copies_among, example_groups, make_examples
from fewleaf.diagnosis.predictor import UNKNOWN, Predictor, Verdict
from fewleaf.errors import FewleafError, some
from fewleaf.files import StrPath
from fewleaf.heads import Support
from fewleaf.model.choice import classifier_model
from fewleaf.model.model import Model
from fewleaf.model.stored import read_tensors, with_prefix, write_tensors

MAX_EXAMPLES = 5000


class Classifier(Predictor):
    """It can be taught and saved with any number of classes, and diagnoses once it has two."""

    support: Support
    _held_out: Tensor | None

    def __init__(self, model: Model, head: str | None = None, device: str | None = None) -> None:
        super().__init__(model, device)
        self.head_name, self.head = head or model.head_name, model.head_named(head)
        self.hold([], torch.empty(0, model.backbone.dim))

    def seen_in(self, collection: Collection) -> set[str]:
        return self.model.seen | copies_among(collection, self.examples)

    def teach(
        self,
        photos: Sequence[PhotoLike],
        labels: Sequence[Any],
        groups: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> list[str]:
        """Adds photos, and returns why any were left out. A photo that is taught again takes its new label."""
        if reserved := [label for label in labels if str(label).strip().casefold() == UNKNOWN]:
            raise FewleafError(
                f"A class can't be named {reserved[0]!r}: that is the answer for a photo that fits no class. "
                "Rename it, for example to 'other'."
            )
        if len({isinstance(label, str) for label in [*self.classes, *labels]}) > 1:
            raise FewleafError(f"Labels must be all names or all numbers, and the classes are {some(self.classes)}.")
        if len(self.examples) + len(photos) > MAX_EXAMPLES:
            raise FewleafError(f"A classifier holds at most {MAX_EXAMPLES:,} photos. For more, use `fewleaf train`.")
        new = make_examples(photos, labels, [""] * len(photos) if groups is None else groups, names)
        if empty := set(labels) - {example.label for example in self.examples + new.examples}:
            raise FewleafError(f"No usable photo of {some(sorted(empty))}. {some(new.left_out)}")
        if new.examples:
            again = {example.digest for example in new.examples}
            kept = [at for at, example in enumerate(self.examples) if example.digest not in again]
            embeddings = torch.cat([self.embeddings[kept], self.embedder.embed(new.photos)])
            self.hold([self.examples[at] for at in kept] + new.examples, embeddings)
        return new.left_out

    def forget(self, digest: str) -> None:
        kept = [at for at, example in enumerate(self.examples) if example.digest != digest]
        self.hold([self.examples[at] for at in kept], self.embeddings[kept])

    def spelling(self, label: str) -> Any:
        """The class that a typed name means, so that "Rust" joins "rust"."""
        return next((name for name in self.classes if str(name).casefold() == label.casefold()), label)

    def require_classes(self) -> None:
        if len(self.classes) < 2:
            found = some(self.classes) or "none"
            raise FewleafError(f"A classifier needs photos of at least 2 classes, and has {found}.")

    def scores(self, outputs: Tensor) -> Tensor:
        self.require_classes()
        return self._adapted(outputs) * self.tuning["sharpness"]

    def decide(self, outputs: Tensor) -> Verdict:
        probabilities = self.scores(outputs).softmax(-1)
        distance = calibration.log_distances(self._scenes, self._scene(outputs)).amin(-1)
        beyond = (distance - self.tuning["reach"]) / self.tuning["spread"]
        best = probabilities.argmax(-1, keepdim=True) == torch.arange(len(self.classes))
        confidence = torch.where(beyond > 0, beyond.sigmoid(), probabilities.amax(-1))
        return Verdict(probabilities, best & (beyond <= 0)[:, None], confidence)

    def nearest(self, output: Tensor, count: int = 3) -> list[Example]:
        order = F.cosine_similarity(self.embeddings, output[None]).argsort(descending=True)
        return [self.examples[at] for at in order[:count].tolist()]

    @cached_property
    def _groups(self) -> np.ndarray:
        return example_groups(self.examples)

    def held_out_logits(self) -> Tensor:
        if self._held_out is None:
            with torch.no_grad():
                self._held_out = calibration.held_out_logits(self.head, self.support, self._groups)
        return self._held_out

    def save(self, path: StrPath) -> None:
        description = {
            "model": self.model.describe(),
            "head": self.head_name,
            "tuning": self.tuning,
            "examples": [example._asdict() for example in self.examples],
            "seen": sorted(self.model.seen),
        }
        tensors = with_prefix("model/", self.model.changes()) | {"embeddings": self.embeddings}
        write_tensors(path, "classifier", tensors, description)

    @classmethod
    def load(cls, path: StrPath, device: str | None = None) -> Self:
        tensors, description = read_tensors(path, "classifier")
        classifier = cls(classifier_model(tensors, description), description["head"], device)
        examples = [Example(**example) for example in description["examples"]]
        classifier.hold(examples, tensors["embeddings"], description["tuning"])
        return classifier

    @torch.no_grad()
    def hold(self, examples: list[Example], embeddings: Tensor, tuning: dict[str, float] | None = None) -> None:
        """Replaces the examples. They are kept in one order, so the order of teaching changes nothing."""
        self.classes = sorted({example.label for example in examples})
        order = sorted(range(len(examples)), key=lambda at: (examples[at].label, examples[at].digest))
        self.examples, self.embeddings = [examples[at] for at in order], embeddings[order]
        self.tuning: dict[str, float] = tuning or {}
        self._held_out = None
        vars(self).pop("_groups", None)
        if len(self.classes) < 2:
            return
        labels = torch.eye(len(self.classes))[[self.classes.index(example.label) for example in self.examples]]
        self.support, self._scenes = Support(self.embeddings, labels), self._scene(self.embeddings)
        self._adapted = self.head.adapt(self.support)
        self.commonest_answer = [self.classes[int(labels.sum(0).argmax())]]
        if not tuning:
            reach, spread = calibration.fit_reach(self._scenes, self._groups)
            sharpness = calibration.fit_sharpness(self._adapted(self.embeddings), self.held_out_logits(), labels)
            self.tuning = {"sharpness": sharpness, "reach": reach, "spread": spread}

    def _scene(self, embeddings: Tensor) -> Tensor:
        return F.normalize(self.model.backbone.scene(embeddings), dim=-1)
