"""A few-shot classifier: a model, the examples that it was taught, and its one file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.data.photos import PhotoLike
from fewleaf.diagnosis.calibration import Calibration, fit_inverse_temperature, fit_ood, held_out_logits, log_distances
from fewleaf.diagnosis.examples import Example, example_groups, make_examples, provenance_of, replaced_by
from fewleaf.errors import FewleafError, option, some
from fewleaf.files import StrPath
from fewleaf.heads import Support
from fewleaf.model.classifier import UNKNOWN, Classifier, Verdict
from fewleaf.model.provenance import Provenance
from fewleaf.model.run import restore
from fewleaf.model.runtime import choose_runtime
from fewleaf.model.stored import read_tensors, under_prefix, with_prefix, write_tensors
from fewleaf.outputs import CLASSIFIER, check_file

MAX_EXAMPLES = 5000


def _require_room(examples: int) -> None:
    if examples > MAX_EXAMPLES:
        raise FewleafError(f"A classifier holds at most {MAX_EXAMPLES:,} photos. For more, use `fewleaf train`.")


class TaughtClassifier(Classifier):
    """It can be taught and saved with any number of classes, and diagnoses once it has two."""

    def __init__(self, model: Classifier, head: str | None = None) -> None:
        super().__init__(model.encoder, head or model.head_name)
        self.model, self.head = model, model.head_named(head)
        if self.head.is_transductive:
            raise FewleafError(
                f"{self.head_name} is transductive: a photo's answer would depend on the photos beside it. "
                f"Use it in `eval`, and here another, such as {option('head', 'ridge')}."
            )
        self.hold([], torch.empty(0, model.encoder.dim))

    @property
    def provenance(self) -> Provenance:
        return self.model.provenance | provenance_of(self.examples)

    def teach(
        self,
        photos: Sequence[PhotoLike],
        labels: Sequence[Any],
        groups: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> list[str]:
        """Adds photos, and returns why any were left out. A photo that is taught again takes its new label."""
        self._check_labels(labels)
        _require_room(len(photos))
        new = make_examples(photos, labels, [""] * len(photos) if groups is None else groups, names)
        if empty := set(labels) - {example.label for example in self.examples + new.examples}:
            raise FewleafError(f"No usable photo of {some(sorted(empty))}. {some(new.left_out)}")
        if new.examples:
            self.add(new.examples, new.photos)
        return new.left_out

    def add(self, examples: list[Example], photos: Sequence[PhotoLike]) -> None:
        self._check_labels([example.label for example in examples])
        kept = np.flatnonzero(~replaced_by(examples, self.examples)).tolist()
        _require_room(len(kept) + len(examples))
        embeddings = torch.cat([self.embeddings[kept], self.encoder.embed(photos)])
        self.hold([self.examples[at] for at in kept] + examples, embeddings)

    def forget(self, digest: str) -> None:
        kept = [at for at, example in enumerate(self.examples) if example.digest != digest]
        self.hold([self.examples[at] for at in kept], self.embeddings[kept])

    def spelling(self, label: str) -> Any:
        """The class that a typed name means, so that "Rust" joins "rust"."""
        return next((name for name in self.classes if str(name).casefold() == label.casefold()), label)

    def require_classes(self) -> Calibration:
        if not self.calibration:
            found = some(self.classes) or "none"
            raise FewleafError(f"A classifier needs photos of at least 2 classes, and has {found}.")
        return self.calibration

    def scores(self, outputs: Tensor) -> Tensor:
        return self.require_classes().inverse_temperature * self.head.classify(self._state, outputs)

    def decide(self, outputs: Tensor) -> Verdict:
        _, threshold, spread = self.require_classes()
        probabilities, best, confidence = Verdict.likeliest(self.scores(outputs))
        beyond = (log_distances(self._ood_support, self._ood_features(outputs)).amin(-1) - threshold) / spread
        return Verdict(probabilities, best & (beyond <= 0)[:, None], beyond.sigmoid().where(beyond > 0, confidence))

    def nearest(self, output: Tensor, count: int = 3) -> list[Example]:
        order = F.cosine_similarity(self.embeddings, output[None]).argsort(descending=True)
        return [self.examples[at] for at in order[:count].tolist()]

    @cached_property
    def groups(self) -> np.ndarray:
        return example_groups(self.examples)

    @cached_property
    def held_out_logits(self) -> Tensor:
        return held_out_logits(self.head, self.support, self.groups)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Replaces a classifier, and any other file only with `overwrite`."""
        check_file(Path(path), CLASSIFIER, "path", overwrite=overwrite)
        description = self.model.provenance.to_json() | {
            "model": self.model.describe(),
            "head": self.head_name,
            "calibration": self.calibration and self.calibration._asdict(),
            "examples": [example._asdict() for example in self.examples],
        }
        tensors = with_prefix("model/", self.model.delta_state_dict()) | {"embeddings": self.embeddings}
        write_tensors(path, "classifier", tensors, description)

    @classmethod
    def load(cls, path: StrPath, device: str | None = None) -> Self:
        tensors, stored = read_tensors(path, "classifier")
        delta, runtime = under_prefix("model/", tensors), choose_runtime(device)
        classifier = cls(restore(stored["model"], delta, Provenance.from_json(stored), runtime), stored["head"])
        calibration = stored["calibration"] and Calibration(**stored["calibration"])
        classifier.hold([Example(**example) for example in stored["examples"]], tensors["embeddings"], calibration)
        return classifier

    @torch.no_grad()
    def hold(self, examples: list[Example], embeddings: Tensor, calibration: Calibration | None = None) -> None:
        """Replaces the examples. They are kept in one order, so the order of teaching changes nothing."""
        self.classes = sorted({example.label for example in examples})
        order = sorted(range(len(examples)), key=lambda at: (examples[at].label, examples[at].digest))
        self.examples: list[Example] = [examples[at] for at in order]
        self.embeddings: Tensor = embeddings[order]
        self.calibration: Calibration | None = calibration
        for stale in ("groups", "held_out_logits"):
            vars(self).pop(stale, None)
        if len(self.classes) < 2:
            return
        labels = torch.eye(len(self.classes))[[self.classes.index(example.label) for example in self.examples]]
        self.support, self._ood_support = Support(self.embeddings, labels), self._ood_features(self.embeddings)
        self._state = self.head.adapt(self.support)
        self.commonest_answer = [self.classes[int(labels.sum(0).argmax())]]
        if not calibration:
            own_logits = self.head.classify(self._state, self.embeddings)
            factor = fit_inverse_temperature(own_logits, self.held_out_logits, labels)
            self.calibration = Calibration(factor, *fit_ood(self._ood_support, self.groups))

    def _check_labels(self, labels: Sequence[Any]) -> None:
        if reserved := [label for label in labels if str(label).strip().casefold() == UNKNOWN]:
            raise FewleafError(
                f"A class can't be named {reserved[0]!r}: that is the answer for a photo that fits no class. "
                "Rename it, for example to 'other'."
            )
        if len({isinstance(label, str) for label in [*self.classes, *labels]}) > 1:
            raise FewleafError(f"Labels must be all names or all numbers, and the classes are {some(self.classes)}.")

    def _ood_features(self, embeddings: Tensor) -> Tensor:
        return F.normalize(self.encoder.backbone.ood_features(embeddings), dim=-1)
