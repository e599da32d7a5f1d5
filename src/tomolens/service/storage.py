"""A folder that one process owns, with versioned records that survive a power cut."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.settings import Settings, problems, read_versioned
from tomolens.io.names import UNFINISHED

FORMAT_VERSION = 1


class Stored(Settings):
    """A JSON file. Later releases must still read it, so a new field needs a default."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        try:
            return cls.model_validate_json(read_versioned(path, FORMAT_VERSION))
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise TomolensError(f"{path} is damaged: {problems(error)}") from error

    def write(self, path: Path) -> None:
        with synced_file(path.with_name(f"{UNFINISHED}{path.name}"), self.model_dump_json().encode()) as new:
            new.replace(path)
        sync_folder(path.parent)


@contextmanager
def synced_file(path: Path, data: bytes) -> Iterator[Path]:
    """A file that is safely on disk, for the block to rename. If it does not, the file goes."""
    try:
        write_synced(path, data)
        yield path
    finally:
        path.unlink(missing_ok=True)


def write_synced(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on disk. Windows has no call for that."""
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def claim_folder(folder: Path, marker: str, names: Iterable[str]) -> Iterator[None]:
    """Own `folder` for the block. A `marker` file shows that `names` in it are ours to replace."""
    if folder.is_file():
        raise TomolensError(f"{folder} is a file, but must be a folder.")
    known = Stored.read(folder / marker)
    if not known and (taken := [name for name in names if (folder / name).exists()]):
        raise TomolensError(
            f"{folder / taken[0]} is in the way, and is not ours to replace. Use another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    # SQLite's is the standard library's only lock that works on every system and ends with its process.
    with closing(sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            raise TomolensError(
                f"Another Tomolens may be using {folder}: its lock failed ({error})."
            ) from error
        if not known:
            Stored().write(folder / marker)
        yield
