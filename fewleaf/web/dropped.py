"""What the names in a dropped folder say, read as `fit` reads a folder on disk."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fewleaf.data.collection import Photo
from fewleaf.data.folders import Folders
from fewleaf.data.names import copy_groups
from fewleaf.data.photos import SUFFIXES
from fewleaf.data.walk import is_clutter
from fewleaf.errors import FewleafError
from fewleaf.outputs import FIGURE, OVERLAY, PAGE

MAX_FILES, MAX_NAME = 50_000, 1000


def read_names(names: Sequence[str]) -> dict[str, Any]:
    """Which files are photos, their groups of copies, and their classes for each level that could hold those.

    A photo in no class folder, or in a test split, gets an empty class, and so goes to the review list.
    """
    if len(names) > MAX_FILES or any(len(name) > MAX_NAME for name in names):
        raise FewleafError(f"Add at most {MAX_FILES:,} files at a time, with names of at most {MAX_NAME:,} letters.")
    paths = [Path(name) for name in names]
    reports = {path.parent for path in paths if path.name == PAGE}
    chosen, ignored = [], Counter[str]()
    for at, path in enumerate(paths):
        if path.name.endswith(OVERLAY) or (path.parent in reports and FIGURE.fullmatch(path.name)):
            ignored["made by fewleaf"] += 1
        elif not any(map(is_clutter, path.parts)):
            if path.suffix.lower() in SUFFIXES or len(path.parts) == 1:  # a file picked by hand is meant as a photo
                chosen.append(at)
            else:
                ignored[path.suffix.lower() or "with no extension"] += 1
    photos = [paths[at] for at in chosen]
    folders = Folders(Path(), photos)
    held_out = {folder for folder, place in folders.places.items() if place.split == "test"}
    readings = [
        ["" if path.parent in held_out else classes.get(path.parent, "") for path in photos]
        for classes in map(folders.classes, folders.levels())
    ]
    copies, first = copy_groups([Photo(path, (str(path.parent),)) for path in photos]), dict[str, Path]()
    return {
        "photos": chosen,
        "groups": [copy and str(first.setdefault(copy, path)) for copy, path in zip(copies, photos, strict=True)],
        "readings": [labels for labels in readings if any(labels)],
        "ignored": [f"{count} {kind}" for kind, count in ignored.items()],
    }
