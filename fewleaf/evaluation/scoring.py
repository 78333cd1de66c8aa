"""Scoring a head on episodes of ready embeddings."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode
from fewleaf.data.inspection import Facts, inspect_files
from fewleaf.heads import FewShotHead, Support
from fewleaf.heads.base import compact
from fewleaf.heads.prototype import PrototypeHead

_NUMBERS_AT_ONCE = 2**20  # a batch of episodes stays in the processor's cache


class Scorer:
    """Runs heads on many episodes at once. `asked` holds the embeddings that queries have, if they differ."""

    def __init__(self, embeddings: Tensor, asked: Tensor | None = None) -> None:
        self.embeddings = embeddings if asked is None else torch.cat([embeddings, asked])
        self.offset = 0 if asked is None else len(embeddings)

    @cached_property
    def compact(self) -> Tensor:
        return compact(self.embeddings)

    @torch.no_grad()
    def predict(self, head: FewShotHead, episodes: Sequence[Episode]) -> np.ndarray:
        """The way that each query is given: (episodes, ways, queries)."""
        table = self.compact if head.uses_inner_products else self.embeddings
        support, queries = (torch.from_numpy(np.stack(side)).to(table.device) for side in zip(*episodes, strict=True))
        size = max(1, _NUMBERS_AT_ONCE // (len(episodes[0].photos) * table.shape[1]))
        logits = [
            head(Support.from_grid(F.embedding(known, table)), F.embedding(asked.flatten(1) + self.offset, table))
            for known, asked in zip(support.split(size), queries.split(size), strict=True)
        ]
        return torch.cat(logits).cpu().numpy().argmax(-1).reshape(queries.shape)


def episode_accuracies(answers: np.ndarray) -> np.ndarray:
    return (answers == np.arange(answers.shape[1])[:, None]).mean((1, 2))


def interval95(values: np.ndarray) -> float:
    """1.96 sd / √n, with the sample's standard deviation."""
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0


def corner_colours(collection: Collection) -> Tensor:
    return corner_features(inspect_files(collection.paths))


def corner_features(facts: Sequence[Facts]) -> Tensor:
    """Each corner's brightness and two tints: (photos, 12)."""
    colours = torch.frombuffer(bytearray().join(each.corners for each in facts), dtype=torch.uint8)
    red, green, blue = (colours.view(len(facts), 4, 3) + 10.0).log().unbind(-1)
    return torch.cat([green, red - green, blue - green], 1)


class _StandardisedMeans(PrototypeHead):
    """Scaled by the support's spread, since brightness would otherwise drown out a faint but telling tint."""

    uses_inner_products = False

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        spread, centre = torch.std_mean(support.embeddings, -2, keepdim=True)
        examples, queries = ((each - centre) / (spread + 1e-3) for each in (support.embeddings, queries))
        return super().forward(Support(examples, support.labels), queries)


def background_accuracy(corners: Tensor, episodes: Sequence[Episode]) -> float:
    """What the nearest mean of the four corners' colour scores. Well above chance, the background is a giveaway."""
    return float(episode_accuracies(Scorer(corners).predict(_StandardisedMeans(corners.shape[1]), episodes)).mean())
