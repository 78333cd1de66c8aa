"""Finding the photos under a folder, past what operating systems and editors leave there."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from fewleaf.data.photos import is_photo
from fewleaf.errors import FewleafError
from fewleaf.files import StrPath

_CLUTTER = {
    "__macosx",
    "__pycache__",
    "thumbs.db",
    "desktop.ini",
    "@eadir",
    "$recycle.bin",
    "system volume information",
}


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def children(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders and the files directly inside, sorted."""
    with os.scandir(folder) as listing:
        entries = sorted((entry for entry in listing if not is_clutter(entry.name)), key=lambda entry: entry.name)
    files = [folder / entry.name for entry in entries if entry.is_file() or not os.path.exists(entry)]
    return [folder / entry.name for entry in entries if entry.is_dir()], files


def photos_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return
    folders, files = children(folder)
    yield from filter(is_photo, files)
    for inner in folders:
        yield from photos_under(inner, above | {real})


def find_photos(places: Iterable[StrPath]) -> list[Path]:
    """Each named file, and each photo under a named folder, once."""
    paths = [Path(place) for place in places]
    found: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise FewleafError(f"{path} does not exist. Give photos or folders of photos.")
        for photo in photos_under(path) if path.is_dir() else [path]:
            found.setdefault(os.path.abspath(photo), photo)
    if not found:
        raise FewleafError(f"Found no photos in {', '.join(map(str, paths))}.")
    return list(found.values())
