"""Two of the paper's questions about domains. DATA holds plantvillage/ and tuning/.

The metric domain gap: a relation head on the frozen backbone, meta-trained on handwritten digits.
Domain-adversarial training (Ganin et al., 2016): `builtin-small`'s recipe, with unlabelled photos of the scored crop.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional as F

import fewleaf
from benchmarks.harness import print_header, print_row
from fewleaf.backbones import EncoderSpec
from fewleaf.data.episodes import bounded_pool
from fewleaf.evaluation.scoring import Scorer, episode_accuracies, interval95
from fewleaf.model.classifier import Classifier
from fewleaf.model.encoder import Encoder
from fewleaf.model.runtime import choose_runtime, seeded
from fewleaf.training.episodic import EpisodicTrainer
from fewleaf.training.meta_recipes import META_RECIPES
from fewleaf.training.views import CachedViews

STRENGTHS = (0.01, 0.1)


def metric_gap(data: Path, frozen: Path, scratch: Path) -> None:
    digits = load_digits()
    for number, (pixels, label) in enumerate(zip(digits.images[:300], digits.target, strict=False)):
        (folder := scratch / "digits" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 15).astype(np.uint8)).save(folder / f"{number}.png")
    on_digits = fewleaf.meta_train(scratch / "digits", blocks=0, out=scratch / "run")
    print_header("relation head trained on", "1 shot", "5 shots", "15 shots")
    for name, run in (("PlantVillage", frozen), ("digits", on_digits)):
        results = fewleaf.evaluate(run, sorted((data / "tuning").iterdir())).results
        print_row(name, *(f"{100 * np.mean([r.accuracy for r in results if r.shots == k]):.1f}" for k in (1, 5, 15)))


class AdversarialTrainer(EpisodicTrainer):
    """A critic learns to tell the two domains' embeddings apart, and the backbone learns to fool it.

    The backbone's loss has the labels flipped: a reversed gradient vanishes, since the critic is soon perfect.
    """

    def oppose(self, unlabelled: Tensor, strength: float) -> None:
        with seeded(0):
            self.critic = nn.Sequential(nn.Linear(self.encoder.dim, 64), nn.ReLU(), nn.Linear(64, 1))
        self.model.critic, self.unlabelled, self.strength = self.critic.to(self.runtime.device), unlabelled, strength
        self.optimizer.add_param_group({"params": self.critic.parameters(), "lr": 1e-3})

    def training_step(self, step: int) -> Iterator[Tensor]:
        yield from super().training_step(step)
        if self.strength:
            source = self.views(self._draw(step)[:8])
            target = self.unlabelled[torch.randperm(len(self.unlabelled))[: len(source)]]
            embeddings = self.encoder.trained(torch.cat([source, target]))
            domains = torch.arange(2.0, device=self.runtime.device).repeat_interleave(len(source))
            yield F.binary_cross_entropy_with_logits(self.critic(10 * embeddings.detach())[:, 0], domains)
            fixed = {name: weight.detach() for name, weight in self.critic.named_parameters()}
            guesses = torch.func.functional_call(self.critic, fixed, 10 * embeddings)[:, 0]
            yield self.strength * step / self.steps * F.binary_cross_entropy_with_logits(guesses, 1 - domains)


def adversarial(data: Path, scratch: Path) -> None:
    recipe, runtime = META_RECIPES["builtin-small"], choose_runtime(training=True)
    pool = bounded_pool(fewleaf.load_collection(data / "plantvillage"), recipe.pool, 0)
    shape = {key: getattr(recipe, key) for key in ("ways", "shots", "queries", "episodes", "within_crop")}
    episodes, spec = list(fewleaf.EpisodeSampler(pool, **shape).episodes()), EncoderSpec(recipe.backbone, 1)

    def trained(unlabelled: Tensor, strength: float) -> Classifier:
        trainer = AdversarialTrainer(Classifier(Encoder(spec, runtime), recipe.head), 0, recipe, pool, episodes)
        trainer.oppose(unlabelled, strength)
        trainer.fit(scratch / "checkpoint")
        (scratch / "checkpoint").unlink(missing_ok=True)
        return trainer.model

    plain = trained(torch.empty(0), 0)
    print_header("crop", "without", *(f"change at strength {strength}" for strength in STRENGTHS))
    for folder in sorted((data / "tuning").iterdir()):
        crop = bounded_pool(fewleaf.load_collection(folder), 40, 0)
        tokens = CachedViews(plain.encoder, "tokens", crop.photos, None)([(at, 0) for at in range(len(crop))])
        given = np.arange(len(crop)) % 4 == 0  # these are never scored
        plan = list(fewleaf.EpisodeSampler(crop.subset(np.flatnonzero(~given))).episodes())
        scores = []
        for model in (plain, *(trained(tokens[given], strength) for strength in STRENGTHS)):
            with torch.no_grad():
                embeddings = model.encoder.trained(tokens[~given]).cpu()
            scores.append(100 * episode_accuracies(Scorer(embeddings).predict(model.head, plan)))
        changes = [each - scores[0] for each in scores[1:]]
        print_row(crop.name, f"{scores[0].mean():.1f}", *(f"{c.mean():+.1f} ± {interval95(c):.1f}" for c in changes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("frozen", type=Path, help="a meta-train run with --blocks 0")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        metric_gap(options.data, options.frozen, Path(scratch))
        adversarial(options.data, Path(scratch))


if __name__ == "__main__":
    main()
