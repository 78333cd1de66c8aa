"""Parts looked up by name, imported only when they are used."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Generic, TypeVar

from fewleaf.errors import FewleafError

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to parts. The project's own parts are given as "module:attribute"."""

    def __init__(self, kind: str, parts: dict[str, T | str]) -> None:
        self.kind, self._parts = kind, parts

    def register(self, name: str, part: T) -> None:
        self._parts[name] = part

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __getitem__(self, name: str) -> T:
        if name not in self._parts:
            raise FewleafError(f"There is no {self.kind} named {name!r}. Choose from: {', '.join(self)}.")
        part = self._parts[name]
        return resolve_name(part) if isinstance(part, str) else part
