"""Recipes for episodic training."""

from dataclasses import dataclass, replace

from fewleaf.data.augment import Augmentation
from fewleaf.data.reading import Reading
from fewleaf.registry import Registry
from fewleaf.training.settings import BaseRecipe, setting


@dataclass(frozen=True)
class MetaRecipe(BaseRecipe):
    """The defaults are the ViTRelNet paper's."""

    name: str = "vitrelnet"
    backbone: str = setting("vit_base_patch16_224.augreg2_in21k_ft_in1k", "a timm model, a backbone's name or a run")
    blocks: int = setting(3, "how many of the last blocks train")
    depth: float = setting(1.0, "the share of a ViT's blocks that run, from the first", least=0)
    size: int | None = setting(None, "photos are squashed to this square", least=32)
    imagenet_statistics: bool = setting(True, "normalise as the paper does, whatever the weights were trained with")
    head: str = setting("relation", "the few-shot method")
    init_head: bool = setting(False, "start the head from the source's embeddings; the relation head, as a distance")
    loss: str | None = setting(None, "mse, cross-entropy or bce, in place of the head's own")
    split: str = setting("train", "the photos to learn from", choices=("train", "all"))
    classes: tuple[str, ...] = setting((), "names or patterns, such as 'Tomato*'; '!Tomato*' leaves those out")
    episodes: int = setting(2500, "training episodes", least=1)
    ways: int = setting(10, "classes in an episode")
    shots: int = setting(5, "support photos a class")
    queries: int = setting(5, "query photos a class")
    within_crop: bool = setting(False, "episodes of one crop's classes, so that they part diseases and not species")
    few_crops: bool = setting(False, "fill an episode crop by crop, so that most classes meet others of their crop")
    backbone_lr: float = setting(1e-5, "the backbone's learning rate", least=0)
    head_lr: float = setting(1e-4, "the head's learning rate", least=0)
    augmentation: Augmentation | None = Augmentation()  # noqa: RUF009
    chunk: int | None = setting(None, "the most photos in one pass: less memory, the same result", least=1)
    exact: bool = setting(False, "no int8 and none of the three shortcuts below; for vitrelnet, the paper's recipe")
    views: int = setting(2, "augmented views kept of each photo; 0 augments afresh for every draw", least=0)
    tokens: int = setting(48, "random patch tokens that the trained blocks see; 0 keeps all", least=0)
    pool: int = setting(128, "the most photos drawn on from each class", least=1)


class MetaOptions(Reading, total=False):
    """The same fields, for type checkers."""

    name: str
    backbone: str
    blocks: int
    depth: float
    size: int | None
    imagenet_statistics: bool
    head: str
    init_head: bool
    loss: str | None
    split: str
    classes: tuple[str, ...]
    episodes: int
    ways: int
    shots: int
    queries: int
    within_crop: bool
    few_crops: bool
    backbone_lr: float
    head_lr: float
    augmentation: Augmentation | None
    chunk: int | None
    exact: bool
    views: int
    tokens: int
    pool: int


_VITRELNET = MetaRecipe(
    blocks=1, depth=0.75, imagenet_statistics=False, init_head=True, episodes=300, few_crops=True,
    backbone_lr=5e-5, augmentation=None, tokens=0,
)  # fmt: skip
_PROTONET = replace(_VITRELNET, name="protonet", head="prototype")
# Longer training fits PlantVillage better and other crops worse.
_SMALL = MetaRecipe(
    "builtin-small", "lesion-vit-small", blocks=1, imagenet_statistics=False, head="ridge",
    episodes=300, ways=5, shots=2, queries=4, within_crop=True, backbone_lr=7e-4,
    augmentation=Augmentation(rotation=0, colour=0.1, hue=0, spoil=0.35), pool=50,
)  # fmt: skip
_BUILTIN = replace(
    _SMALL, name="builtin", backbone="lesion-vit-pair", views=1, pool=64,
    augmentation=Augmentation(rotation=0, colour=0.1, hue=0, spoil=0.5),
)  # fmt: skip
_LARGE = replace(_BUILTIN, name="builtin-large", backbone="lesion-vit-large", episodes=400, pool=40)

META_RECIPES: Registry[MetaRecipe] = Registry(
    "meta-train recipe",
    {
        **{each.name: each for each in (_VITRELNET, _PROTONET, _BUILTIN, _SMALL, _LARGE)},
        "paper": MetaRecipe(exact=True),
    },
)
