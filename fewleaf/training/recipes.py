"""Recipes for supervised training. Each published system is one of these, not a code path."""

import math
from dataclasses import dataclass, replace

from fewleaf.data.augment import Augmentation
from fewleaf.data.framing import CROPS
from fewleaf.errors import require_at_least, require_one_of
from fewleaf.registry import Registry


@dataclass(frozen=True)
class Recipe:
    """Every field is an option of `train`."""

    name: str
    backbone: str
    blocks: int | None = None  # None trains the whole backbone
    size: int | None = None
    crop: str = "none"
    head: str = "linear"
    loss: str = "cross-entropy"  # multi-label data takes bce in place of a softmax loss
    gamma_positive: float = 1.0  # these two belong to the asymmetric loss
    gamma_negative: float = 4.0
    epochs: int = 30
    batch: int = 32
    chunk: int | None = None  # the most photos in one pass; gradients accumulate over a batch
    lr: float = 1e-3
    backbone_lr: float | None = None  # None is `lr`
    weight_decay: float = 0.0
    schedule: str = "constant"
    warmup: float = 1 / 12  # the share of a cosine schedule that rises, from a fiftieth of the rate
    augmentation: Augmentation | None = None
    views: int = 0  # views of each photo cached through the frozen blocks; 0 augments afresh for every draw
    tokens: int = 0  # random patch tokens that a ViT's trained blocks see; 0 keeps all
    select: str = "score"  # keep the epoch with the best validation score, or the lowest validation loss
    thresholds: str = "per-class"
    keep_heads: float = 1.0  # below 1, LeIAP prunes attention heads after training

    def __post_init__(self) -> None:
        require_at_least(1, epochs=self.epochs, batch=self.batch, chunk=self.chunk)
        require_at_least(0, lr=self.lr, backbone_lr=self.backbone_lr, views=self.views, tokens=self.tokens)
        require_at_least(0, gamma_positive=self.gamma_positive, gamma_negative=self.gamma_negative)
        require_at_least(0, weight_decay=self.weight_decay)
        require_at_least(0.01, keep_heads=self.keep_heads)
        require_at_least(32, size=self.size)
        require_one_of(CROPS, crop=self.crop)
        require_one_of(("constant", "cosine", "one-cycle"), schedule=self.schedule)
        require_one_of(("score", "loss"), select=self.select)
        require_one_of(("shared", "per-class"), thresholds=self.thresholds)

    def rate(self, done: float) -> float:
        """The factor on the learning rate when this share of training is done."""
        if self.schedule == "constant":
            return 1.0
        if self.schedule == "one-cycle":  # the shape of torch's OneCycleLR
            return _ease(1 / 25, 1, done / 0.3) if done < 0.3 else _ease(1, 1 / 25e4, (done - 0.3) / 0.7)
        if done < self.warmup:
            return 0.02 + 0.98 * done / self.warmup
        return _ease(1, 0, (done - self.warmup) / (1 - self.warmup))


def _ease(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


_STRONG = Augmentation(zoom=0.4, hue=0.02)
_PROBE = Recipe(
    "probe", "vit_base_patch14_dinov2.lvd142m", blocks=0, head="probe", views=1,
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
