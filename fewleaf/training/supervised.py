"""Supervised training: each step is one batch of labelled photos."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewleaf.backbones import BackboneSpec
from fewleaf.data.collection import Collection
from fewleaf.data.loading import DataLike
from fewleaf.data.splits import split_collection
from fewleaf.errors import FewleafError
from fewleaf.evaluation.labelled import choose_thresholds, commonest_answer, macro_f1, quality
from fewleaf.files import StrPath
from fewleaf.heads.supervised import Standardise
from fewleaf.losses import LOSSES
from fewleaf.model.choice import starting_model
from fewleaf.model.device import Device, choose_device
from fewleaf.model.embedding import Embedder
from fewleaf.model.labels import Labels
from fewleaf.model.model import Model
from fewleaf.model.run import Run
from fewleaf.parallel import batched
from fewleaf.progress import note
from fewleaf.training import pruning
from fewleaf.training.loop import Task
from fewleaf.training.recipes import RECIPES, Recipe
from fewleaf.training.runs import Job
from fewleaf.training.views import CachedViews, FreshViews, View

_SAMPLE = 512  # training photos that standardising and pruning look at


def train(
    data: DataLike | None = None,
    recipe: str | Recipe | None = None,
    *,
    out: StrPath | None = None,
    resume: bool | StrPath = False,
    seed: int | None = None,
    device: str | None = None,
    label_separator: str | None = None,
    **options: Any,
) -> Run:
    """Trains on the train split and chooses on the validation split. `options` replace the recipe's fields."""
    job = Job("train", out, resume, seed)
    chosen = job.recipe(RECIPES, recipe, "probe", options)
    place = choose_device(device, training=True)
    collection = job.collection(data, label_separator)
    if collection.multi_label and not LOSSES[chosen.loss].multi_label:
        if "loss" in options:
            raise FewleafError(f"{collection.name} is multi-label, which {chosen.loss} can't learn. Use --loss bce.")
        chosen = replace(chosen, loss="bce")
    parts = split_collection(collection, job.seed)
    kind = "multi-label" if collection.multi_label else "single-label"
    sizes = {name: len(part) for name, part in parts.items()}
    note(f"{collection.name}: {kind}, loss {chosen.loss}; " + ", ".join(f"{n} {name}" for name, n in sizes.items()))

    labels = Labels(collection.classes, collection.multi_label, LOSSES[chosen.loss].scale)
    model = starting_model(BackboneSpec(chosen.backbone, chosen.blocks, chosen.size), chosen.head, job.seed, labels)
    model.preprocessing = replace(model.preprocessing, crop=chosen.crop)
    if chosen.keep_heads < 1:
        pruning.attention_layers(model)
    model.seen |= {photo.digest for name in ("train", "val") for photo in parts[name].photos}
    task = SupervisedTask(model, place, job.seed, chosen, parts["train"], parts["val"])
    facts = {"splits": sizes, "commonest_answer": commonest_answer(parts["train"])}
    return job.train(task, chosen, collection, facts, task.conclude)


class SupervisedTask(Task):
    def __init__(
        self, model: Model, device: Device, seed: int, recipe: Recipe, training: Collection, validation: Collection
    ) -> None:
        super().__init__(model, device, seed)
        self.recipe, self.validation, self.chunk = recipe, validation, recipe.chunk or recipe.batch
        self.targets = torch.tensor(training.multi_hot, dtype=torch.float32, device=device.place)
        kind = LOSSES[recipe.loss]
        self.loss = kind(*(getattr(recipe, option) for option in kind.options))
        self.loss.weigh(self.targets.sum(0))
        self.per_epoch = -(-len(training) // recipe.batch)
        self.steps = recipe.epochs * self.per_epoch
        self.team.require_work(len(training) // self.per_epoch, "--batch")
        self.history["epochs"] = []
        self.reuses_views = recipe.views > 0 and model.backbone.frozen_stage is not None
        source, embedder = CachedViews if self.reuses_views else FreshViews, Embedder(model, device)
        self.views = source(embedder, training.photos, recipe.augmentation)
        self.validation_views = source(embedder, validation.photos, None)
        backbone_lr = recipe.lr if recipe.backbone_lr is None else recipe.backbone_lr
        self.set_optimizer(backbone_lr, recipe.lr, recipe.weight_decay)

    def prepare(self, step: int) -> None:
        if self.reuses_views:
            variants = range(self.recipe.views if self.recipe.augmentation else 1)
            self.fill(self.views, [view for number in variants for view in self._views(number)])
            self.fill(self.validation_views, [(index, 0) for index in range(len(self.validation))])
        for layer in self.model.head.modules():
            if isinstance(layer, Standardise) and step == 0:
                layer.fit(self._outputs(self.views, self._sample())[1])

    def rate(self, step: int) -> float:
        return self.recipe.rate(step / self.steps)

    def losses(self, step: int) -> Iterator[Tensor]:
        epoch, part = divmod(step, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.targets))
        batch = np.array_split(order, self.per_epoch)[part].tolist()  # even sizes: BatchNorm can't take one photo
        views = self._views(epoch % self.recipe.views if self.reuses_views else epoch, batch)
        lots = torch.rand(len(batch), 4096 if self.recipe.tokens else 0)
        for rows in batched(range(len(batch))[self.team.share(len(batch))], self.chunk):
            hidden = self.views([views[row] for row in rows])
            if self.recipe.tokens and self.model.backbone.frozen_stage:
                hidden = self.model.backbone.thin(hidden, self.recipe.tokens, lots[rows, : hidden.shape[1]])
            with self.device.autocast():
                logits, _ = self.model.classify(hidden)
            yield self.loss(logits, self.targets[[batch[row] for row in rows]]) * len(rows) / len(batch)

    def after(self, step: int) -> None:
        if (step + 1) % self.per_epoch:
            return
        logits, epochs = self._validation_logits(), self.history["epochs"]
        truth = self.validation.multi_hot
        loss = self.loss(logits, torch.tensor(truth).to(logits)).item()
        epochs.append({"loss": loss, "score": quality(truth, self._probabilities(logits), self.model.labels)})
        weight = self.recipe.select == "score"
        best = min(range(len(epochs)), key=lambda at: (-weight * epochs[at]["score"], epochs[at]["loss"]))
        if best == len(epochs) - 1:
            self.history["best_epoch"] = len(epochs)
            self.kept = {name: tensor.clone() for name, tensor in self.model.changes().items()}

    def conclude(self) -> dict[str, Any]:
        """Takes the best epoch's weights, prunes them if the recipe says so, and picks the thresholds."""
        self.model.load_state_dict(self.kept, strict=False)
        record: dict[str, Any] = {"validation": self.history["epochs"][self.history["best_epoch"] - 1]}
        if self.recipe.keep_heads < 1:
            before = pruning.measure(self.model, self._validation_f1)
            pruning.prune_heads(self.model, self.recipe.keep_heads, lambda: self._outputs(self.views, self._sample()))
            record["pruning"] = {"before": before, "after": pruning.measure(self.model, self._validation_f1)}
        if self.model.labels.multi_label:
            scores = self._probabilities(self._validation_logits())
            thresholds = choose_thresholds(self.validation.multi_hot, scores, self.recipe.thresholds == "shared")
            self.model.labels = self.model.labels._replace(thresholds=thresholds)
        return record

    def _views(self, number: int, photos: list[int] | None = None) -> list[View]:
        number = (self.seed << 32) + number if self.recipe.augmentation else 0
        return [(photo, number) for photo in photos or range(len(self.targets))]

    def _sample(self) -> list[View]:
        return self._views(0, np.random.default_rng(self.seed).permutation(len(self.targets))[:_SAMPLE].tolist())

    def _outputs(self, source: FreshViews, views: list[View]) -> tuple[Tensor, Tensor]:
        self.model.eval()
        outputs = []
        for batch in batched(views, self.chunk):
            hidden = source(batch)
            with torch.no_grad(), self.device.autocast():
                outputs.append(self.model.classify(hidden))
        logits, embeddings = map(torch.cat, zip(*outputs, strict=True))
        return logits, embeddings

    def _validation_logits(self) -> Tensor:
        return self._outputs(self.validation_views, [(index, 0) for index in range(len(self.validation))])[0]

    def _probabilities(self, logits: Tensor) -> np.ndarray:
        return self.model.labels.probabilities(logits).cpu().numpy()

    def _validation_f1(self) -> float:
        scores = self.model.labels.probabilities(self._validation_logits().cpu())
        return macro_f1(self.validation.multi_hot, self.model.labels.decide(scores).numpy())
