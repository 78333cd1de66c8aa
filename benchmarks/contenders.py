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

from fewleaf.data.episodes import Episode
from fewleaf.evaluation.scoring import episode_accuracies, predict_episodes
from fewleaf.heads import FewShotHead, Support
from fewleaf.model.opening import open_model
from fewleaf.model.runtime import choose_runtime
from fewleaf.model.embedding import Embedder


class OneEpisodeAtATime(FewShotHead):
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
    embedder: Embedder
    head: FewShotHead

    def accuracies(self, embeddings: Tensor, episodes: Sequence[Episode], asked: Tensor | None = None) -> np.ndarray:
        with threadpool_limits(1, "blas"):
            return 100 * episode_accuracies(predict_episodes(self.head, embeddings, episodes, asked))


def contender(model: str | Path) -> Contender:
    loaded = open_model(model)
    return Contender(Embedder(loaded, choose_runtime()), loaded.head)


def contenders(vitrelnet: Path, frozen: Path) -> dict[str, Contender]:
    dino = contender("vit_base_patch14_dinov2.lvd142m").encoder
    return {
        "`builtin`": contender("builtin"),
        "`builtin-small`": contender("builtin-small"),
        "`vitrelnet`": contender(vitrelnet),
        "`vitrelnet`, frozen": contender(frozen),
        "easyfsl ProtoNet, DINOv2-B": Contender(dino, EasyFslProtoNet(768)),
        "logistic regression, DINOv2-B": Contender(dino, Logistic(768)),
    }
