"""Gathering what a folder, zip or table holds, with nothing yet decided between its parts."""

from dataclasses import dataclass
from pathlib import Path

from fewleaf.data import sheets
from fewleaf.data.archives import unpacked
from fewleaf.data.columns import Columns, is_our_output, read_columns
from fewleaf.data.folders import Folders, without_copies
from fewleaf.data.names import bare_name, splits_among
from fewleaf.data.photos import is_photo
from fewleaf.data.reading import Reading
from fewleaf.data.tables import NotAPhotoTable, read_table
from fewleaf.data.walk import children, walk
from fewleaf.errors import FewleafError


@dataclass
class Sources:
    root: Path  # photos are named from here
    photos: list[Path]
    folders: Folders
    tables: list[Columns]
    table_splits: dict[Path, str]  # train.csv and the like
    ignored: list[str]
    table_given: bool = False  # the user named the table, and so chose it over the folders


def gather(path: Path, reading: Reading) -> Sources:
    if path.is_dir():
        return _in_folder(path, reading)
    if path.suffix.lower() == ".zip":
        return _in_folder(unpacked(path), reading)
    if path.suffix.lower() in {*sheets.SUFFIXES, ".txt", ".jsonl"}:
        return _in_table(path, reading)
    raise FewleafError(f"{path} is not a folder, a zip, or a CSV, TSV, xlsx or JSON Lines table.")


def _in_table(path: Path, reading: Reading) -> Sources:
    table = read_table(path, reading.get("encoding"))
    if is_our_output(table):
        raise FewleafError(
            f"{path} holds fewleaf's own answers, which are no truth to learn from or score against. "
            "Once you have checked them, save the photos and labels alone, under the headers `image,label`."
        )
    said = read_columns(table, reading)
    suggested = {"label", "reason"} <= set(table.keys)
    if suggested and not said.missing and all(row.labels is None for row in said.rows):
        raise FewleafError(f"{path} has no labels yet. Fill in its `label` column, and save it.")
    beside = [file for folder in sorted({row.photo.parent for row in said.rows}) for file in children(folder)[1]]
    # `suggest` lists a few photos of a card, and the others are not missed.
    photos = [row.photo for row in said.rows] if suggested else list(filter(is_photo, beside))
    return Sources(path.parent, photos, Folders(path.parent, photos), [said], {}, [], table_given=True)


def _in_folder(root: Path, reading: Reading) -> Sources:
    tree = walk(root, without_copies)
    folders, tables, ignored = Folders(root, tree.photos, tree.folders), [], tree.ignored
    names = {bare_name(name) for place in folders.places.values() for name in place.names}
    for file in tree.other_files:
        if file.suffix.lower() not in sheets.SUFFIXES and file.name != "metadata.jsonl":
            continue
        try:
            table = read_table(file, reading.get("encoding"))
        except NotAPhotoTable:
            if file.stem.lower() in ("train", "labels"):
                raise
            ignored.append(f"{file.name} (no column of photos)")
            continue
        if is_our_output(table) or file.stem == "sample_submission":
            ignored.append(f"{file.name} (predictions)")
        else:
            inside = {folder for folder in folders.counts if folder.is_relative_to(file.parent)}
            below = [photo for photo in tree.photos if photo.parent in inside]
            tables.append(read_columns(table, reading, below or tree.photos, names))
    if not any(said.rows for said in tables):
        tree.require_photos(root)
    splits = splits_among(said.table.path.stem for said in tables)
    named = {path: splits[path.stem][0] for said in tables if (path := said.table.path).stem in splits}
    return Sources(root, tree.photos, folders, tables, named, ignored)
