"""Meta-training: each step is one few-shot episode."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fewleaf.backbones import BACKBONES, EncoderSpec
from fewleaf.backbones.base import IMAGENET_MEAN, IMAGENET_STD
from fewleaf.data.augment import Augmentation
from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode, EpisodeSampler, EpisodeSource, bounded_pool
from fewleaf.data.loading import DataLike
from fewleaf.data.selection import classes_by_split, select
from fewleaf.evaluation.scoring import Scorer, episode_accuracies
from fewleaf.files import StrPath
from fewleaf.heads import Support
from fewleaf.losses import LOSSES
from fewleaf.model.classifier import Classifier
from fewleaf.model.opening import starting_encoder
from fewleaf.model.provenance import Provenance
from fewleaf.model.run import Data, Run
from fewleaf.model.runtime import choose_runtime, seeded
from fewleaf.training.callbacks import Callback
from fewleaf.training.meta_recipes import META_RECIPES, MetaOptions, MetaRecipe
from fewleaf.training.plan import Plan, make_plan, read_data
from fewleaf.training.runs import fit_run, run_to_resume
from fewleaf.training.trainer import Trainer
from fewleaf.training.views import CachedViews, FreshViews, View

_INIT_VIEWS = 1200
_SPOIL, _SPOILED_PHOTOS = Augmentation(flip=0, rotation=0, colour=0, hue=0, spoil=1), 250
_VALIDATIONS, _VALIDATION_EPISODES, _VALIDATION_POOL = 10, 200, 50  # in a run; in each; photos a class


def meta_train(
    data: DataLike | None = None,
    recipe: str | MetaRecipe | None = None,
    *,
    val: DataLike | None = None,
    config: StrPath | None = None,
    out: StrPath | None = None,
    resume: bool | StrPath = False,
    seed: int | None = None,
    device: str | None = None,
    log: StrPath | None = None,
    callback: Callback | None = None,
    episode_source: EpisodeSource | None = None,
    **options: Unpack[MetaOptions],
) -> Run:
    """Trains on episodes of `data` (PlantVillage by default). `options` replace the recipe's fields."""
    earlier = run_to_resume("meta-train", out, resume)
    plan = make_plan(META_RECIPES, recipe, config, earlier, {"data": data, "seed": seed, **options})
    chosen, seed = plan.recipe, plan.seed
    runtime = choose_runtime(device, training=True, exact=chosen.exact)
    encoder, provenance = starting_encoder(_spec(chosen), runtime, seed)
    whole, about = read_data("plantvillage" if plan.data is None and not plan.like else plan.data, plan.reading)

    pool = select(whole, chosen.split, chosen.classes)
    if episode_source:
        episodes = episode_source(pool, chosen.shots, chosen.queries, chosen.episodes, seed)
    else:
        pool = pool if chosen.exact else bounded_pool(pool, max(chosen.pool, chosen.shots + chosen.queries), seed)
        episodes = _sample(pool, chosen, seed)
    provenance |= Provenance.of(pool.subset(_used(episodes)))
    if checked := _validation_photos(val, plan, whole, about, provenance):
        provenance |= Provenance.of(checked)  # they choose the weights, so they can't score them
    trainer = EpisodicTrainer(Classifier(encoder, chosen.head, provenance, seed), seed, chosen, pool, episodes, checked)
    return fit_run("meta-train", trainer, about, out, earlier, log, callback)


def _spec(recipe: MetaRecipe) -> EncoderSpec:
    options = {} if recipe.depth >= 1 or recipe.backbone in BACKBONES else {"depth": recipe.depth}
    spec = EncoderSpec(recipe.backbone, recipe.blocks, recipe.size, options)
    return replace(spec, mean=IMAGENET_MEAN, std=IMAGENET_STD) if recipe.imagenet_statistics else spec


def _sample(pool: Collection, recipe: MetaRecipe, seed: int) -> list[Episode]:
    keys = ("ways", "shots", "queries", "episodes", "within_crop", "few_crops")
    return list(EpisodeSampler(pool, seed=seed, **{key: getattr(recipe, key) for key in keys}).episodes())


def _used(episodes: Sequence[Episode]) -> list[int]:
    return sorted({photo for episode in episodes for photo in episode.photos})


def _validation_photos(
    val: DataLike | None, plan: Plan[MetaRecipe], whole: Collection, about: Data, learned: Provenance
) -> Collection | None:
    """From `val`, or else from the data's own val split. Notes in `about` where they came from."""
    if val is None and plan.like and about["fingerprint"] == plan.like.data["fingerprint"]:
        val = stored["source"] or whole if (stored := plan.like.data.get("val")) else "none"
    if val == "none" or (val is None and (plan.recipe.split == "all" or "val" not in classes_by_split(whole))):
        return None
    found, about["val"] = read_data(whole if val is None else val, plan.reading)
    fresh = learned.unseen(found, select(found, "val" if "val" in classes_by_split(found) else "all"))
    return bounded_pool(fresh, max(_VALIDATION_POOL, plan.recipe.shots + plan.recipe.queries), 0)


class EpisodicTrainer(Trainer):
    unit = "episode"
    recipe: MetaRecipe

    def __init__(
        self,
        model: Classifier,
        seed: int,
        recipe: MetaRecipe,
        pool: Collection,
        episodes: Sequence[Episode],
        validation: Collection | None = None,
    ) -> None:
        super().__init__(model, seed, recipe.backbone_lr, recipe.head_lr)
        self.recipe, self.pool, self.episodes, self.steps = recipe, pool, episodes, len(episodes)
        self.loss_name = recipe.loss or model.head.loss
        self.loss, self.chunk = LOSSES[self.loss_name](), recipe.chunk or max(len(each.photos) for each in episodes)
        self.processes.require_work(min(len(each.photos) for each in episodes), "shots")
        feature = self.encoder.frozen_feature
        source = CachedViews if feature != "images" and not recipe.exact else FreshViews
        self.reuses_views = source is CachedViews and (recipe.views > 0 or not recipe.augmentation)
        self.views = (source if self.reuses_views else FreshViews)(
            self.encoder, feature, pool.photos, recipe.augmentation
        )
        self.validation: list[Episode] = []
        if validation:
            shape = {"ways": min(recipe.ways, len(validation.classes)), "episodes": _VALIDATION_EPISODES}
            self.validation = _sample(validation, recipe.updated(shape | {"within_crop": False}), 0)
            self.validation_views = source(self.encoder, feature, validation.photos, None)

    def setup(self, step: int) -> None:
        if self.reuses_views:
            self.fill(self.views, sorted({view for later in range(step, self.steps) for view in self._draw(later)}))
        if self.recipe.init_head and step == 0:
            drawn = (view for later in range(self.steps) for view in self._draw(later))
            views = list(dict.fromkeys(islice(drawn, _INIT_VIEWS)))
            embeddings = self.run(self.encoder.trained, self.views, views)
            labels = torch.tensor(self.pool.multi_hot[[photo for photo, _ in views]]).to(embeddings)
            with seeded(self.seed):
                self.model.head.initialise(Support(embeddings, labels[:, labels.any(0)]))

    def training_step(self, step: int) -> Iterator[Tensor]:
        views, (support, queries) = self._draw(step), self.episodes[step]
        embeddings = self.processes.join_rows(self._embed(views), len(views))
        head, losses = self.model.head, []
        for part in [embeddings] if head.has_weights else self.encoder.backbone.members(embeddings):
            examples = Support.from_grid(part[: support.size].unflatten(0, support.shape))
            truth = Support.from_grid(part[support.size :].unflatten(0, queries.shape))
            losses.append(head.training_loss(examples, truth, self.loss))
        yield torch.stack(losses).mean() / self.processes.size

    def on_step_end(self, step: int) -> dict[str, float]:
        if not self.validation or (self.steps - step - 1) % max(1, self.steps // _VALIDATIONS):
            return {}
        views = [(photo, 0) for photo in range(len(self.validation_views.photos))]
        embeddings = self.run(self.encoder.trained, self.validation_views, views)
        accuracy = float(episode_accuracies(Scorer(embeddings).predict(self.model.head, self.validation)).mean())
        curve = self.history.setdefault("validation", [])
        if all(accuracy > each["accuracy"] for each in curve):
            self.history["best_episode"] = step + 1
            self.keep_best()
        curve.append({"episode": step + 1, "accuracy": accuracy})
        return {"val_accuracy": accuracy}

    def on_fit_end(self) -> dict[str, Any]:
        self.encoder.backbone.ignore(self._spoiling)
        return {
            "loss": self.loss_name,
            "mode": "exact" if self.recipe.exact else "fast",
            "photos_used": len(_used(self.episodes)),
        }

    def _spoiling(self) -> Tensor:
        photos, encoder = self.pool.photos, self.encoder
        views = [(at, 0) for at in sorted(_used(self.episodes), key=lambda at: photos[at].digest)[:_SPOILED_PHOTOS]]
        sources = (type(self.views)(encoder, encoder.frozen_feature, photos, how) for how in (_SPOIL, None))
        spoiled, clean = (self.run(encoder.trained, source, views) for source in sources)
        return spoiled - clean

    def _draw(self, step: int) -> list[View]:
        photos = self.episodes[step].photos
        if not self.recipe.augmentation:
            return [(photo, 0) for photo in photos]  # every seed then shares the cached views
        choices = self.recipe.views if self.reuses_views else 2**32
        numbers = np.random.default_rng([self.seed, step, 1]).integers(choices, size=len(photos))
        return [(photo, (self.seed << 32) + int(number)) for photo, number in zip(photos, numbers, strict=True)]

    def _embed(self, views: list[View]) -> Tensor:
        own = self.processes.share(len(views))
        hidden = self.views(views[own])
        if self.recipe.tokens and not self.recipe.exact and self.views.feature == "tokens":
            # Drawn for the whole episode, so that a photo keeps the same patches however the work is shared.
            noise = torch.rand(len(views), hidden.shape[1])[own]
            hidden = self.encoder.backbone.drop_tokens(hidden, self.recipe.tokens, noise)
        with self.runtime.autocast():
            if len(hidden) <= self.chunk:
                return self.encoder.trained(hidden).float()
            # The loss needs every embedding at once, so each part is computed again for its backward pass.
            parts = hidden.split(self.chunk)
            return torch.cat([checkpoint(self.encoder.trained, x, use_reentrant=False) for x in parts]).float()
