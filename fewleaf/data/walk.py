"""Finding the photos under a folder, past what operating systems, editors and fewleaf itself leave there."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fewleaf.data.photos import CAMERA_RAW, is_photo
from fewleaf.errors import FewleafError
from fewleaf.files import StrPath
from fewleaf.outputs import FIGURE, OVERLAY, PAGE, is_our_page
from fewleaf.progress import note

_RUN, _OVERLAY, _REPORT = _OURS = "run", "overlay", "report file"
_UNREAD = {".gif": "GIF file"} | dict.fromkeys(CAMERA_RAW, "RAW file")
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


@dataclass
class Tree:
    """What lies under a folder: each folder's own files, by name, and then its folders'."""

    photos: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)

    @property
    def ignored(self) -> list[str]:
        return [f"{count} {kind}{'s' * (count > 1)}" for kind, count in self.passed_over.items()]

    def require_photos(self, where: object) -> None:
        if not self.photos:
            only = f", only {', '.join(self.ignored)}" if self.ignored else ""
            raise FewleafError(f"{where} holds no photos{only}. Give JPEG, PNG, WebP, TIFF, BMP, HEIC or AVIF photos.")


def children(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders and the files directly inside, sorted. A link that leads nowhere counts as a file."""
    folders, files = [], []
    with os.scandir(folder) as listing:
        for entry in sorted((entry for entry in listing if not is_clutter(entry.name)), key=lambda entry: entry.name):
            if (entry.is_symlink() and not os.path.exists(entry)) or entry.is_file():
                files.append(folder / entry.name)
            elif entry.is_dir():
                folders.append(folder / entry.name)
    return folders, files


def walk(top: Path, choose: Callable[[list[Path]], list[Path]] = list) -> Tree:
    """`choose` says which of a folder's folders to enter."""
    tree = Tree()

    def enter(folder: Path, above: tuple[Path, ...]) -> None:
        real = folder.resolve()
        if any(outer.is_relative_to(real) for outer in above):
            tree.passed_over["looping link"] += 1
        elif _is_run(folder):
            tree.passed_over[_RUN] += 1
        else:
            before, outputs = len(tree.photos), sum(map(tree.passed_over.__getitem__, _OURS))
            folders, files = children(folder)
            report = is_our_page(folder / PAGE)
            for file in files:
                if report and (file.name == PAGE or FIGURE.fullmatch(file.name)):
                    tree.passed_over[_REPORT] += 1
                elif kind := _OVERLAY if _is_overlay(file) else _UNREAD.get(file.suffix.lower()):
                    tree.passed_over[kind] += 1
                else:
                    (tree.photos if is_photo(file) else tree.other_files).append(file)
            for inner in choose(folders):
                enter(inner, (*above, real))
            # An empty folder is a class without photos, but `runs/` is none.
            if len(tree.photos) > before or outputs == sum(map(tree.passed_over.__getitem__, _OURS)):
                tree.folders.append(folder)

    enter(top, ())
    return tree


def photos_under(folder: Path) -> list[Path]:
    return walk(folder).photos


def find_photos(places: StrPath | Iterable[StrPath]) -> list[Path]:
    """Each named file, and each photo under a named folder, once."""
    places = [places] if isinstance(places, str | os.PathLike) else places
    paths, found = [Path(place) for place in places], Tree()
    for path in paths:
        if not path.exists():
            raise FewleafError(f"{path} does not exist. Give photos or folders of photos.")
        if path.is_dir():
            tree = walk(path)
            found.photos += tree.photos
            found.passed_over += tree.passed_over
        elif _is_overlay(path):  # a shell's *.jpg names these too
            found.passed_over[_OVERLAY] += 1
        else:
            found.photos.append(path)
    found.require_photos(", ".join(map(str, paths)))
    if found.ignored:
        note(f"Ignored {', '.join(found.ignored)}.")
    unique: dict[str, Path] = {}
    for photo in found.photos:
        unique.setdefault(os.path.abspath(photo), photo)
    return list(unique.values())


def _is_overlay(file: Path) -> bool:
    return file.name.endswith(OVERLAY)


def _is_run(folder: Path) -> bool:
    record = folder / "run.json"
    return record.is_file() and b'"fewleaf-run"' in record.read_bytes()
