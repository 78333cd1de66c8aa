"""What the name of a folder, table or photo says: a split, an occasion, or the photo that it is a copy of."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fewleaf.data.collection import Photo

_SPLITS = dict.fromkeys(("train", "training", "entrenamiento", "entrainement", "treino", "treinamento"), "train")
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "validate", "dev", "validacion", "validación"), "val")
_SPLITS |= dict.fromkeys(("test", "testing", "holdout", "heldout", "prueba", "teste"), "test")
_SPLITS |= dict.fromkeys(("eval", "evaluation"), "eval")
_CONTAINER = r"(?:(?:set|data|image|img|photo|picture|pic|file|split|label|annotation)s?)"
_SPLIT_ALONE = re.compile(rf"\d*{_CONTAINER}*({'|'.join(_SPLITS)}){_CONTAINER}*(?:20\d\d)?")
_SPLIT_WITHIN = re.compile(rf"(?:^|[-_ .])({'|'.join(_SPLITS)})(?:$|[-_ .])", re.IGNORECASE)
_DAY = r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|morning|afternoon|evening"
_MONTH = r"(jan|feb)(r?uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|oct|nov|dec)(ember|ober)?"
_SERIES = r"day|week|visit|batch|part|camera|card|plant|leaf|tree|plot|row|field|site|farm"
_NO_CLASS = re.compile(rf"(\d*({_DAY}|{_MONTH}))+\d*|({_SERIES})\d+|\d{{4,}}|\d{{3}}[a-z]{{5}}|dcim|{_CONTAINER}+\d*")
_CHANGE = (
    r"aug(mented|mentation)?|[hv]?flip(ped)?(lr|tb|[hv])?|rot(ated?|ation)?|\d+deg|mirror(ed)?|zoom(ed)?|shift(ed)?"
    r"|shear(ed)?|crop(ped)?|resized?|blur(red)?|nois[ey]|bright(ness)?|contrast|copy|edited"
)
_TOOL_MARK = re.compile(
    r"(.+?)(_(jpe?g|png|bmp|webp))?\.rf\.\w+|.*_original_(.+)\.\w+_[-\da-f]{36}"
)  # Roboflow, Augmentor
_MARK = re.compile(rf"^(copy of |({_CHANGE})\d*[-_ ])|[-_ .(]+(new)?(({_CHANGE})[-_ (\d)]*)+$")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def bare_name(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", folded(name))


def splits_among(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """For each of these neighbours that names a split: the split, and what else its name says."""
    by_rest: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if match := _SPLIT_ALONE.fullmatch(bare_name(name)):
            by_rest[""][name] = _SPLITS[match[1]]
        elif match := _SPLIT_WITHIN.search(name):
            by_rest[f"{name[: match.start()]} {name[match.end() :]}".strip()][name] = _SPLITS[match[1].casefold()]
    return {
        name: (split if split != "eval" else "val" if "test" in splits.values() else "test", rest)
        for rest, splits in by_rest.items()
        for name, split in splits.items()
        if not rest or len(set(splits.values())) > 1  # leaf_train is a split only beside leaf_test
    }


def could_be_class(name: str) -> bool:
    """False for folders such as `monday`, `2026-06-01`, `plant 3`, `100CANON` and `images`."""
    return not _NO_CLASS.fullmatch(bare_name(name))


def copy_groups(photos: Sequence[Photo]) -> list[str]:
    """A name that each photo shares with its copies, which are called as it is plus a mark. Empty for the rest."""
    stems = [folded(photo.path.stem) for photo in photos]
    scopes = [((photo.labels, photo.path.parent), photo.labels) for photo in photos]  # cameras reuse names
    index: dict[tuple[object, str], int] = {}
    for at, stem in enumerate(stems):
        for scope in scopes[at]:
            index.setdefault((scope, stem), at)
    groups = [""] * len(photos)
    for at in sorted(range(len(photos)), key=lambda at: len(stems[at])):  # originals first
        stem = stems[at]
        tool = _TOOL_MARK.fullmatch(stem)
        bare = (tool[1] or tool[4]) if tool else _MARK.sub("", stem)
        # Any word is a mark after a numbered original. A number alone is not: `rust (2)` is another photo.
        names = [bare, *(stem[: cut.start() + 1] for cut in re.finditer(r"[\d)][-_ .(]+[^\W\d_]", stem))]
        found = (index.get((scope, name)) for scope in scopes[at] for name in names if name != stem)
        if (original := next((each for each in found if each is not None), None)) is not None:
            groups[at] = groups[original] = groups[original] or str(original)
        elif tool or (bare != stem and re.search(r"\d", bare)):
            groups[at] = f"{photos[at].labels} {bare}"
    return groups
