"""What all recipes share. A recipe's fields are its Python options, its flags and its keys in a config file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self, TypeVar

from fewleaf.data.augment import Augmentation
from fewleaf.data.reading import Reading
from fewleaf.errors import FewleafError, require_at_least, require_one_of
from fewleaf.registry import Registry

if TYPE_CHECKING:
    from fewleaf.model.run import Run

T = TypeVar("T")


def setting(default: T, text: str, *, least: float | None = None, choices: Sequence[str] = ()) -> T:
    return field(default=default, metadata={"help": text, "least": least, "choices": choices})


@dataclass(frozen=True)
class BaseRecipe:
    name: str

    def __post_init__(self) -> None:
        for each in fields(self):
            given = {each.name: getattr(self, each.name)}
            if each.metadata.get("least") is not None:
                require_at_least(each.metadata["least"], **given)
            if each.metadata.get("choices"):
                require_one_of(each.metadata["choices"], **given)

    def updated(self, options: Mapping[str, Any]) -> Self:
        own = {key: value for key, value in options.items() if key not in Reading.__annotations__}
        _require_known(own, self)
        if isinstance(own.get("augmentation"), Mapping):
            _require_known(own["augmentation"], Augmentation)
            own["augmentation"] = Augmentation(**own["augmentation"])
        return replace(self, **own)


R = TypeVar("R", bound=BaseRecipe)


def choose_recipe(recipes: Registry[R], recipe: str | R | None, earlier: "Run | None") -> R:
    """By default the first that is registered. A run that goes on keeps its own settings."""
    chosen = recipes[recipe or next(iter(recipes))] if recipe is None or isinstance(recipe, str) else recipe
    if earlier and (recipe is None or chosen.name == earlier.recipe["name"]):
        return type(chosen)(chosen.name).updated(earlier.recipe)
    return chosen


def _require_known(options: Mapping[str, Any], kind: Any) -> None:
    names = [each.name for each in fields(kind)]
    for key in options.keys() - names:
        raise FewleafError(f"There is no option {key!r}. Did you mean {get_close_matches(key, names, 1, 0)[0]!r}?")
