"""Recipes for supervised training. Each published system is one of these, not a code path."""

import math
from dataclasses import dataclass, replace

from fewleaf.data.augment import Augmentation
from fewleaf.data.reading import Reading
from fewleaf.registry import Registry
from fewleaf.training.settings import BaseRecipe, setting


@dataclass(frozen=True)
class Recipe(BaseRecipe):
    backbone: str = setting("lenet", "a timm model, a backbone's name or a run")
    blocks: int | None = setting(None, "how many of the last blocks train, if not the whole backbone")
    size: int | None = setting(None, "photos are squashed to this square", least=32)
    crop: str = setting("none", "the part of a photo to keep", choices=("none", "centre", "leaf"))
    head: str = setting("linear", "linear, mlp, probe, query2label or pyramid")
    loss: str = setting("cross-entropy", "cross-entropy, f-softmax, bce, asymmetric or arcface")
    gamma_positive: float = setting(1.0, "the asymmetric loss's γ+", least=0)
    gamma_negative: float = setting(4.0, "the asymmetric loss's γ-", least=0)
    epochs: int = setting(30, "passes over the training photos", least=1)
    batch: int = setting(32, "photos in a step", least=1)
    chunk: int | None = setting(None, "the most photos in one pass; gradients accumulate over a batch", least=1)
    lr: float = setting(1e-3, "the learning rate", least=0)
    backbone_lr: float | None = setting(None, "the backbone's, if it differs", least=0)
    weight_decay: float = setting(0.0, "AdamW's decay, which skips norms and biases", least=0)
    schedule: str = setting("constant", "how the rate changes", choices=("constant", "cosine", "one-cycle"))
    warmup: float = setting(1 / 12, "the share of a cosine schedule that rises, from a fiftieth of the rate", least=0)
    augmentation: Augmentation | None = None
    views: int = setting(0, "views of each photo cached through the frozen blocks; 0 augments afresh", least=0)
    tokens: int = setting(0, "random patch tokens that a ViT's trained blocks see; 0 keeps all", least=0)
    select: str = setting("score", "the validation figure that picks the epoch to keep", choices=("score", "loss"))
    thresholds: str = setting("per-class", "for multi-label data", choices=("shared", "per-class"))
    keep_heads: float = setting(1.0, "the share of attention heads that pruning keeps; 1 turns it off", least=0.01)

    def rate(self, done: float) -> float:
        """The factor on the learning rate when this share of training is done."""
        if self.schedule == "constant":
            return 1.0
        if self.schedule == "one-cycle":  # the shape of torch's OneCycleLR
            return _ease(1 / 25, 1, done / 0.3) if done < 0.3 else _ease(1, 1 / 25e4, (done - 0.3) / 0.7)
        if done < self.warmup:
            return 0.02 + 0.98 * done / self.warmup
        return _ease(1, 0, (done - self.warmup) / (1 - self.warmup))


class Options(Reading, total=False):
    """The same fields, for type checkers."""

    name: str
    backbone: str
    blocks: int | None
    size: int | None
    crop: str
    head: str
    loss: str
    gamma_positive: float
    gamma_negative: float
    epochs: int
    batch: int
    chunk: int | None
    lr: float
    backbone_lr: float | None
    weight_decay: float
    schedule: str
    warmup: float
    augmentation: Augmentation | None
    views: int
    tokens: int
    select: str
    thresholds: str
    keep_heads: float


def _ease(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


_STRONG = Augmentation(zoom=0.4, hue=0.02)
_PROBE = Recipe(
    "probe", "builtin-large", blocks=0, head="probe", views=1,
    epochs=60, batch=128, lr=2e-3, weight_decay=0.1, schedule="cosine",
)  # fmt: skip
_FINETUNE = Recipe(
    "finetune", "convnext_tiny.fb_in22k", augmentation=_STRONG,
    epochs=10, lr=1e-3, backbone_lr=1e-4, weight_decay=0.05, schedule="cosine", chunk=16,
)  # fmt: skip
_LENET = Recipe(
    "lenet", "lenet", loss="bce", augmentation=Augmentation(rotation=0),
    epochs=50, batch=64, select="loss", thresholds="shared",
)  # fmt: skip
_SMALL_VIT = replace(_LENET, name="small-vit", backbone="small-vit", epochs=60, batch=32, lr=5e-4, schedule="cosine")
_QST = Recipe(
    "qst", "swin_tiny_patch4_window7_224.ms_in1k", size=256, crop="centre", head="query2label", loss="asymmetric",
    augmentation=Augmentation(rotation=0, colour=0, hue=0),
    epochs=100, lr=1e-4, weight_decay=0.01, schedule="one-cycle", select="loss", chunk=8,
)  # fmt: skip
_QPST = replace(_QST, name="qpst", head="pyramid")
_CVIT = Recipe(
    "cvit", "cvit", head="mlp", loss="f-softmax", augmentation=_STRONG, keep_heads=2 / 3,
    epochs=60, batch=64, lr=5e-4, weight_decay=0.05, schedule="cosine",
)  # fmt: skip
_CLT = Recipe("clt", "clt", head="mlp", augmentation=_STRONG, epochs=300, batch=128, lr=1e-4)

RECIPES: Registry[Recipe] = Registry(
    "train recipe",
    {recipe.name: recipe for recipe in (_PROBE, _FINETUNE, _LENET, _SMALL_VIT, _QST, _QPST, _CVIT, _CLT)},
)
