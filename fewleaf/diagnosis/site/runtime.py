"""onnxruntime-web, fetched once into the cache folder."""

import tarfile
from importlib.resources import files
from pathlib import Path

from filelock import FileLock

from fewleaf.cache import cache_folder
from fewleaf.data.photos import digest_of
from fewleaf.data.transfer import Refused, RemoteFile, TransferError, fetch
from fewleaf.errors import FewleafError
from fewleaf.progress import bar, note

VERSION = "1.31.1"
PACKAGE = RemoteFile(
    f"https://registry.npmjs.org/onnxruntime-web/-/onnxruntime-web-{VERSION}.tgz",
    f"onnxruntime-web-{VERSION}.tgz",
    34_586_352,
    "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c",
)
# As .js, since many hosts don't know .mjs for a script.
_MEMBERS = {"ort.wasm.bundle.min.mjs": "onnxruntime.js", "ort-wasm-simd-threaded.wasm": "onnxruntime.wasm"}


def runtime_files() -> dict[str, bytes]:
    """By their names in the site."""
    with tarfile.open(_package()) as archive:
        return {
            name: file.read()
            for member in archive
            if (name := _MEMBERS.get(member.name.removeprefix("package/dist/")))
            and (file := archive.extractfile(member))
        }


def runtime_licence() -> str:
    """The npm package carries no licence text. The Python package of the same project does."""
    texts = (files("onnxruntime").joinpath(name).read_text("utf-8") for name in ("LICENSE", "ThirdPartyNotices.txt"))
    return "\n\n".join(texts)


def _package() -> Path:
    path = cache_folder() / "runtimes" / PACKAGE.name
    by_hand = f"download {PACKAGE.url} on another machine, and save it, still packed, as {path}"
    if not path.exists():
        note(f"Downloading onnxruntime-web {VERSION}, once.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(path.with_suffix(".lock")), bar(path.name, PACKAGE.size, unit="B", unit_scale=True) as shown:
                fetch(PACKAGE, path.parent, shown.update)
        except TransferError as error:
            cause = "HTTP 403" if isinstance(error, Refused) else error
            raise FewleafError(f"Could not download onnxruntime-web ({cause}). Try again, or {by_hand}") from error
    if digest_of(path) != PACKAGE.sha256:  # `fetch` never saw a file that was put there by hand
        raise FewleafError(f"{path.name} does not match its checksum. Delete it and try again, or {by_hand}")
    return path
