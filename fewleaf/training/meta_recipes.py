"""Recipes for episodic training."""

from dataclasses import dataclass, replace

from fewleaf.data.augment import Augmentation
from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode, EpisodeSampler
from fewleaf.errors import require_at_least
from fewleaf.registry import Registry


@dataclass(frozen=True)
class MetaRecipe:
    """The defaults are ViTRelNet's. Every field is an option of `meta_train`."""

    name: str = "vitrelnet"
    backbone: str = "vit_base_patch16_224.augreg2_in21k_ft_in1k"
    blocks: int = 3
    size: int | None = None
    imagenet_statistics: bool = True  # as the paper normalises, whatever the weights were trained with
    head: str = "relation"
    loss: str = "mse"
    episodes: int = 2500
    ways: int = 10
    shots: int = 5
    queries: int = 5
    within_crop: bool = False  # episodes of one crop's classes, so that they separate diseases and not species
    backbone_lr: float = 1e-5
    head_lr: float = 1e-4
    augmentation: Augmentation | None = Augmentation()  # noqa: RUF009
    chunk: int | None = None  # the most photos in one pass
    exact: bool = False  # turns off the three shortcuts below
    views: int = 2  # augmented views kept of each photo
    tokens: int = 48  # random patch tokens that the trained blocks see; 0 keeps all
    pool: int = 128  # the most photos drawn on from each class

    def __post_init__(self) -> None:
        require_at_least(1, views=self.views, pool=self.pool, chunk=self.chunk, episodes=self.episodes)
        require_at_least(0, tokens=self.tokens, backbone_lr=self.backbone_lr, head_lr=self.head_lr)
        require_at_least(32, size=self.size)

    def draw_episodes(self, pool: Collection, seed: int) -> list[Episode]:
        shape = {key: getattr(self, key) for key in ("ways", "shots", "queries", "episodes", "within_crop")}
        return list(EpisodeSampler(pool, seed=seed, **shape).episodes())


# Longer training fits PlantVillage better and other crops worse.
_BUILTIN = MetaRecipe(
    "builtin", "lesion-vit", blocks=1, imagenet_statistics=False, head="ridge", loss="cross-entropy",
    episodes=300, ways=5, shots=2, queries=4, within_crop=True, backbone_lr=7e-4,
    augmentation=Augmentation(rotation=0, colour=0.1, hue=0, spoil=0.35), pool=50,
)  # fmt: skip
_SMALL = replace(_BUILTIN, name="builtin-small", backbone="lesion-vit-small")

META_RECIPES: Registry[MetaRecipe] = Registry(
    "meta-train recipe", {recipe.name: recipe for recipe in (MetaRecipe(), _BUILTIN, _SMALL)}
)
