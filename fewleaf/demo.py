"""A short, real meta-training and evaluation on drawn leaves."""

from pathlib import Path

from fewleaf.data.drawn import SYMPTOMS, draw_collection
from fewleaf.evaluation.episodic import Evaluation, evaluate
from fewleaf.training.episodic import meta_train
from fewleaf.training.meta_recipes import MetaOptions
from fewleaf.training.runs import new_folder, require_free


def run_demo(
    out: Path | None = None,
    *,
    episodes: int = 150,
    backbone: str = "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    seed: int = 0,
    device: str | None = None,
) -> tuple[Path, Evaluation]:
    """Trains on two drawn crops and scores on a third."""
    folder = out or new_folder("demo")
    require_free(folder)
    source = draw_collection(folder / "drawn-source", ["oval", "lance"], list(SYMPTOMS), 16, seed)
    target = draw_collection(folder / "drawn-target", ["lobed"], ["healthy", "rust", "blight"], 32, seed + 1)
    settings = MetaOptions(backbone=backbone, episodes=episodes, ways=5)
    run = meta_train(source, out=folder / "run", seed=seed, device=device, **settings)
    return folder, evaluate(run, target, heads=["relation", "prototype", "ridge"], seed=seed, device=device)
