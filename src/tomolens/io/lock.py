"""Sharing a folder with other processes: its lock, and files that someone else has open."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from tomolens.core.errors import TomolensError
from tomolens.io.names import UNFINISHED

Result = TypeVar("Result")
_POLL_SECONDS = 0.02
_OPEN_FILE_SECONDS = 3
# What a cluster's file system answers if it was mounted without locks.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def folder_lock(folder: Path, name: str = "", wait_seconds: float = 0) -> Iterator[None]:
    """Keep other threads and processes out of `folder` for the block. The folder is made if need be.

    The lock ends with its process, however that ends. Its file is named like unfinished output, which
    readers pass over, and is removed afterwards.

    Args:
        name: Locks only this one thing in the folder, and leaves other names free.
        wait_seconds: How long to wait for whoever holds it.

    Raises:
        TomolensError: Someone else holds it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    path, deadline = folder / f"{UNFINISHED}{name}.lock", time.monotonic() + wait_seconds
    while (descriptor := _try_lock(path)) is None:
        if time.monotonic() >= deadline:
            raise TomolensError(f"Another Tomolens is using {folder}. Wait for it, or choose another folder.")
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        _unlock(path, descriptor)


def _try_lock(path: Path) -> int | None:
    """The descriptor that holds the lock, or None if another does."""
    descriptor = retry_while_open(lambda: os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
    try:
        _lock(descriptor)
        # The last holder may have removed this very file since it was opened.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return descriptor
    os.close(descriptor)
    return None


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock(path: Path, descriptor: int) -> None:
        os.close(descriptor)
        with suppress(OSError):  # It stays if the next holder has it open already.
            path.unlink()

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(path: Path, descriptor: int) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


def retry_while_open(action: Callable[[], Result]) -> Result:
    """Windows will not replace a file that is being read, nor open one that is being replaced."""
    deadline = time.monotonic() + _OPEN_FILE_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(_POLL_SECONDS)
    return action()
