"""A few-shot classifier: a model, the examples that it was taught, and its one file."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.data.photos import PhotoLike
from fewleaf.diagnosis.calibration import (
    UNKNOWN_SLACK,
    Calibration,
    compact_for,
    fit_inverse_temperature,
    fit_ood,
    held_out_logits,
    log_distances,
)
from fewleaf.diagnosis.examples import SEPARATOR, Example, example_groups, make_examples, provenance_of, replaced_by
from fewleaf.diagnosis.one_vs_rest import OneVsRest, as_two_ways, two_ways
from fewleaf.diagnosis.self_training import Guesses, Unlabelled, blend, embed_unlabelled, guess, with_guesses
from fewleaf.diagnosis.sittings import Sittings, find_sittings, same_leaf
from fewleaf.errors import FewleafError, option, require_one_of, some
from fewleaf.files import StrPath
from fewleaf.heads import FewShotHead, Support
from fewleaf.model.classifier import UNKNOWN, Classifier, Verdict
from fewleaf.model.provenance import Provenance
from fewleaf.model.run import restore
from fewleaf.model.runtime import choose_runtime
from fewleaf.model.stored import read_tensors, under_prefix, with_prefix, write_tensors
from fewleaf.outputs import CLASSIFIER, check_file
from fewleaf.progress import note

MAX_EXAMPLES = 5000


def require_room(examples: int) -> None:
    if examples > MAX_EXAMPLES:
        raise FewleafError(f"A classifier holds at most {MAX_EXAMPLES:,} photos. For more, use `fewleaf train`.")


class TaughtClassifier(Classifier):
    """It can be taught and saved with any number of classes, and diagnoses once it has two."""

    def __init__(self, model: Classifier, head: str | None = None, unknown: str = "normal") -> None:
        super().__init__(model.encoder, head or model.head_name)
        self.model, self.head = model, model.head_named(head)
        if self.head.is_transductive:
            raise FewleafError(
                f"{self.head_name} is transductive: a photo's answer would depend on the photos beside it. "
                f"Use it in `eval`, and here another, such as {option('head', 'ridge')}."
            )
        self.set_unknown(unknown)
        self.unlabelled = Unlabelled([], torch.empty(0, model.encoder.dim))
        self.hold([], torch.empty(0, model.encoder.dim))

    @property
    def provenance(self) -> Provenance:
        return self.model.provenance | provenance_of(self.examples, self.classes)

    def set_unknown(self, unknown: str) -> None:
        """How readily a photo is `unknown`: "normal", "loose" or "off"."""
        require_one_of(list(UNKNOWN_SLACK), unknown=unknown)
        self.unknown = unknown

    def allow_several_labels(self, coming: Sequence[str] = ()) -> None:
        """From now on a label is any number of names, joined with SEPARATOR."""
        if odd := [name for name in [*self.classes, *coming] if not isinstance(name, str) or SEPARATOR in name]:
            raise FewleafError(f"With several labels a photo, a class needs a name without ';', unlike {some(odd)}.")
        if self.unlabelled.digests:
            note("With several labels a photo none can be guessed, so the unlabelled photos are forgotten.")
        if not self.multi_label:
            self.multi_label, self.unlabelled = True, Unlabelled([], self.embeddings[:0])
            self.hold(self.examples, self.embeddings)

    def names_in(self, label: Any) -> list[Any]:
        """The classes that an example's label stands for."""
        return list(filter(None, label.split(SEPARATOR))) if self.multi_label else [label]

    def teach(
        self,
        photos: Sequence[PhotoLike],
        labels: Sequence[Any],
        groups: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> list[str]:
        """Adds photos, and returns why any were left out. A photo that is taught again takes its new label."""
        self._check_labels(labels)
        require_room(len(photos))
        new = make_examples(photos, labels, [""] * len(photos) if groups is None else groups, names)
        usable = self._classes_in([example.label for example in self.examples + new.examples])
        if empty := self._classes_in(labels) - usable:
            raise FewleafError(f"No usable photo of {some(sorted(empty))}. {some(new.left_out)}")
        if new.examples:
            self.add(new.examples, new.photos)
        return new.left_out

    def add(self, examples: list[Example], photos: Sequence[PhotoLike]) -> None:
        self._check_labels([example.label for example in examples])
        kept = np.flatnonzero(~replaced_by(examples, self.examples)).tolist()
        require_room(len(kept) + len(examples))
        embeddings = torch.cat([self.embeddings[kept], self.encoder.embed(photos)])
        self.hold([self.examples[at] for at in kept] + examples, embeddings)

    def forget(self, digest: str) -> None:
        kept = [at for at, example in enumerate(self.examples) if example.digest != digest]
        self.hold([self.examples[at] for at in kept], self.embeddings[kept])

    def learn_from(self, unlabelled: Sequence[PhotoLike]) -> None:
        """Replaces the unlabelled photos. Their labels are guessed again whenever the examples change."""
        if self.multi_label:
            raise FewleafError(f"With several labels a photo, none can be guessed. Leave out {option('unlabelled')}.")
        self.unlabelled = embed_unlabelled(self.encoder, unlabelled)
        self.hold(self.examples, self.embeddings, self.calibration)

    def spelling(self, label: str) -> Any:
        """The class that a typed name means, so that "Rust" joins "rust"."""
        return next((name for name in self.classes if str(name).casefold() == label.casefold()), label)

    def require_classes(self) -> Calibration:
        if not self.calibration:
            if len(self.classes) > 1:
                everywhere = (
                    name for name, n in zip(self.classes, self.support.counts(), strict=True) if n == len(self.examples)
                )
                raise FewleafError(f"Every photo is labelled {some(everywhere)}. Add photos without that label.")
            found = some(self.classes) or "none"
            raise FewleafError(f"A classifier needs photos of at least 2 classes, and has {found}.")
        return self.calibration

    def scores(self, outputs: Tensor) -> Tensor:
        factor, logits = self.require_classes().inverse_temperature, self._method.classify(self._state, outputs)
        if self.guesses and self.guesses.weight:
            logits = blend(logits, self.head.classify(self._guessed_state, outputs), self.guesses.weight)
        return factor * logits

    def decide(self, outputs: Tensor) -> Verdict:
        probabilities, best, confidence = self.verdict(self.scores(outputs))
        beyond = self.strangeness(outputs) - UNKNOWN_SLACK[self.unknown] / self.require_classes().ood_spread
        return Verdict(probabilities, best & (beyond <= 0)[:, None], beyond.sigmoid().where(beyond > 0, confidence))

    def verdict(self, logits: Tensor) -> Verdict:
        """Without the `unknown` rule. A photo may have no label only if an example has none."""
        likeliest = Verdict.likeliest(logits)
        if not self.multi_label:
            return likeliest
        may_be_bare = any(not example.label for example in self.examples)
        return Verdict.several(logits.sigmoid(), logits > 0 if may_be_bare else (logits > 0) | likeliest.answers)

    def strangeness(self, outputs: Tensor) -> Tensor:
        """How many spreads each photo lies beyond the normal limit for `unknown`; negative within it."""
        _, threshold, spread = self.require_classes()
        return (log_distances(self._ood_support, self._ood_features(outputs)).amin(-1) - threshold) / spread

    def nearest(self, output: Tensor, count: int = 3) -> list[Example]:
        order = F.cosine_similarity(self.embeddings, output[None]).argsort(descending=True)
        return [self.examples[at] for at in order[:count].tolist()]

    @cached_property
    def groups(self) -> np.ndarray:
        return example_groups(self.examples, same_leaf(self.examples, self._distances()))

    @cached_property
    def sittings(self) -> Sittings:
        return find_sittings(self.examples, self._distances(), self._whole_distances)

    @cached_property
    def held_out_logits(self) -> Tensor:
        return held_out_logits(self._method, self.support, self.groups)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Replaces a classifier, and any other file only with `overwrite`."""
        check_file(Path(path), CLASSIFIER, "path", overwrite=overwrite)
        description = self.model.provenance.to_json() | {
            "model": self.model.describe(),
            "head": self.head_name,
            "calibration": self.calibration and self.calibration._asdict(),
            "examples": [example._asdict() for example in self.examples],
            "unknown": self.unknown,
            "multi_label": self.multi_label,
            "unlabelled": self.unlabelled.digests,
            "guesses": self.guesses and self.guesses._asdict(),
        }
        tensors = with_prefix("model/", self.model.delta_state_dict()) | {"embeddings": self.embeddings}
        tensors |= {"unlabelled": self.unlabelled.embeddings} if self.unlabelled.digests else {}
        write_tensors(path, "classifier", tensors, description)

    @classmethod
    def load(cls, path: StrPath, device: str | None = None) -> Self:
        tensors, stored = read_tensors(path, "classifier")
        delta, runtime = under_prefix("model/", tensors), choose_runtime(device)
        model = restore(stored["model"], delta, Provenance.from_json(stored), runtime)
        classifier = cls(model, stored["head"], stored["unknown"])
        classifier.multi_label = stored["multi_label"]
        if stored["unlabelled"]:
            classifier.unlabelled = Unlabelled(stored["unlabelled"], tensors["unlabelled"])
        calibration = stored["calibration"] and Calibration(**stored["calibration"])
        guesses = stored["guesses"] and Guesses(**stored["guesses"])
        classifier.hold([Example(**each) for each in stored["examples"]], tensors["embeddings"], calibration, guesses)
        return classifier

    @torch.no_grad()
    def hold(
        self,
        examples: list[Example],
        embeddings: Tensor,
        calibration: Calibration | None = None,
        guesses: Guesses | None = None,
    ) -> None:
        """Replaces the examples. They are kept in one order, so the order of teaching changes nothing."""
        self.classes = sorted(self._classes_in([example.label for example in examples]))
        order = sorted(range(len(examples)), key=lambda at: (examples[at].label, examples[at].digest))
        self.examples: list[Example] = [examples[at] for at in order]
        self.embeddings: Tensor = embeddings[order]
        self.calibration: Calibration | None = calibration
        self.guesses: Guesses | None = None
        for stale in ("groups", "sittings", "held_out_logits"):
            vars(self).pop(stale, None)
        if len(self.classes) < 2:
            return
        named = [self.names_in(example.label) for example in self.examples]
        labels = torch.tensor([[name in names for name in self.classes] for names in named]).float()
        self.support, self._ood_support = Support(self.embeddings, labels), self._ood_features(self.embeddings)
        if labels.all(0).any():
            return
        self._state = self._method.adapt(self.support)
        self.commonest_answer = self.names_in(Counter(each.label for each in self.examples).most_common(1)[0][0])
        self.calibration = calibration or self._calibrate()
        if self.unlabelled.digests:
            self.guesses = guesses or self._guess()
            guessed = with_guesses(self.support, self.unlabelled.embeddings, torch.tensor(self.guesses.labels))
            self._guessed_state = self.head.adapt(guessed)

    @property
    def _method(self) -> FewShotHead:
        return OneVsRest(self.head) if self.multi_label else self.head

    def _calibrate(self) -> Calibration:
        own, held_out, labels = (
            self._method.classify(self._state, self.embeddings),
            self.held_out_logits,
            self.support.labels,
        )
        if self.multi_label:
            own, held_out, labels = as_two_ways(own), as_two_ways(held_out), two_ways(labels).flatten(0, 1)
        one_sitting, kinds = (
            self.sittings.most,
            np.unique([each.label for each in self.examples], return_inverse=True)[1],
        )
        limit = fit_ood(self._distances(), self.groups, kinds, one_sitting, self.encoder.spec.name)
        return Calibration(fit_inverse_temperature(own, held_out, labels, one_sitting), *limit)

    def _guess(self) -> Guesses:
        (digests, pool), taught = self.unlabelled, {example.digest for example in self.examples}
        usable = (self.strangeness(pool) <= 0) & torch.tensor([digest not in taught for digest in digests])
        both = compact_for(self.head, torch.cat([self.embeddings, pool]))
        examples, pool = both.split([len(self.examples), len(pool)])
        return guess(self.head, Support(examples, self.support.labels), pool, usable)

    def _check_labels(self, labels: Sequence[Any]) -> None:
        if reserved := [label for label in self._classes_in(labels) if str(label).strip().casefold() == UNKNOWN]:
            raise FewleafError(
                f"A class can't be named {reserved[0]!r}: that is the answer for a photo that fits no class. "
                "Rename it, for example to 'other'."
            )
        if len({isinstance(label, str) for label in [*self.classes, *labels]}) > 1:
            raise FewleafError(f"Labels must be all names or all numbers, and the classes are {some(self.classes)}.")

    def _classes_in(self, labels: Sequence[Any]) -> set[Any]:
        return {name for label in labels for name in self.names_in(label)}

    def _distances(self) -> np.ndarray:
        return log_distances(self._ood_support, self._ood_support).numpy()

    def _whole_distances(self) -> np.ndarray:
        unit = F.normalize(self.embeddings)
        return log_distances(unit, unit).numpy()

    def _ood_features(self, embeddings: Tensor) -> Tensor:
        return F.normalize(self.encoder.backbone.ood_features(embeddings), dim=-1)
