"""Meta-training: each step is one few-shot episode."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fewleaf.backbones import EncoderSpec
from fewleaf.backbones.base import IMAGENET_MEAN, IMAGENET_STD
from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode, EpisodeSampler, EpisodeSource, bounded_pool
from fewleaf.data.loading import DataLike
from fewleaf.files import StrPath
from fewleaf.heads import Support
from fewleaf.losses import LOSSES
from fewleaf.model.classifier import Classifier
from fewleaf.model.opening import starting_encoder
from fewleaf.model.provenance import Provenance
from fewleaf.model.run import Run
from fewleaf.model.runtime import choose_runtime
from fewleaf.training.meta_recipes import META_RECIPES, MetaOptions, MetaRecipe
from fewleaf.training.runs import choose_seed, fit_run, read_data, run_to_resume
from fewleaf.training.settings import choose_recipe
from fewleaf.training.trainer import Trainer
from fewleaf.training.views import CachedViews, FreshViews, View


def meta_train(
    data: DataLike | None = None,
    recipe: str | MetaRecipe | None = None,
    *,
    out: StrPath | None = None,
    resume: bool | StrPath = False,
    seed: int | None = None,
    device: str | None = None,
    episode_source: EpisodeSource | None = None,
    **options: Unpack[MetaOptions],
) -> Run:
    """Trains on episodes of `data` (PlantVillage by default). `options` replace the recipe's fields."""
    earlier = run_to_resume("meta-train", out, resume)
    chosen, seed = choose_recipe(META_RECIPES, recipe, earlier).updated(options), choose_seed(seed, earlier)
    spec = EncoderSpec(chosen.backbone, chosen.blocks, chosen.size)
    spec = replace(spec, mean=IMAGENET_MEAN, std=IMAGENET_STD) if chosen.imagenet_statistics else spec
    encoder, provenance = starting_encoder(spec, choose_runtime(device, training=True), seed)
    pool, about = read_data("plantvillage" if data is None and not earlier else data, options, earlier)

    if episode_source:
        episodes = episode_source(pool, chosen.shots, chosen.queries, chosen.episodes, seed)
    else:
        pool = pool if chosen.exact else bounded_pool(pool, max(chosen.pool, chosen.shots + chosen.queries), seed)
        shape = {key: getattr(chosen, key) for key in ("ways", "shots", "queries", "episodes", "within_crop")}
        episodes = list(EpisodeSampler(pool, seed=seed, **shape).episodes())
    model = Classifier(encoder, chosen.head, provenance | Provenance.of(pool.subset(_used(episodes))), seed)
    return fit_run("meta-train", EpisodicTrainer(model, seed, chosen, pool, episodes), chosen, about, out, earlier)


def _used(episodes: Sequence[Episode]) -> list[int]:
    return sorted({photo for episode in episodes for photo in episode.photos})


class EpisodicTrainer(Trainer):
    unit = "episode"

    def __init__(
        self, model: Classifier, seed: int, recipe: MetaRecipe, pool: Collection, episodes: Sequence[Episode]
    ) -> None:
        super().__init__(model, seed, recipe.backbone_lr, recipe.head_lr)
        self.recipe, self.episodes, self.steps = recipe, episodes, len(episodes)
        self.loss, self.chunk = LOSSES[recipe.loss](), recipe.chunk or max(len(each.photos) for each in episodes)
        self.processes.require_work(min(len(each.photos) for each in episodes), "shots")
        self.reuses_views = not recipe.exact and self.encoder.frozen_feature != "images"
        source = CachedViews if self.reuses_views else FreshViews
        self.views = source(self.encoder, self.encoder.frozen_feature, pool.photos, recipe.augmentation)

    def setup(self, step: int) -> None:
        if self.reuses_views:
            self.fill(self.views, sorted({view for later in range(step, self.steps) for view in self._draw(later)}))

    def training_step(self, step: int) -> Iterator[Tensor]:
        views, (support, queries) = self._draw(step), self.episodes[step]
        embeddings = self.processes.join_rows(self._embed(views), len(views))
        examples = Support.from_grid(embeddings[: support.size].unflatten(0, support.shape))
        truth = Support.from_grid(embeddings[support.size :].unflatten(0, queries.shape))
        yield self.loss(self.model.head(examples, truth.embeddings), truth.labels) / self.processes.size

    def on_fit_end(self) -> dict[str, Any]:
        return {"mode": "exact" if self.recipe.exact else "fast", "photos_used": len(_used(self.episodes))}

    def _draw(self, step: int) -> list[View]:
        photos = self.episodes[step].photos
        choices = (self.recipe.views if self.reuses_views else 2**32) if self.recipe.augmentation else 1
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
