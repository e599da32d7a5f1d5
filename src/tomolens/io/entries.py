"""The files under an input, whether on disk or inside a zip."""

import io
import lzma
import os
import shutil
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from threading import Lock
from typing import IO, Any

from tomolens.core.errors import TomolensError
from tomolens.io import limits
from tomolens.io.folders import walk
from tomolens.io.names import IN_PROGRESS, MANIFEST, UNFINISHED

# What reading a damaged file or zip member raises.
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class SkipKind(Enum):
    """Why a file is no part of any scan, for programs to decide by."""

    UNKNOWN = "neither DICOM nor an image"
    OTHER = "a sound file of another kind, such as a localizer"
    SPARE = "a copy, or an odd image that its series is whole without"
    UNUSABLE = "perhaps CT, but not a volume or not readable"
    DAMAGED = "it would have been a scan, or part of one"


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that is no part of any scan. `name` is relative to the input, and `reason` is for people."""

    name: str
    reason: str
    kind: SkipKind

    @property
    def damaged(self) -> bool:
        return self.kind is SkipKind.DAMAGED


class _Archive:
    """A zip. Members are read in place, and unpacked only where a reader has to seek."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = Lock()
        self._folder: Path | None = None
        self._unpacked: dict[str, Path] = {}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return _Archive, (self.path,)

    @property
    def zip(self) -> zipfile.ZipFile:
        status = self.path.stat()
        return _open_zip(self.path, status.st_mtime_ns, status.st_size, os.getpid())

    def unpack(self, member: str) -> Path:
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
    return zipfile.ZipFile(_UnlockedFile(path))


class _UnlockedFile(io.RawIOBase):
    """A file that is open only during each read, since Windows lets nobody move or delete an open one."""

    def __init__(self, path: Path) -> None:
        self._path, self._at = path, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = self._path.stat().st_size if whence == os.SEEK_END else self._at * (whence == os.SEEK_CUR)
        if start + offset < 0:
            raise OSError("a seek to before the file's start")
        self._at = start + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as file:
            file.seek(self._at)
            count = file.readinto(buffer)
        self._at += count
        return count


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
            return self.archive.unpack(self.location).open("rb")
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


@contextmanager
def refuse_unreadable(entry: Entry) -> Iterator[None]:
    """Turn whatever reading a damaged or vanished file raises into a refusal that names it."""
    try:
        yield
    except TomolensError as error:
        raise TomolensError(f"{entry.name}: {error}") from error
    except FileNotFoundError as error:
        raise TomolensError(f"{entry.name} has been moved or deleted since the scan was opened.") from error
    except PermissionError as error:
        raise TomolensError(f"{entry.name} cannot be read ({error.strerror}).") from error
    except MemoryError:
        raise
    except Exception as error:  # each format's library has its own kinds
        raise TomolensError(f"{entry.name}: It is truncated or corrupt ({error}).") from error


def list_entries(path: Path) -> list[Entry | Skipped]:
    """Every file in a file, folder tree or zip, in order of name."""
    if not path.exists():
        raise TomolensError(f"{path} does not exist.")
    if any(part.startswith(UNFINISHED) and not part.startswith(IN_PROGRESS) for part in path.resolve().parts):
        raise TomolensError(f"{path} is the unfinished output of an interrupted run.")
    if path.is_dir():
        found = _in_tree(path.absolute())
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
    return sorted(entries, key=lambda entry: entry.name.split("/"))


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".zip" or file.read(4) == b"PK\x03\x04"


def _is_clutter(name: str) -> bool:
    return name.startswith("._") or name in ("__MACOSX", ".DS_Store", ".git", MANIFEST)


def _in_tree(root: Path) -> Iterator[Entry | Skipped]:
    for folder in walk(root):
        if folder.error and not folder.name:
            raise TomolensError(f"{root} cannot be read ({folder.error.strerror}).")
        if folder.error:
            yield Skipped(folder.name, f"cannot be read ({folder.error.strerror})", SkipKind.DAMAGED)
        for path in (*folder.folders, *folder.files):
            if path.name.startswith(UNFINISHED):
                reason = "the unfinished output of an interrupted run"
                yield Skipped(folder.name_of(path), reason, SkipKind.UNUSABLE)
        folder.folders[:] = filter(_is_wanted, folder.folders)
        for path in filter(_is_wanted, folder.files):
            yield from _in_file(path, folder.name_of(path))


def _is_wanted(path: Path) -> bool:
    return not (_is_clutter(path.name) or path.name.startswith(UNFINISHED))


def _in_file(path: Path, name: str) -> list[Entry | Skipped]:
    try:
        if path.is_file():
            is_zip = name.lower().endswith(".zip")
            return list(_in_zip(path, name + "/")) if is_zip else [Entry(name, str(path))]
        if path.is_symlink():
            return [Skipped(name, "a link that leads to no file", SkipKind.DAMAGED)]
        return [Skipped(name, "not a regular file", SkipKind.UNKNOWN)]
    except OSError as error:
        return [Skipped(name, f"cannot be read ({error.strerror})", SkipKind.DAMAGED)]
    except TomolensError as error:
        return [Skipped(name, str(error), SkipKind.DAMAGED)]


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
            yield Skipped(name, "a zip inside a zip; unzip the outer one first", SkipKind.DAMAGED)
        else:
            yield Entry(name, member.filename, archive)
