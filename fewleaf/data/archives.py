"""Unpacking a zip safely."""

import os
import re
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from filelock import FileLock

from fewleaf.cache import cache_folder, key_of
from fewleaf.errors import FewleafError
from fewleaf.progress import track

MAX_BYTES = 200 * 10**9
MAX_FILES = 2_000_000
MAX_RATIO = 200  # photos hardly compress; checked only above 1 GB
MAX_PATH = 150  # characters below a set's folder; the cache folder takes up to 110 of Windows' 260
_RESERVED = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
_PLANTVILLAGE_COPIES = re.compile(r"(^|/)raw/(grayscale|segmented)/")


def safe_name(name: str) -> str:
    """One part of a path, which every system can create and which can't climb out of its folder."""
    return _RESERVED.sub(r"_\1", re.sub(r'[<>:"/\\|?*\x00-\x1f]|[. ]$', "_", name)) or "_"


def shortened(path: str) -> str:
    """A relative path with its file name cut to fit `MAX_PATH`. A hash of the whole keeps cut names apart."""
    if len(path) <= MAX_PATH:
        return path
    whole = PurePosixPath(path)
    extension = whole.suffix if len(whole.suffix) <= len(".jpeg") else ""  # else the tail of a web address
    ending = f"~{key_of(path).hex()[:8]}{extension}"
    room = max(0, len(whole.name) - (len(path) - MAX_PATH) - len(ending))
    return min(path, str(whole.with_name(whole.name[:room] + ending)), key=len)


def open_archive(path: Path, max_bytes: int = MAX_BYTES) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise FewleafError(f"{path} is damaged or is not what its extension says. Get or save it again.") from None
    size = sum(member.file_size for member in archive.infolist())
    if size > min(max_bytes, max(10**9, MAX_RATIO * path.stat().st_size)) or len(archive.infolist()) > MAX_FILES:
        archive.close()
        raise FewleafError(
            f"{path} unpacks to {size / 1e9:.1f} GB. The limits are {max_bytes / 1e9:g} GB, "
            f"{MAX_RATIO} times the archive's size and {MAX_FILES:,} files."
        )
    return archive


def unpack(path: Path, folder: Path, shorten: bool = True) -> None:
    """Unpacks into `folder`, which appears only when it is whole."""
    staging = folder.with_name(folder.name + ".unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        with open_archive(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if not member.is_dir() and not _PLANTVILLAGE_COPIES.search(member.filename)
            ]
            for member in track(members, f"Unpacking {path.name}", len(members), "file"):
                name = _safe_path(path, member)
                free = _free_path(staging / (shortened(name) if shorten else name))
                with archive.open(member) as source, free.open("xb") as target:
                    shutil.copyfileobj(source, target)
        staging.rename(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise FewleafError(f"{path} can't be unpacked ({error}). Unpack it yourself and give the folder.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def unpacked(path: Path) -> Path:
    """The archive's contents, unpacked once into the cache folder."""
    status = path.stat()
    key = key_of(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns).hex()[:16]
    folder = cache_folder() / "unpacked" / key
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                unpack(path, folder, shorten=os.name == "nt")  # only where it must be: a table may list the names
    return folder


def _safe_path(archive: Path, member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & 0x800 and not name.isascii():
        # macOS and Linux write UTF-8 names without setting the flag that says so.
        name = member.orig_filename.encode("cp437").decode("utf-8", "backslashreplace").replace("\\x", "%")
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts or not parts:
        raise FewleafError(f"{archive} holds {member.filename!r}, which points outside the archive.")
    return "/".join(map(safe_name, parts))


def _free_path(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    stem, copies = target.stem, 1
    while target.exists():  # two names that became one
        copies += 1
        target = target.with_stem(f"{stem}~{copies}")
    return target
