"""What all recipes share. A recipe's fields are its Python options, its flags and its keys in a config file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any, Self, TypeVar

from fewleaf.data.augment import Augmentation
from fewleaf.errors import FewleafError, require_at_least, require_one_of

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
        own = dict(options)
        _require_known(own, self)
        if isinstance(own.get("augmentation"), Mapping):
            _require_known(own["augmentation"], Augmentation)
            own["augmentation"] = Augmentation(**own["augmentation"])
        return replace(self, **own)


def _require_known(options: Mapping[str, Any], kind: Any) -> None:
    names = [each.name for each in fields(kind)]
    for key in options.keys() - names:
        raise FewleafError(f"There is no option {key!r}. Did you mean {get_close_matches(key, names, 1, 0)[0]!r}?")
