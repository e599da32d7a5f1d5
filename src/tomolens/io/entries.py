"""The files under an input, whether on disk or inside a zip."""

import lzma
import os
import shutil
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from threading import Lock
from typing import IO

from tomolens.core.errors import TomolensError
from tomolens.io import limits
from tomolens.io.names import IN_PROGRESS, MANIFEST, UNFINISHED

# What reading a damaged file or zip member raises.
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that is no part of any scan.

    Attributes:
        name: Its path relative to the input.
        damaged: Whether it might have held a scan, had it been readable.
    """

    name: str
    reason: str
    damaged: bool = False


class _Archive:
    """A zip. Members are read in place, and unpacked only where a reader has to seek."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = Lock()
        self._folder: Path | None = None
        self._unpacked: dict[str, Path] = {}

    @property
    def zip(self) -> zipfile.ZipFile:
        status = self.path.stat()
        return _open_zip(self.path, status.st_mtime_ns, status.st_size, os.getpid())

    def unpacked(self, member: str) -> Path:
        with self._lock:
            if self._folder is None:
                self._folder = Path(mkdtemp(prefix="tomolens-"))
                weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            if member not in self._unpacked:
                # Numbered, so that no name in the zip decides where anything is written.
                target = self._folder / str(len(self._unpacked))
                with self.zip.open(member) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                self._unpacked[member] = target
            return self._unpacked[member]


@lru_cache(maxsize=4)
def _open_zip(path: Path, *_identity: int) -> zipfile.ZipFile:
    """Cached, as listing a zip costs more than reading a slice; anew for a changed file or a fork."""
    return zipfile.ZipFile(path)


@dataclass(frozen=True, slots=True)
class Entry:
    """One file.

    Attributes:
        name: Its path relative to the input, for messages.
        location: Its absolute path, or its name in `archive`.
    """

    name: str
    location: str
    archive: _Archive | None = None

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def size(self) -> int:
        if self.archive:
            return self.archive.zip.getinfo(self.location).file_size
        return Path(self.location).stat().st_size

    def open(self, seeking: bool = False) -> IO[bytes]:
        """Its bytes. Say `seeking` to jump about in a large file."""
        if self.archive is None:
            return Path(self.location).open("rb")
        if seeking:
            return self.archive.unpacked(self.location).open("rb")
        return self.archive.zip.open(self.location)

    def sibling(self, name: str) -> "Entry":
        """The data file that a detached header names, which must lie in or under the header's folder."""
        relative = PurePosixPath(name.replace("\\", "/"))
        if relative.is_absolute() or ".." in relative.parts or ":" in name:
            raise TomolensError("Its data file lies outside its own folder. Put the two side by side.")
        if self.archive:
            location = str(PurePosixPath(self.location).parent / relative)
            exists = location in self.archive.zip.namelist()
        else:
            location = str(Path(self.location).parent / relative)
            exists = Path(location).is_file()
        if not exists:
            raise TomolensError(f"Its data file {name} is missing.")
        return Entry(str(PurePosixPath(self.folder) / relative), location, self.archive)


def list_entries(path: Path) -> list[Entry | Skipped]:
    """Every file in a file, folder tree or zip, in order of name."""
    if not path.exists():
        raise TomolensError(f"{path} does not exist.")
    if any(part.startswith(UNFINISHED) and not part.startswith(IN_PROGRESS) for part in path.resolve().parts):
        raise TomolensError(f"{path} is the unfinished output of an interrupted run.")
    if path.is_dir():
        found = _in_folder(path.absolute(), "", set())
    elif not path.is_file():
        raise TomolensError(f"{path} is not a file or a folder.")
    elif _is_zip(path):
        found = _in_zip(path.absolute(), "")
    else:
        return [Entry(path.name, str(path.absolute()))]
    entries = []
    for entry in found:
        entries.append(entry)
        if len(entries) > limits.MAX_FILES:
            raise TomolensError(f"{path} holds more than {limits.MAX_FILES:,} files, which is the limit.")
    return entries


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".zip" or file.read(4) == b"PK\x03\x04"


def _is_clutter(name: str) -> bool:
    return name.startswith("._") or name in ("__MACOSX", ".DS_Store", ".git", MANIFEST)


def _in_folder(folder: Path, prefix: str, seen: set[Path]) -> Iterator[Entry | Skipped]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    for item in sorted(os.scandir(folder), key=lambda item: item.name):
        name = prefix + item.name
        if _is_clutter(item.name):
            continue
        try:
            if item.name.startswith(UNFINISHED):
                yield Skipped(name, "the unfinished output of an interrupted run")
            elif item.is_dir():
                yield from _in_folder(Path(item.path), name + "/", seen)
            elif not item.is_file() and not item.is_symlink():
                yield Skipped(name, "not a regular file")
            elif item.is_symlink() and not item.is_file():
                yield Skipped(name, "a link that leads to no file", damaged=True)
            elif item.name.lower().endswith(".zip"):
                yield from list(_in_zip(Path(item.path), name + "/"))
            else:
                yield Entry(name, item.path)
        except OSError as error:
            yield Skipped(name, f"cannot be read ({error.strerror})", damaged=True)
        except TomolensError as error:
            yield Skipped(name, str(error), damaged=True)


def _in_zip(path: Path, prefix: str) -> Iterator[Entry | Skipped]:
    archive = _Archive(path)
    try:
        members = [member for member in archive.zip.infolist() if not member.is_dir()]
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise TomolensError(f"{path.name} is a damaged or incomplete zip ({error}).") from error
    if (size := sum(member.file_size for member in members)) > limits.MAX_UNZIPPED_BYTES:
        raise TomolensError(
            f"{path.name} unpacks to {size / 1e9:,.0f} GB; "
            f"the limit is {limits.MAX_UNZIPPED_BYTES / 1e9:,.0f} GB."
        )
    if any(member.flag_bits & 1 for member in members):
        raise TomolensError(f"{path.name} needs a password. Unzip it first.")
    known = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    if any(member.compress_type not in known for member in members):
        raise TomolensError(f"{path.name} uses a compression method such as Deflate64. Unzip it first.")
    if len({member.filename for member in members}) < len(members):
        raise TomolensError(f"{path.name} holds several files under one name. Unzip it, keeping them all.")
    for member in sorted(members, key=lambda member: member.filename):
        name = prefix + member.filename.replace("\\", "/")
        if any(_is_clutter(part) or part.startswith(UNFINISHED) for part in name.split("/")):
            continue
        if name.lower().endswith(".zip"):
            yield Skipped(name, "a zip inside a zip; unzip the outer one first", damaged=True)
        else:
            yield Entry(name, member.filename, archive)
