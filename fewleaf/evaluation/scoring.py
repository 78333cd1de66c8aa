"""Scoring a head on episodes of ready embeddings."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode
from fewleaf.data.inspection import Facts, inspect_files
from fewleaf.heads import FewShotHead, Support
from fewleaf.heads.prototype import PrototypeHead
from fewleaf.parallel import batched

_NUMBERS_AT_ONCE = 2**22


def predict_episodes(
    head: FewShotHead, embeddings: Tensor, episodes: Sequence[Episode], query_embeddings: Tensor | None = None
) -> np.ndarray:
    """The way that each query is given: (episodes, ways, queries)."""
    asked = embeddings if query_embeddings is None else query_embeddings
    answers = []
    for batch in batched(episodes, max(1, _NUMBERS_AT_ONCE // (len(episodes[0].photos) * embeddings.shape[1]))):
        support, queries = (torch.from_numpy(np.stack(side)) for side in zip(*batch, strict=True))
        with torch.no_grad():
            logits = head(Support.from_grid(embeddings[support]), asked[queries.flatten(1)])
        answers.append(logits.argmax(-1).view(queries.shape))
    return torch.cat(answers).cpu().numpy()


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

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        spread, centre = torch.std_mean(support.embeddings, -2, keepdim=True)
        examples, queries = ((each - centre) / (spread + 1e-3) for each in (support.embeddings, queries))
        return super().forward(Support(examples, support.labels), queries)


def background_accuracy(corners: Tensor, episodes: Sequence[Episode]) -> float:
    """What the nearest mean of the four corners' colour scores. Well above chance, the background is a giveaway."""
    return float(episode_accuracies(predict_episodes(_StandardisedMeans(corners.shape[1]), corners, episodes)).mean())
