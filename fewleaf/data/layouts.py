"""Reading a folder, zip or table as it is laid out."""

import unicodedata
from pathlib import Path

from fewleaf.data import sheets
from fewleaf.data.archives import unpacked
from fewleaf.data.collection import LeftOut, Listing, Photo
from fewleaf.data.labels import split_named
from fewleaf.data.photos import is_photo
from fewleaf.data.tables import NotALabelTable, Table, find_table, read_table
from fewleaf.data.walk import children, photos_under
from fewleaf.errors import FewleafError, some

_NEEDED = "Put each class's photos in a folder of its own, or add a table with the columns `image,label`."
_OUR_OUTPUT = (["path", "label", "confidence"], ["path", "severity", "leafshare"])  # predictions are no truth
_NOT_A_LEAF = "Background_without_leaves"  # in Mendeley's copy of PlantVillage


class LoosePhotos(FewleafError):
    """A folder of photos with nothing to say what they show."""


def list_photos(path: Path, label_separator: str | None = None) -> tuple[Path, Listing]:
    """The folder that photos are named from, and what it holds."""
    if path.is_dir():
        return path, _folder(path, label_separator)
    if path.suffix.lower() == ".zip":
        return list_photos(unpacked(path), label_separator)
    if path.suffix.lower() in {*sheets.SUFFIXES, ".txt"}:
        return path.parent, read_table(path, find_table(path), label_separator)
    raise FewleafError(f"{path} is not a folder, a zip, or a CSV, TSV or xlsx table.")


def _folder(folder: Path, separator: str | None) -> Listing:
    folders, files = children(folder)
    names = {inner.name for inner in folders}
    if (folder / "raw" / "color").is_dir():
        return _folder(folder / "raw" / "color", separator)
    if "color" in names and names & {"grayscale", "segmented"}:  # PlantVillage's copies of the same photos
        return _folder(folder / "color", separator)
    if listing := _tables(folder, files, separator):
        return _with_unlisted(listing)
    loose = [file for file in files if is_photo(file)]
    if not folders:
        if loose:
            raise LoosePhotos(f"{folder} holds {len(loose)} loose photos and no classes. {_NEEDED}")
        raise FewleafError(f"{folder} holds no photos. {_NEEDED}")
    if any(split_named(name) == "train" for name in names) or all(map(split_named, names)):
        listing = _splits(folders, separator)
    elif len(folders) == 1 and _wraps(folders[0]):
        listing = _folder(folders[0], separator)
    else:
        listing = _classes(folders)
    listing.left_out += [LeftOut(photo, "unlabelled", "not in a class folder") for photo in loose]
    return listing


def _wraps(folder: Path) -> bool:
    folders, files = children(folder)
    has_table = any(file.suffix.lower() in sheets.SUFFIXES for file in files)
    return has_table or len(folders) > 1 or (bool(folders) and not any(map(is_photo, files)))


def _tables(folder: Path, files: list[Path], separator: str | None) -> Listing | None:
    found: dict[Path, Listing] = {}
    for file in files:
        if file.suffix.lower() in sheets.SUFFIXES and file.stem != "sample_submission":
            try:
                table = find_table(file)
                if table.keys[:3] not in _OUR_OUTPUT:
                    found[file] = read_table(file, table, separator)
                    _check_not_notes(file, table, found[file])
            except NotALabelTable:
                if file.stem.lower() in ("train", "labels"):
                    raise
    if len(found) <= 1:
        return next(iter(found.values()), None)
    if len({split_named(file.stem) for file in found} - {None}) < len(found):
        raise FewleafError(f"{folder} holds several label tables: {some(f.name for f in found)}. Give one's path.")
    listing = Listing()
    for file, part in found.items():
        listing.add(part, split_named(file.stem))
    return listing


def _check_not_notes(file: Path, table: Table, listing: Listing) -> None:
    """A table of dates or places may lie beside class folders, and must not be taken for their labels."""
    if len(table.others) == 1 and not table.headed and len({photo.path.parent for photo in listing.photos}) > 1:
        raise FewleafError(
            f"{file.parent} has class folders and also {file.name}, with a column {table.header[table.others[0]]!r}. "
            "Give the table's own path if that column holds the labels; move the table if the folders do."
        )


def _with_unlisted(listing: Listing) -> Listing:
    """Names the photos that lie among a table's and have no row."""
    listed = {photo.path for photo in listing.photos} | {item.path for item in listing.left_out}
    beside = (
        file for folder in sorted({photo.path.parent for photo in listing.photos}) for file in children(folder)[1]
    )
    unlisted = [file for file in beside if file not in listed and is_photo(file)]
    listing.left_out += [LeftOut(file, "unlabelled", "not in the table") for file in unlisted]
    return listing


def _splits(folders: list[Path], separator: str | None) -> Listing:
    listing = Listing()
    for folder in folders:
        split = split_named(folder.name)
        try:
            if split is None:
                listing.left_out.append(LeftOut(folder, "unlabelled", "a folder beside train/, val/ and test/"))
            elif split == "train" or any(children(folder)):
                listing.add(_folder(folder, separator), split)
        except LoosePhotos:
            if split == "train":
                raise
            listing.left_out.append(LeftOut(folder, "unlabelled", "a folder of photos with no labels"))
    return listing


def _classes(folders: list[Path]) -> Listing:
    inside = {folder: children(folder)[0] for folder in folders}
    # Crop/healthy and Crop/diseased are two classes; rust/monday and rust/tuesday are one.
    by_crop = any("healthy" in inner.name.lower() for inners in inside.values() for inner in inners)
    listing = Listing()
    for folder, inners in inside.items():
        if folder.name == _NOT_A_LEAF:
            listing.left_out.append(LeftOut(folder, "unlabelled", "pictures without leaves"))
            continue
        nested = by_crop and inners and not any(map(is_photo, children(folder)[1]))
        for place in inners if nested else [folder]:
            name = unicodedata.normalize("NFC", place.relative_to(folder.parent).as_posix()).strip()
            listing.class_folders[name] = place
            depth = len(place.parts)
            listing.photos += [Photo(path, (name,), split_named(path.parts[depth])) for path in photos_under(place)]
    return listing
