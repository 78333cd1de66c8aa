"""The few-shot methods that are compared. Each is scored on the same episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from easyfsl.methods import PrototypicalNetworks
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from torch import Tensor

from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode
from fewleaf.evaluation.scoring import Scorer, episode_accuracies
from fewleaf.heads import FewShotHead, Support
from fewleaf.model.encoder import Encoder
from fewleaf.model.opening import open_model
from fewleaf.model.provenance import Provenance
from fewleaf.model.run import RECORD


class OneEpisodeAtATime(FewShotHead):
    uses_inner_products = True

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        episodes = zip(support.embeddings, support.labels.argmax(-1), queries, strict=True)
        return torch.stack([self.scores(*episode) for episode in episodes])


class EasyFslProtoNet(OneEpisodeAtATime):
    def scores(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        network = PrototypicalNetworks()
        network.process_support_set(examples, labels)
        return network(queries)


class Logistic(OneEpisodeAtATime):
    def scores(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        # Fitting in the span of the support gives the same model, much sooner.
        basis = torch.linalg.qr(examples.T).Q
        fitted = LogisticRegression(max_iter=1000).fit((examples @ basis).numpy(), labels.numpy())
        return torch.tensor(fitted.predict_proba((queries @ basis).numpy()))


class Contender(NamedTuple):
    encoder: Encoder
    head: FewShotHead
    provenance: Provenance

    def accuracies(self, embeddings: Tensor, episodes: Sequence[Episode], asked: Tensor | None = None) -> np.ndarray:
        with threadpool_limits(1, "blas"):
            return 100 * episode_accuracies(Scorer(embeddings, asked).predict(self.head, episodes))


def contender(model: str | Path) -> Contender:
    loaded = open_model(model)
    return Contender(loaded.encoder, loaded.head, loaded.provenance)


def contenders(models: Sequence[str], peers: bool) -> dict[str, list[Contender]]:
    """A folder of runs, from `rebuild_builtin`, is one method with a choice of models."""
    runs = {name: [record.parent for record in sorted(Path(name).glob(f"*/{RECORD}"))] or [name] for name in models}
    found = {f"`{Path(name).name}`": list(map(contender, each)) for name, each in runs.items()}
    if peers:
        dino = contender("vit_base_patch14_dinov2.lvd142m")
        found["easyfsl ProtoNet, DINOv2-B"] = [dino._replace(head=EasyFslProtoNet(768))]
        found["logistic regression, DINOv2-B"] = [dino._replace(head=Logistic(768))]
    return found


def strangers_to(crop: Collection, methods: dict[str, list[Contender]]) -> dict[str, Contender]:
    """Each method's first model that learned from no photo of the crop."""
    digests = {photo.digest for photo in crop.photos}
    fresh = {
        name: [each for each in models if not digests & each.provenance.digests] for name, models in methods.items()
    }
    if seen := [name for name, models in fresh.items() if not models]:
        raise SystemExit(
            f"{seen[0]} learned from {crop.name}. Give its folder from benchmarks.rebuild_builtin instead."
        )
    return {name: models[0] for name, models in fresh.items()}
