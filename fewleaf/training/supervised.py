"""Supervised training: each step is one batch of labelled photos."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from fewleaf.backbones import EncoderSpec
from fewleaf.data.collection import Collection
from fewleaf.data.loading import DataLike
from fewleaf.data.splits import split_collection
from fewleaf.errors import FewleafError, option
from fewleaf.evaluation.labelled import choose_thresholds, commonest_answer, macro_f1, quality
from fewleaf.files import StrPath
from fewleaf.heads.supervised import Standardise
from fewleaf.losses import LOSSES
from fewleaf.model.opening import starting_encoder
from fewleaf.model.provenance import Provenance
from fewleaf.model.run import Run
from fewleaf.model.runtime import choose_runtime
from fewleaf.model.supervised import Labels, SupervisedClassifier
from fewleaf.parallel import batched
from fewleaf.progress import note
from fewleaf.training import pruning
from fewleaf.training.callbacks import Callback
from fewleaf.training.plan import make_plan, read_data
from fewleaf.training.recipes import RECIPES, Options, Recipe
from fewleaf.training.runs import fit_run, run_to_resume
from fewleaf.training.trainer import Trainer
from fewleaf.training.views import CachedViews, FreshViews, View

_SAMPLE = 512  # training photos that standardising and pruning look at


def train(
    data: DataLike | None = None,
    recipe: str | Recipe | None = None,
    *,
    config: StrPath | None = None,
    out: StrPath | None = None,
    resume: bool | StrPath = False,
    seed: int | None = None,
    device: str | None = None,
    log: StrPath | None = None,
    callback: Callback | None = None,
    **options: Unpack[Options],
) -> Run:
    """Trains on the train split and chooses on the validation split. `options` replace the recipe's fields."""
    earlier = run_to_resume("train", out, resume)
    plan = make_plan(RECIPES, recipe, config, earlier, {"data": data, "seed": seed, **options})
    chosen, seed, runtime = plan.recipe, plan.seed, choose_runtime(device, training=True)
    collection, about = read_data(plan.data, plan.reading)
    if collection.multi_label and not LOSSES[chosen.loss].multi_label:
        if "loss" in options:
            raise FewleafError(f"{chosen.loss} can't learn multi-label {collection.name}. Use {option('loss', 'bce')}.")
        chosen = replace(chosen, loss="bce")
    parts = split_collection(collection, seed)
    kind = "multi-label" if collection.multi_label else "single-label"
    note(f"{collection.name}: {kind}, loss {chosen.loss}; " + ", ".join(f"{len(parts[n])} {n}" for n in parts))

    spec = EncoderSpec(chosen.backbone, chosen.blocks, chosen.size, crop=chosen.crop)
    encoder, provenance = starting_encoder(spec, runtime, seed)
    provenance |= Provenance.of(parts["train"]) | Provenance.of(parts["val"])
    scale, commonest = LOSSES[chosen.loss].scale, commonest_answer(parts["train"])
    labels = Labels(collection.classes, collection.multi_label, scale, (), commonest)
    model = SupervisedClassifier(encoder, chosen.head, labels, provenance, seed)
    return fit_run("train", SupervisedTrainer(model, seed, chosen, parts), about, out, earlier, log, callback)


class SupervisedTrainer(Trainer):
    model: SupervisedClassifier
    recipe: Recipe

    def __init__(self, model: SupervisedClassifier, seed: int, recipe: Recipe, parts: dict[str, Collection]) -> None:
        backbone_lr = recipe.lr if recipe.backbone_lr is None else recipe.backbone_lr
        super().__init__(model, seed, backbone_lr, recipe.lr, recipe.weight_decay)
        if recipe.keep_heads < 1:
            pruning.attention_layers(self.encoder)
        self.recipe, self.parts, self.chunk = recipe, parts, recipe.chunk or recipe.batch
        self.targets = torch.tensor(parts["train"].multi_hot, dtype=torch.float32, device=self.runtime.device)
        self.truth, kind = parts["val"].multi_hot, LOSSES[recipe.loss]
        self.loss = kind(*(getattr(recipe, name) for name in kind.options))
        self.loss.weigh(self.targets.sum(0))
        self.per_epoch = -(-len(self.targets) // recipe.batch)
        self.steps = recipe.epochs * self.per_epoch
        self.processes.require_work(len(self.targets) // self.per_epoch, "batch")
        self.history["epochs"] = []
        feature = "images" if model.head.uses_maps else self.encoder.frozen_feature
        self.reuses_views = recipe.views > 0 and feature != "images"
        source = CachedViews if self.reuses_views else FreshViews
        self.views = source(self.encoder, feature, parts["train"].photos, recipe.augmentation)
        self.validation_views = source(self.encoder, feature, parts["val"].photos, None)

    def setup(self, step: int) -> None:
        if self.reuses_views:
            variants = range(self.recipe.views if self.recipe.augmentation else 1)
            self.fill(self.views, [view for number in variants for view in self._views(number)])
            self.fill(self.validation_views, [(index, 0) for index in range(len(self.truth))])
        for layer in self.model.head.modules():
            if isinstance(layer, Standardise) and step == 0:
                layer.fit(self.run(self.encoder.trained, self.views, self._sample()))

    def lr_factor(self, step: int) -> float:
        return self.recipe.rate(step / self.steps)

    def training_step(self, step: int) -> Iterator[Tensor]:
        epoch, part = divmod(step, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.targets))
        batch = np.array_split(order, self.per_epoch)[part].tolist()  # even sizes: BatchNorm can't take one photo
        views = self._views(epoch % self.recipe.views if self.reuses_views else epoch, batch)
        noise = torch.rand(len(batch), 4096 if self.recipe.tokens else 0)
        for rows in batched(range(len(batch))[self.processes.share(len(batch))], self.chunk):
            hidden = self.views([views[row] for row in rows])
            if self.recipe.tokens and self.views.feature == "tokens":
                hidden = self.encoder.backbone.drop_tokens(hidden, self.recipe.tokens, noise[rows, : hidden.shape[1]])
            with self.runtime.autocast():
                logits = self._logits(hidden)
            yield self.loss(logits, self.targets[[batch[row] for row in rows]]) * len(rows) / len(batch)

    def on_step_end(self, step: int) -> dict[str, float]:
        if (step + 1) % self.per_epoch:
            return {}
        logits, epochs = self._validation_logits(), self.history["epochs"]
        loss = self.loss(logits, torch.tensor(self.truth).to(logits)).item()
        scores = self.model.verdict(logits.cpu()).probabilities.numpy()
        epochs.append({"loss": loss, "score": quality(self.truth, scores, self.model.multi_label)})
        weight = self.recipe.select == "score"
        best = min(range(len(epochs)), key=lambda at: (-weight * epochs[at]["score"], epochs[at]["loss"]))
        if best == len(epochs) - 1:
            self.history["best_epoch"] = len(epochs)
            self.keep_best()
        return {f"val_{name}": value for name, value in epochs[-1].items()}

    def on_fit_end(self) -> dict[str, Any]:
        """Prunes the best epoch's weights if the recipe says so, and picks the thresholds."""
        facts: dict[str, Any] = {"validation": self.history["epochs"][self.history["best_epoch"] - 1]}
        if (keep := self.recipe.keep_heads) < 1:
            before = pruning.measure(self.model, self._validation_f1)
            pruning.prune_heads(self.encoder, keep, lambda: self.run(self._logits, self.views, self._sample()))
            facts["pruning"] = {"before": before, "after": pruning.measure(self.model, self._validation_f1)}
        if self.model.multi_label:
            scores = self._validation_logits().sigmoid().cpu().numpy()
            self.model.set_thresholds(choose_thresholds(self.truth, scores, self.recipe.thresholds == "shared"))
        return facts | {"splits": {name: len(part) for name, part in self.parts.items()}}

    def _views(self, number: int, photos: list[int] | None = None) -> list[View]:
        number = (self.seed << 32) + number if self.recipe.augmentation else 0
        return [(photo, number) for photo in photos or range(len(self.targets))]

    def _sample(self) -> list[View]:
        return self._views(0, np.random.default_rng(self.seed).permutation(len(self.targets))[:_SAMPLE].tolist())

    def _logits(self, hidden: Tensor) -> Tensor:
        return self.model(hidden) if self.model.head.uses_maps else self.model.head(self.encoder.trained(hidden))

    def _validation_logits(self) -> Tensor:
        return self.run(self._logits, self.validation_views, [(index, 0) for index in range(len(self.truth))])

    def _validation_f1(self) -> float:
        return macro_f1(self.truth, self.model.verdict(self._validation_logits().cpu()).answers.numpy())
