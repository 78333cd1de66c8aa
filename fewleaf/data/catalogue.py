"""The named data sets and where their publishers keep them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fewleaf.cache import cache_folder
from fewleaf.data.archives import safe_name, unpack
from fewleaf.data.transfer import RemoteFile, TransferError, fetch, get_json
from fewleaf.errors import FewleafError
from fewleaf.parallel import thread_map
from fewleaf.progress import bar, note


@dataclass(frozen=True)
class MendeleyFolders:
    """Version 1 of a Mendeley Data record, fetched file by file because its zip is unreliable."""

    record: str
    folders: dict[str, str]  # class name -> the folder's id, or its path in the record
    api: str = "https://data.mendeley.com/public-api"

    def files(self) -> list[RemoteFile]:
        base = f"{self.api}/datasets/{self.record}"
        ids = {}
        if any("/" in folder for folder in self.folders.values()):
            tree = get_json(f"{base}/folders/1")
            names = {folder["id"]: folder["name"] for folder in tree}
            ids = {f"{names.get(folder.get('parent_id'))}/{folder['name']}": folder["id"] for folder in tree}
        files: dict[str, RemoteFile] = {}
        for label, folder in self.folders.items():
            entries = get_json(f"{base}/files", folder_id=ids[folder] if "/" in folder else folder, version=1)
            if not entries:
                raise TransferError(f"the publisher lists no files for {label}")
            for entry in entries:
                name, details = f"{label}/{safe_name(entry['filename'])}", entry["content_details"]
                if name.casefold() in files:
                    name = f"{label}/{safe_name(entry['id'] + '-' + entry['filename'])}"
                files[name.casefold()] = RemoteFile(
                    details["download_url"], name, entry["size"], details["sha256_hash"]
                )
        return list(files.values())


@dataclass(frozen=True)
class NamedSet:
    contents: str
    size: str
    licence: str
    credit: str
    page: str
    source: RemoteFile | MendeleyFolders


def _leaf_database(folder: str, contents: str, size: str) -> NamedSet:
    source = MendeleyFolders("hb74ynkjcn", {label: f"{folder}/{label}" for label in ("healthy", "diseased")})
    credit = "Chouhan, Kaul, Singh and Jain 2019"
    return NamedSet(contents, size, "CC BY 4.0", credit, "https://data.mendeley.com/datasets/hb74ynkjcn/1", source)


_PLANTVILLAGE = "https://huggingface.co/datasets/mohanty/PlantVillage"
CATALOGUE = {
    "plantvillage": NamedSet(
        "54,305 photos, 38 classes",
        "2.2 GB",
        "CC BY-SA 3.0",
        "Hughes and Salathé 2015",
        _PLANTVILLAGE,
        RemoteFile(
            f"{_PLANTVILLAGE}/resolve/9e97599868962bd0079b8db4b7f1efa9185fa1e7/data.zip",
            "data.zip",
            2_184_723_441,
            "fba30c6a7965e49be94b47a62f8aff6cfb1c35c27f475f22092b56db41745e84",
        ),
    ),
    "guava": _leaf_database("Gauva (P3)", "419 photos, 2 classes", "about 0.6 GB"),  # the publisher's spelling
    "jamun": _leaf_database("Jamun (P5)", "624 photos, 2 classes", "about 0.9 GB"),
    "cassava": NamedSet(
        "228 photos, 3 classes",
        "under 0.2 GB",
        "CC BY 4.0",
        "Divyanth, Soni and Machavaram",
        "https://data.mendeley.com/datasets/3832tx2cb2/1",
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
        "about 2,600 photos, 28 classes",
        "about 1 GB",
        "CC BY 4.0",
        "Singh, Jain, Jain, Kayal, Kumawat and Batra 2020",
        "https://github.com/pratikkayal/PlantDoc-Dataset",
        RemoteFile(
            "https://codeload.github.com/pratikkayal/PlantDoc-Dataset/zip/5467f6012d78d1c446145d5f582da6096f852ae8",
            "plantdoc.zip",
        ),
    ),
}


def folder_of(name: str) -> Path:
    return cache_folder() / "data" / name


def download(name: str) -> Path:
    """The set's folder, fetched if need be. The folder exists only once the set is whole."""
    if name not in CATALOGUE:
        raise FewleafError(f"There is no data set named {name!r}. Choose from: {', '.join(CATALOGUE)}.")
    entry, folder = CATALOGUE[name], folder_of(name)
    if folder.exists():
        return folder
    note(f"Downloading {name}: {entry.contents}, {entry.size}, licence {entry.licence} ({entry.credit}).")
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():  # another command may have fetched it meanwhile
                _fetch_set(entry.source, folder)
    except (TransferError, KeyError, TypeError) as error:
        cause = error if isinstance(error, TransferError) else f"an unexpected reply: {error!r}"
        raise FewleafError(
            f"Could not download {name} ({cause}). Run the command again to resume, or get it from {entry.page} "
            f"and put its files in {folder}, or give its folder or zip with --data."
        ) from error
    return folder


def _fetch_set(source: RemoteFile | MendeleyFolders, folder: Path) -> None:
    staging = folder.with_suffix(".downloading")
    files = [source] if isinstance(source, RemoteFile) else source.files()
    with bar(folder.name, sum(file.size or 0 for file in files) or None, unit="B", unit_scale=True) as progress:
        list(thread_map(lambda file: fetch(file, staging, progress.update), files, threads=4))
    if isinstance(source, MendeleyFolders):
        staging.rename(folder)
        return
    try:
        unpack(staging / source.name, folder)
    except FewleafError as error:
        shutil.rmtree(staging)
        raise TransferError("the archive arrived damaged") from error
    shutil.rmtree(staging)
