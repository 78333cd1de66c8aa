"""The publishers' hosts. A source downloads a set into a staging folder, and says how to do that by hand."""

from contextvars import copy_context
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Protocol

from fewleaf import __version__
from fewleaf.data.archives import safe_name, shortened, unpack
from fewleaf.data.photos import digest_of
from fewleaf.data.transfer import Refused, RemoteFile, TransferError, fetch, get_json
from fewleaf.errors import FewleafError
from fewleaf.parallel import thread_map
from fewleaf.progress import bar


class Source(Protocol):
    def download(self, staging: Path) -> Path:
        """Returns the whole set's folder: `staging`, or one inside it. Takes up what an earlier try left there."""

    def by_hand(self, folder: Path, counts: dict[str, int]) -> str:
        """What to get with a browser, and where to put it."""


@dataclass(frozen=True)
class MendeleyFolders:
    """Version 1 of a Mendeley Data record, fetched file by file because its zip is unreliable."""

    record: str
    folders: dict[str, str]  # class name -> the folder's id, or its path in the record
    api: str = "https://data.mendeley.com/public-api"

    def download(self, staging: Path) -> Path:
        try:
            files = self._files()
        except (KeyError, TypeError) as error:
            raise TransferError(f"an unexpected reply: {error!r}") from error
        _fetch_all(files, staging)
        return staging

    def by_hand(self, folder: Path, counts: dict[str, int]) -> str:
        lines = [f"Download these folders, and no others, from https://data.mendeley.com/datasets/{self.record}/1"]
        for label, place in self.folders.items():
            name = f'"{place}"' if "/" in place else f"the folder of {label.replace('_', ' ')} leaves"
            lines.append(f"  {name}: put its {counts[label]} photos in {folder / label}")
        return "\n".join(lines)

    def _files(self) -> list[RemoteFile]:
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
                name, details = shortened(f"{label}/{safe_name(entry['filename'])}"), entry["content_details"]
                if name.casefold() in files:
                    name = shortened(f"{label}/{safe_name(entry['id'] + '-' + entry['filename'])}")
                files[name.casefold()] = RemoteFile(
                    details["download_url"], name, entry["size"], details["sha256_hash"]
                )
        return list(files.values())


@dataclass(frozen=True)
class WebArchive:
    """A zip with no published size or checksum."""

    url: str

    def download(self, staging: Path) -> Path:
        archive = RemoteFile(self.url, f"{staging.stem}.zip")
        _fetch_all([archive], staging)
        return _unpack(staging / archive.name)

    def by_hand(self, folder: Path, counts: dict[str, int]) -> str:
        return f"Download {self.url} and unpack it into {folder}"


@dataclass(frozen=True)
class HubArchive:
    """A zip in a Hugging Face data set, and small files that go beside its contents."""

    repository: str
    revision: str
    archive: str
    sha256: str
    extras: tuple[str, ...] = ()

    def download(self, staging: Path) -> Path:
        extras = [self._fetch(name, staging) for name in self.extras]  # first, so that a refusal costs seconds
        archive = self._fetch(self.archive, staging)
        if digest_of(archive) != self.sha256:
            archive.unlink()
            raise TransferError(f"{self.archive} does not match its published checksum")
        folder = _unpack(archive)
        for extra in extras:
            extra.replace(folder / extra.name)
        return folder

    def by_hand(self, folder: Path, counts: dict[str, int]) -> str:
        lines = [f"Download {self.url(self.archive)} and unpack it into {folder}"]
        return "\n".join(lines + [f"Put {self.url(name)} there too." for name in self.extras])

    def url(self, name: str) -> str:
        return f"https://huggingface.co/datasets/{self.repository}/resolve/{self.revision}/{name}"

    def _fetch(self, name: str, staging: Path) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download(
                self.repository,
                name,
                repo_type="dataset",
                revision=self.revision,
                local_dir=staging,  # or the hub's own cache would keep the zip for good
                library_name="fewleaf",
                library_version=__version__,
            )
        except Exception as error:  # the hub's client raises its own errors and its HTTP library's
            cause = error.__cause__ or error
            if getattr(getattr(cause, "response", None), "status_code", None) == HTTPStatus.FORBIDDEN:
                raise Refused from error
            raise TransferError(str(cause).strip().partition("\n")[0] or type(cause).__name__) from error
        return staging / name


def _fetch_all(files: list[RemoteFile], staging: Path) -> None:
    context = copy_context()  # whether notes are shown, which threads don't inherit
    with bar(staging.stem, sum(file.size or 0 for file in files) or None, unit="B", unit_scale=True) as progress:
        list(thread_map(lambda file: context.copy().run(fetch, file, staging, progress.update), files, threads=4))


def _unpack(archive: Path) -> Path:
    folder = archive.with_name("set")
    if not folder.exists():  # a killed command may have got this far
        try:
            unpack(archive, folder)
        except FewleafError as error:
            archive.unlink()
            raise TransferError("the archive arrived damaged") from error
    return folder
