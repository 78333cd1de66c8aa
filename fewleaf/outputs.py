"""The one door for writing: which files a command may replace."""

import csv
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fewleaf.errors import FewleafError, option, some
from fewleaf.files import StrPath, was_edited

LATEX_MARK = "% Written by fewleaf eval."
PAGE, OVERLAY = "index.html", ".overlay.jpg"
SITE_INDEX = "site.json"
SITE_FILES = (
    PAGE, SITE_INDEX, "NOTICE.txt", "check.jpg", "csv.js", "icon.svg", "list.js", "manifest.json", "model.onnx",
    "offline.js", "onnxruntime.js", "onnxruntime.wasm", "page.js", "pixels.js", "style.css", "sw.js", "view.js",
    "worker.js",
)  # fmt: skip
FIGURE = re.compile(
    r"(accuracy-by-shots|loss|validation|classes|confusion|precision-recall|f1-threshold|tsne|pca|feature-maps"
    r"|\d+-.+-(episodes|tsne|confusion|classes))\.(png|pdf)"
)
_PHOTO = re.compile(r"\.(jpe?g?|jfif|png|webp|tiff?|bmp|hei[cf]|avif|gif|arw|cr[23]|dng|nef|orf|rw2)", re.IGNORECASE)


class Kind(NamedTuple):
    """A kind of output. It is known by its content, so those that earlier releases wrote are known too."""

    name: str
    is_ours: Callable[[Path], object] = lambda path: False
    files_in: Callable[[Path], Iterable[Path]] | None = None  # for a folder, the files there that it may write
    is_text: bool = False  # if so, it is the user's once they have edited it


def csv_kind(name: str, header: str) -> Kind:
    """`header` is a pattern for the whole first row. A table that the user has added a column to is theirs."""
    return Kind(name, lambda path: re.fullmatch(header, ",".join(_header(path))), is_text=True)


def json_kind(name: str, *keys: str) -> Kind:
    """Each of `keys` is a pattern that one key of the object must match."""

    def is_ours(path: Path) -> bool:
        found = json.loads(path.read_bytes()) if _start(path).startswith("{") else {}
        return all(any(re.fullmatch(key, each) for each in found) for key in keys)

    return Kind(name, is_ours, is_text=True)


def page_kind(name: str, title: str) -> Kind:
    def files_in(folder: Path) -> list[Path]:
        return [path for path in folder.iterdir() if path.name == PAGE or FIGURE.fullmatch(path.name)]

    return Kind(name, lambda path: is_our_page(path.with_name(PAGE), title), files_in)


def is_our_page(path: Path, title: str = "") -> bool:
    mark = f"""content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">\n<title>{title}"""
    return path.is_file() and mark in _start(path)


def _is_our_onnx(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1_000_000))  # the metadata comes last
        end = file.read()
    return all(key in end for key in (b"format_version", b"\x07classes", b"\x04crop"))


def _is_in_our_site(path: Path) -> bool:
    """A file that the user has edited is theirs."""
    index = path.with_name(SITE_INDEX)
    if not (index.is_file() and '"fewleaf-site"' in _start(index)):
        return False
    content = path.read_bytes()
    forms = content, content.replace(b"\r\n", b"\n")  # as Git checks text out on Windows
    listed = json.loads(index.read_bytes()).get("files").get(path.name, {}).get("sha256")
    return path == index or any(hashlib.sha256(form).hexdigest() == listed for form in forms)


CLASSIFIER = Kind("classifier", lambda path: "fewleaf-classifier" in _start(path))
LATEX = Kind("table", lambda path: _start(path).startswith(LATEX_MARK), is_text=True)
ONNX = Kind("export", _is_our_onnx)
SITE = Kind("site", _is_in_our_site, lambda folder: [folder / name for name in SITE_FILES])
FOLDER = Kind("folder", files_in=lambda folder: ())  # its files get new names, or are checked as they become known


def check_outputs(outputs: Mapping[str, tuple[Path, Kind]], inputs: Iterable[StrPath], overwrite: bool) -> None:
    """Before the work starts. `outputs` are by their options' names."""
    given, taken = [Path(each).resolve() for each in inputs if os.path.exists(each)], dict[Path, str]()
    for name, (path, kind) in outputs.items():
        if path.exists() and path.is_dir() != bool(kind.files_in):
            raise FewleafError(f"{path} is {'not ' * bool(kind.files_in)}a folder. Change {option(name)}.")
        existing = next(place for place in [path.absolute(), *path.absolute().parents] if place.exists())
        if not os.access(existing, os.W_OK) or (not path.exists() and not existing.is_dir()):
            raise FewleafError(f"{path} can't be written. Change {option(name)}.")
        if not kind.files_in and not path.is_char_device() and taken.setdefault(path.resolve(), name) != name:
            raise FewleafError(f"{option(taken[path.resolve()])} and {option(name)} both name {path}. Change one.")
        for file in kind.files_in(path) if kind.files_in and path.exists() else [path]:
            check_file(file, kind, name, given, overwrite)


def check_file(path: Path, kind: Kind, name: str, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    ours = False
    with suppress(ValueError, TypeError, AttributeError, csv.Error):
        ours = bool(kind.is_ours(path))
    if any(path.samefile(each) or (path.resolve().is_relative_to(each) and not ours) for each in inputs):
        raise FewleafError(f"{path} is also an input, and is never replaced. Change {option(name)}.")
    if (
        not ours and _PHOTO.fullmatch(path.suffix) and not (kind.files_in or path.name.endswith(OVERLAY))
    ):  # as after --csv card/*.jpg
        raise FewleafError(f"{path} is a photo, and is never replaced. Give {option(name)} a name of its own.")
    if not (ours or overwrite):
        raise FewleafError(f"{path} exists, and is not this command's earlier {kind.name}. {_remedy(name)}")
    if kind.is_text and not overwrite and was_edited(path):
        raise FewleafError(f"{path} has been edited since fewleaf wrote it. {_remedy(name)}")


def check_columns(path: Path | None, name: str, is_written: Callable[[str], bool], overwrite: bool) -> None:
    """For a table that holds the user's own columns, whose header alone can't say whether they added one."""
    header = _header(path) if path and path.is_file() and not overwrite else []
    if lost := [column for column in header if not is_written(column.removeprefix("'"))]:
        raise FewleafError(f"{path} has columns that would be lost: {some(lost)}. {_remedy(name)}")


def _remedy(name: str) -> str:
    return f"Change {option(name)}, or replace it with {option('overwrite', True)}."


def _header(path: Path) -> list[str]:
    return next(csv.reader(_start(path).splitlines()), [])


def _start(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(100_000)
