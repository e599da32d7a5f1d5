"""A folder that one process owns, with versioned records that survive a power cut."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.settings import Settings, problems, read_versioned
from tomolens.io.lock import folder_lock, retry_while_open
from tomolens.io.names import UNFINISHED
from tomolens.io.output import not_ours, replace_file


class Stored(Settings):
    """A JSON file. Later releases must still read it, so a new field needs a default."""

    format_version: int = 1

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        newest = cls.model_fields["format_version"].default
        try:
            return cls.model_validate_json(retry_while_open(lambda: read_versioned(path, newest)))
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise TomolensError(f"{path} is damaged: {problems(error)}") from error

    def write(self, path: Path) -> None:
        with temporary_file(
            path.with_name(f"{UNFINISHED}{path.name}"), self.model_dump_json().encode()
        ) as new:
            replace_file(new, path)
        sync_folder(path.parent)


@contextmanager
def temporary_file(path: Path, data: bytes) -> Iterator[Path]:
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
        _sync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on disk. Windows has no call for that."""
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves the data in the drive's own cache. A network drive has only fsync.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextmanager
def claim_folder(
    folder: Path, marker: str, names: Iterable[str], kind: type[Stored] = Stored
) -> Iterator[None]:
    """Own `folder` for the block. A `marker` file, of this `kind`, shows that `names` in it are ours."""
    if folder.is_file():
        raise TomolensError(f"{folder} is a file, but must be a folder.")
    with folder_lock(folder):
        if not kind.read(folder / marker):
            if taken := [name for name in names if (folder / name).exists()]:
                raise not_ours(folder / taken[0])
            kind().write(folder / marker)
        yield
