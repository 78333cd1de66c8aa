"""Which photos of a card are most worth labelling."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.diagnosis.taught import TaughtClassifier


class Choice(NamedTuple):
    at: int  # the row of `embeddings`
    reason: str


@torch.no_grad()
def choose(embeddings: Tensor, classifier: TaughtClassifier | None = None, count: int = 10) -> list[Choice]:
    """At most `count` rows of (photos, dim), the most useful first. `classifier` may have any number of classes."""
    from sklearn.cluster import KMeans

    count = min(count, len(embeddings))
    if not count:
        return []
    points = F.normalize(embeddings)
    if classifier is not None and classifier.examples:
        order = (points @ F.normalize(classifier.embeddings).T).amax(1).argsort()
        return [Choice(at, "unlike anything taught") for at in order[:count].tolist()]
    distances = KMeans(count, random_state=0).fit_transform(points)
    return [Choice(at, "typical of a group of photos") for at in dict.fromkeys(distances.argmin(0).tolist())]
