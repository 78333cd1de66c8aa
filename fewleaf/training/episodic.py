"""Meta-training: each step is one few-shot episode."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fewleaf.backbones.base import IMAGENET_MEAN, IMAGENET_STD, BackboneSpec
from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode, EpisodeSource, bounded_pool
from fewleaf.data.loading import DataLike
from fewleaf.files import StrPath
from fewleaf.heads import Support
from fewleaf.losses import LOSSES
from fewleaf.model.choice import find_run, starting_model
from fewleaf.model.device import Device, choose_device
from fewleaf.model.embedding import Embedder
from fewleaf.model.model import Model
from fewleaf.model.run import Run
from fewleaf.training.loop import Task
from fewleaf.training.meta_recipes import META_RECIPES, MetaRecipe
from fewleaf.training.runs import Job
from fewleaf.training.views import CachedViews, FreshViews, View


def meta_train(
    data: DataLike | None = None,
    recipe: str | MetaRecipe | None = None,
    *,
    out: StrPath | None = None,
    resume: bool | StrPath = False,
    seed: int | None = None,
    device: str | None = None,
    label_separator: str | None = None,
    episode_source: EpisodeSource | None = None,
    **options: Any,
) -> Run:
    """Trains on episodes of `data` (PlantVillage by default). `options` replace the recipe's fields."""
    job = Job("meta-train", out, resume, seed)
    chosen = job.recipe(META_RECIPES, recipe, "vitrelnet", options)
    place = choose_device(device, training=True)
    model = starting_model(BackboneSpec(chosen.backbone, chosen.blocks, chosen.size), chosen.head, job.seed)
    if chosen.imagenet_statistics and not find_run(chosen.backbone):
        model.preprocessing = replace(model.preprocessing, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    collection = job.collection(data, label_separator, default="plantvillage")

    pool = collection
    if not (chosen.exact or episode_source):
        pool = bounded_pool(collection, max(chosen.pool, chosen.shots + chosen.queries), job.seed)
    if episode_source:
        episodes = episode_source(pool, chosen.shots, chosen.queries, chosen.episodes, job.seed)
    else:
        episodes = chosen.draw_episodes(pool, job.seed)
    used = {pool.photos[index].digest for episode in episodes for index in episode.photos}
    model.seen |= used
    task = EpisodicTask(model, place, job.seed, chosen, pool, episodes)
    return job.train(task, chosen, collection, {"mode": "exact" if chosen.exact else "fast", "photos_used": len(used)})


class EpisodicTask(Task):
    unit = "episode"

    def __init__(
        self, model: Model, device: Device, seed: int, recipe: MetaRecipe, pool: Collection, episodes: Sequence[Episode]
    ) -> None:
        super().__init__(model, device, seed)
        self.recipe, self.episodes, self.steps = recipe, episodes, len(episodes)
        self.loss, self.chunk = LOSSES[recipe.loss](), recipe.chunk or max(len(each.photos) for each in episodes)
        self.team.require_work(min(len(each.photos) for each in episodes), "--shots")
        self.reuses_views = not recipe.exact and model.backbone.frozen_stage is not None
        source = CachedViews if self.reuses_views else FreshViews
        self.views = source(Embedder(model, device), pool.photos, recipe.augmentation)
        self.set_optimizer(recipe.backbone_lr, recipe.head_lr)

    def prepare(self, step: int) -> None:
        if self.reuses_views:
            self.fill(self.views, sorted({view for later in range(step, self.steps) for view in self._draw(later)}))

    def losses(self, step: int) -> Iterator[Tensor]:
        views, (support, queries) = self._draw(step), self.episodes[step]
        embeddings = self.team.join_rows(self._embed(views), len(views))
        examples = Support.from_grid(embeddings[: support.size].unflatten(0, support.shape))
        truth = Support.from_grid(embeddings[support.size :].unflatten(0, queries.shape))
        yield self.loss(self.model.head(examples, truth.embeddings), truth.labels) / self.team.size

    def _draw(self, step: int) -> list[View]:
        photos = self.episodes[step].photos
        choices = (self.recipe.views if self.reuses_views else 2**32) if self.recipe.augmentation else 1
        numbers = np.random.default_rng([self.seed, step, 1]).integers(choices, size=len(photos))
        return [(photo, (self.seed << 32) + int(number)) for photo, number in zip(photos, numbers, strict=True)]

    def _embed(self, views: list[View]) -> Tensor:
        own = self.team.share(len(views))
        hidden = self.views(views[own])
        if self.recipe.tokens and not self.recipe.exact:
            # Drawn for the whole episode, so that a photo keeps the same patches however the work is shared.
            hidden = self.model.backbone.thin(hidden, self.recipe.tokens, torch.rand(len(views), hidden.shape[1])[own])
        with self.device.autocast():
            if len(hidden) <= self.chunk:
                return self.model.backbone.trained(hidden).float()
            # The loss needs every embedding at once, so each part is computed again for its backward pass.
            parts = hidden.split(self.chunk)
            return torch.cat([checkpoint(self.model.backbone.trained, x, use_reentrant=False) for x in parts]).float()
