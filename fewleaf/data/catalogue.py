"""The named data sets: where their publishers keep them, and what they must hold."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fewleaf.cache import cache_folder
from fewleaf.data import class_counts
from fewleaf.data.collection import Photo
from fewleaf.data.hosts import HubArchive, MendeleyFolders, Source, WebArchive
from fewleaf.data.join import list_photos
from fewleaf.data.leaf_map import write_groups
from fewleaf.data.transfer import Refused, TransferError
from fewleaf.errors import FewleafError, option, some
from fewleaf.progress import note


@dataclass(frozen=True)
class NamedSet:
    counts: dict[str, int]
    size: str
    licence: str
    credit: str
    source: Source
    tolerance: float = 0  # the share by which a class's count may be off

    @property
    def contents(self) -> str:
        return f"{'about ' if self.tolerance else ''}{sum(self.counts.values()):,} photos, {len(self.counts)} classes"


def _leaf_database(folder: str, counts: dict[str, int], size: str) -> NamedSet:
    source = MendeleyFolders("hb74ynkjcn", {label: f"{folder}/{label}" for label in counts})
    return NamedSet(counts, size, "CC BY 4.0", "Chouhan, Kaul, Singh and Jain 2019", source)


_LEAF_MAP = "leaf_grouping/leaf-map.json"
_PLANTVILLAGE = HubArchive(
    "mohanty/PlantVillage",
    "9e97599868962bd0079b8db4b7f1efa9185fa1e7",
    "data.zip",
    "fba30c6a7965e49be94b47a62f8aff6cfb1c35c27f475f22092b56db41745e84",
    extras=(_LEAF_MAP,),
)
CATALOGUE = {
    "plantvillage": NamedSet(
        class_counts.PLANTVILLAGE, "2.2 GB", "CC BY-SA 3.0", "Hughes and Salathé 2015", _PLANTVILLAGE
    ),
    "guava": _leaf_database("Gauva (P3)", class_counts.GUAVA, "about 0.6 GB"),  # the publisher's spelling
    "jamun": _leaf_database("Jamun (P5)", class_counts.JAMUN, "about 0.9 GB"),
    "cassava": NamedSet(
        class_counts.CASSAVA,
        "under 0.2 GB",
        "CC BY 4.0",
        "Divyanth, Soni and Machavaram",
        MendeleyFolders(
            "3832tx2cb2",
            {
                "bacterial_blight": "3d07626f-3ee1-4939-bceb-91240420b718",
                "mosaic": "d438a9d2-0798-4fcb-a1e7-6e3634440d6b",
                "healthy": "4f79bdab-0f9b-47cb-a31f-875c2609d314",
            },
        ),
    ),
    "plantdoc": NamedSet(
        class_counts.PLANTDOC,
        "about 1 GB",
        "CC BY 4.0",
        "Singh, Jain, Jain, Kayal, Kumawat and Batra 2020",
        WebArchive(
            "https://codeload.github.com/pratikkayal/PlantDoc-Dataset/zip/5467f6012d78d1c446145d5f582da6096f852ae8"
        ),
        tolerance=0.1,  # unpacked by hand, it loses the names that a file system can't hold or tell apart
    ),
}


def folder_of(name: str) -> Path:
    return cache_folder() / "data" / name


def download(name: str) -> Path:
    """The set's folder, fetched if need be, and checked whoever filled it. A download appears only once it is whole."""
    if name not in CATALOGUE:
        raise FewleafError(f"There is no data set named {name!r}. Choose from: {', '.join(CATALOGUE)}.")
    folder = folder_of(name)
    if not folder.exists():
        _fetch(name, folder)
    photos = _checked_photos(name, folder)
    if name == "plantvillage":
        _group_by_leaf(folder, photos)
    return folder


def _fetch(name: str, folder: Path) -> None:
    entry, staging = CATALOGUE[name], folder.with_suffix(".downloading")
    note(f"Downloading {name}: {entry.contents}, {entry.size}, licence {entry.licence} ({entry.credit}).")
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():  # another command may have fetched it meanwhile
                entry.source.download(staging).rename(folder)
                shutil.rmtree(staging, ignore_errors=True)
    except Refused as error:
        raise FewleafError(f"The publisher refused to send {name} (HTTP 403), so get it {_by_hand(name)}") from error
    except TransferError as error:
        raise FewleafError(
            f"Could not download {name} ({error}). Run the command again, or get it {_by_hand(name)}"
        ) from error


def _checked_photos(name: str, folder: Path) -> list[Photo]:
    """Lists the folder as the loader will, so that what is checked is what gets scored. No photo is decoded."""
    entry = CATALOGUE[name]
    try:
        photos = list_photos(folder, {})[1].photos
    except FewleafError as error:
        problem = str(error)
    else:
        found = Counter(label.casefold() for photo in photos for label in photo.labels)
        if not (differences := _differences(entry, found)):
            return photos
        problem = f"It has {len(photos):,} photos in {len(found)} classes: {some(differences)}."
    raise FewleafError(
        f"{folder} is not {name} ({entry.contents}). {problem}\n"
        f"Move that folder away and run the command again to download {name}, or fill it {_by_hand(name)}"
    )


def _differences(entry: NamedSet, found: Counter[str]) -> list[str]:
    wrong = [
        f"{label} has {found[label.casefold()]:,} and should have {count:,}"
        for label, count in entry.counts.items()
        if abs(found[label.casefold()] - count) > entry.tolerance * count
    ]
    return wrong + [f"{label} does not belong" for label in sorted(found.keys() - map(str.casefold, entry.counts))]


def _by_hand(name: str) -> str:
    entry = CATALOGUE[name]
    steps = entry.source.by_hand(folder_of(name), entry.counts)
    return f"by hand:\n{steps}\nTo use another copy as it is, give its folder or zip with {option('data')}."


def _group_by_leaf(folder: Path, photos: list[Photo]) -> None:
    leaf_map, table = folder / Path(_LEAF_MAP).name, folder / "groups.csv"
    if table.exists():
        return
    if leaf_map.exists():
        write_groups(leaf_map, photos, table)
    else:  # not fetched here: a set that is in place must work offline
        note(f"plantvillage: to keep each leaf's photos together, put {_PLANTVILLAGE.url(_LEAF_MAP)} in {folder}")
