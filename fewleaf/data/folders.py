"""What the folders above each photo say: its split, and a class for each level that could hold them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fewleaf.data.names import could_be_class, splits_among
from fewleaf.errors import FewleafError, option

_NOT_A_LEAF = "Background_without_leaves"  # in Mendeley's copy of PlantVillage
_SPECIES = re.compile(r".+ \(P\d+\)")  # the Mendeley leaf database's folders, each with its classes inside


class Place(NamedTuple):
    names: tuple[str, ...] = ()  # of the folders down to here, less those that name a split
    split: str | None = None
    excluded: str = ""  # why no class lies here


def without_copies(folders: list[Path]) -> list[Path]:
    """PlantVillage ships grey and segmented copies of its photos beside `raw/color`."""
    named = {folder.name: folder for folder in folders}
    if "raw" in named and (named["raw"] / "color").is_dir():
        return [named["raw"]]
    if "color" in named and (named["color"].parent.name == "raw" or named.keys() & {"grayscale", "segmented"}):
        return [named["color"]]
    return folders


class Folders:
    """Levels are written as the option `class_level` takes them, and count from 1 below `root`."""

    def __init__(self, root: Path, photos: Iterable[Path], folders: Iterable[Path] = ()) -> None:
        self.counts = Counter(photo.parent for photo in photos)
        self._inside: dict[Path, set[str]] = defaultdict(set)
        for folder in {*self.counts, *folders}:
            while folder != root and folder.is_relative_to(root):
                self._inside[folder.parent].add(folder.name)
                folder = folder.parent
        self.places: dict[Path, Place] = defaultdict(Place)
        self._enter(root, Place())
        self._names = {folder: place.names for folder, place in self.places.items() if not place.excluded}

    def classes(self, level: int | str) -> dict[Path, str]:
        """The class of each folder that lies at or below that level."""
        if not re.fullmatch(r"last|[1-9]\d*(,[1-9]\d*)*", str(level)):
            raise FewleafError(f"{option('class_level')} takes a level such as 2, both as 1,2, or last; not {level!r}.")
        if level == "last":
            return {folder: names[-1] for folder, names in self._names.items() if names and self.counts[folder]}
        depths = [int(depth) for depth in str(level).split(",")]
        return {
            folder: "/".join(names[depth - 1] for depth in depths if depth <= len(names))
            for folder, names in self._names.items()
            if len(names) >= (min if self.counts[folder] else max)(depths)
        }

    def levels(self) -> list[int | str]:
        """The levels that could hold the classes, outermost first. More than one is a question for the user."""
        top = 1
        while self._wraps(top):
            top += 1
        outer = self._names_at(top)
        if len(outer) > 1 and all(map(_SPECIES.fullmatch, outer)):
            return [f"{top},{top + 1}"]
        # Folders inside a class belong to it, unless they hold most of its photos and are named as classes might be.
        lead: Counter[str] = Counter()
        held = [(names, self.counts[folder]) for folder, names in self._names.items() if self.counts[folder]]
        held = [(names, count) for names, count in held if len(names) >= top]
        for names, count in held:
            lead[names[top - 1]] += count if any(map(could_be_class, names[top:])) else -count
        inner = {name for names, _ in held if lead[names[top - 1]] > 0 for name in names[top:] if could_be_class(name)}
        if len(inner) < 2:
            return [top]
        depths = {len(names) for names, _ in held}
        single = [depth for depth in range(top, max(depths) + 1) if len(self._names_at(depth)) > 1]
        both = [",".join(map(str, single))] * (len(single) > 1)
        return [*single, *both, *["last"] * (len(depths) > 1 or not single)]

    def _enter(self, folder: Path, place: Place) -> None:
        self.places[folder] = place
        inside = sorted(self._inside[folder])
        splits = splits_among(inside)
        has_train = any(said == ("train", "") and self._inside[folder / name] for name, said in splits.items())
        for name in inside:
            split, rest = splits.get(name, (place.split, name))
            if place.split and name == folder.name:  # unzipping doubles a folder
                rest = ""
            excluded = "in a folder beside train/" if has_train and name not in splits else place.excluded
            names = (*place.names, unicodedata.normalize("NFC", rest).strip()) if rest else place.names
            self._enter(folder / name, Place(names, split, "not a leaf" if name == _NOT_A_LEAF else excluded))

    def _names_at(self, depth: int) -> set[str]:
        return {names[depth - 1] for names in self._names.values() if len(names) >= depth}

    def _wraps(self, depth: int) -> bool:
        """Whether the level is one folder that only holds the classes."""
        inner = self._names_at(depth + 1)
        if len(self._names_at(depth)) != 1 or not (any(map(could_be_class, inner)) or self._names_at(depth + 2)):
            return False
        return len(inner) > 1 or not any(self.counts[f] for f, names in self._names.items() if len(names) == depth)
