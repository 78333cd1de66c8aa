"""Our methods beside easyfsl's, on the same features of one crop: how often they agree, and how long 300 episodes take.

Needs `pip install --no-deps easyfsl`.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from easyfsl import methods
from easyfsl.modules.attention_modules import MultiHeadAttention
from torch import Tensor, nn
from torch.nn import functional as F

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.evaluation.scoring import Scorer, episode_accuracies
from fewleaf.heads import HEADS, FewShotHead, Support
from fewleaf.heads.base import centred
from fewleaf.model.opening import open_model

Prepare = Callable[[Support, Tensor], tuple[Tensor, Tensor]]  # the normalising that our method does itself


def as_given(support: Support, queries: Tensor) -> tuple[Tensor, Tensor]:
    return support.embeddings, queries


def on_the_centre(support: Support, queries: Tensor) -> tuple[Tensor, Tensor]:
    centre = support.centre()
    return centred(support.embeddings, centre), centred(queries, centre)


class MatchingWithoutContext(methods.MatchingNetworks):
    def encode_support_features(self, features: Tensor) -> Tensor:
        return features

    def encode_query_features(self, features: Tensor) -> Tensor:
        return HEADS["matching"](1).scale * F.normalize(features)


def feat_like(ours: FewShotHead, dim: int) -> tuple[nn.Module, Prepare]:
    """Both get the same weights, random so that the attention counts."""
    nn.init.normal_(ours.out.weight, std=0.01)
    theirs = MultiHeadAttention(1, dim, ours.out.in_features, ours.out.in_features)
    weights = dict(zip(("w_qs.weight", "w_ks.weight", "w_vs.weight"), ours.qkv.weight.chunk(3), strict=True))
    theirs.load_state_dict(weights | {"fc.weight": ours.out.weight, "fc.bias": ours.out.bias}, strict=False)
    return methods.FEAT(attention_module=theirs), lambda *sides: [
        F.layer_norm(x, (dim,), eps=1e-12) for x in as_given(*sides)
    ]


def peers(heads: dict[str, FewShotHead], dim: int) -> dict[str, tuple[nn.Module, Prepare]]:
    unused = {"feature_dimension": dim, "support_encoder": nn.Identity(), "query_encoder": nn.Identity()}
    tim, laplacian = heads["tim"], heads["laplacian"]
    return {
        "prototype": (methods.PrototypicalNetworks(), as_given),
        "cosine": (methods.SimpleShot(), as_given),
        "matching": (MatchingWithoutContext(**unused), as_given),
        "logistic": (methods.Finetune(), on_the_centre),
        "feat": feat_like(heads["feat"], dim),
        "tim": (methods.TIM(fine_tuning_steps=tim.steps, fine_tuning_lr=tim.lr), on_the_centre),
        "laplacian": (
            methods.LaplacianShot(knn=laplacian.neighbours + 1, lambda_regularization=laplacian.agreement),
            on_the_centre,
        ),
    }


@torch.no_grad()
def their_answers(method: nn.Module, prepare: Prepare, features: Tensor, episodes: list) -> tuple[np.ndarray, float]:
    """And the seconds, without the normalising."""
    answers, seconds = [], 0.0
    for support, queries in episodes:
        began = time.perf_counter()
        examples, asked = features[support], features[queries.ravel()]
        seconds += time.perf_counter() - began
        examples, asked = prepare(known := Support.from_grid(examples), asked)
        labels, began = known.labels.argmax(1), time.perf_counter()
        method.process_support_set(examples, labels)
        answers.append(method(asked).argmax(1).view(queries.shape))
        seconds += time.perf_counter() - began
    return torch.stack(answers).numpy(), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crop", type=Path)
    parser.add_argument("--model", default="builtin")
    options = parser.parse_args()
    crop, encoder = fewleaf.load_collection(options.crop), open_model(options.model).encoder
    features, episodes = encoder.embed(crop.photos), list(fewleaf.EpisodeSampler(crop).episodes())
    torch.manual_seed(0)
    heads = {name: HEADS[name](encoder.dim).eval() for name in HEADS}
    print_header("ours", "easyfsl", "same answers", "our accuracy", "theirs", "our seconds", "theirs", "ratio")
    for name, (method, prepare) in peers(heads, encoder.dim).items():
        theirs, their_seconds = their_answers(method.eval(), prepare, features, episodes)
        Scorer(features).predict(heads[name], episodes[:2])  # torch's first call of each kind is slow
        began = time.perf_counter()
        ours = Scorer(features).predict(heads[name], episodes)
        seconds = time.perf_counter() - began
        accuracies = (f"{100 * episode_accuracies(each).mean():.1f}" for each in (ours, theirs))
        times = f"{seconds:.3f}", f"{their_seconds:.3f}", f"{their_seconds / seconds:.1f}x"
        print_row(f"`{name}`", type(method).__name__, f"{(ours == theirs).mean():.2%}", *accuracies, *times)


if __name__ == "__main__":
    main()
