"""The node's folder, which holds all that a restart needs.

    spool.json              the format version
    records/KEY.json        a series' route, and what was made of it
    series/KEY/images/      what was received
    series/KEY/result/      what is still to be forwarded
    work/                   unfinished files, emptied at each start

Every name is a hash, so nothing from the network decides a path. Each step ends by replacing a record,
and can be taken again if the node dies before that.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from errno import ENOSPC
from pathlib import Path
from threading import RLock
from typing import Any

from tomolens.core.settings import Settings
from tomolens.io.names import expand_path
from tomolens.service.storage import Stored, claim_folder, sync_folder, temporary_file

MARKER = "spool.json"
_FOLDERS = ("records", "series", "work")
# Left free for results: a disk that held only sources could never be emptied.
_RESERVE_BYTES = 10**9
_RECORD_DAYS = 90


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


class Result(Settings):
    """What was made of a series.

    Attributes:
        job: The `job_key` that made it.
        images: Every source image that it covers, with those of the parts that it continues.
        snapshot: Of the images in the spool when it was made.
        revision: Counts the results that late slices have called for, from 1.
        begun: Whether any of it may have reached the destination.
    """

    job: str
    images: list[str]
    snapshot: str
    revision: int = 1
    begun: bool = False


class Record(Stored):
    """A series' route and progress.

    Attributes:
        problem: Why the last attempt failed.
        set_aside: The snapshot of the images that cannot be processed.
    """

    route: str
    sending: Result | None = None
    delivered: Result | None = None
    delivered_at: float = 0
    problem: str = ""
    set_aside: str = ""


@dataclass(frozen=True)
class Images:
    """A series' images at one moment. The snapshot changes when one is added or sent again."""

    names: frozenset[str]
    snapshot: str


class Spool:
    """Hold `lock` from looking at a series to acting on what was seen."""

    def __init__(self, folder: Path) -> None:
        self.folder = expand_path(folder).absolute()
        self.lock = RLock()
        self._swept_at = 0.0

    @contextmanager
    def claim(self) -> Iterator[None]:
        with claim_folder(self.folder, MARKER, _FOLDERS):
            shutil.rmtree(self.folder / "work", ignore_errors=True)
            for name in _FOLDERS:
                (self.folder / name).mkdir(mode=0o700, exist_ok=True)
            sync_folder(self.folder)
            yield

    def work_path(self) -> Path:
        return self.folder / "work" / uuid.uuid4().hex

    def images_folder(self, key: str) -> Path:
        return self.folder / "series" / key / "images"

    def result_folder(self, key: str) -> Path:
        return self.folder / "series" / key / "result"

    def record_path(self, key: str) -> Path:
        return self.folder / "records" / f"{key}.json"

    def keys_with_files(self) -> list[str]:
        """The keys of the series that have files here."""
        return sorted(path.name for path in (self.folder / "series").glob("[0-9a-f]*"))

    def keys_with_records(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "records").glob("[0-9a-f]*.json"))

    def record(self, key: str) -> Record:
        return Record.read(self.record_path(key)) or Record(route="")

    def update(self, key: str, **changes: Any) -> None:
        with self.lock:
            self.record(key).model_copy(update=changes).write(self.record_path(key))

    def images(self, key: str) -> Images:
        stamps = {path.stem: path.stat().st_mtime_ns for path in self.images_folder(key).glob("*.dcm")}
        return Images(frozenset(stamps), digest(sorted(stamps.items())))

    def store(self, key: str, route: str, name: str, data: bytes) -> None:
        """Return only when the image is safely on disk."""
        usage = shutil.disk_usage(self.folder)
        if usage.free - len(data) < min(_RESERVE_BYTES, usage.total / 10):
            raise OSError(ENOSPC, os.strerror(ENOSPC))
        folder = self.images_folder(key)
        with temporary_file(self.work_path(), data) as new, self.lock:
            if not self.record_path(key).exists():
                self.update(key, route=route)
            if not folder.exists():
                folder.mkdir(parents=True)
                sync_folder(folder.parent)
                sync_folder(folder.parent.parent)
            new.replace(folder / f"{name}.dcm")
        sync_folder(folder)

    def queue(self, key: str, files: Path, result: Result) -> None:
        """Take over a folder of finished files, to be forwarded."""
        target = self.result_folder(key)
        shutil.rmtree(target, ignore_errors=True)
        files.rename(target)
        sync_folder(target.parent)
        self.update(key, sending=result, problem="", set_aside="")

    def remove(self, key: str, names: Iterable[str]) -> None:
        """Delete images of a series that has nothing to forward, and its folder with the last one."""
        for name in names:
            (self.images_folder(key) / f"{name}.dcm").unlink()
        if not self.images(key).names:
            shutil.rmtree(self.images_folder(key).parent, ignore_errors=True)

    def forget_old(self) -> None:
        """Delete the records of series that left long ago. Does nothing if it ran in the last day."""
        if time.time() - self._swept_at < 86_400:
            return
        self._swept_at = time.time()
        for key in self.keys_with_records():
            with self.lock:
                is_old = time.time() - self.record_path(key).stat().st_mtime > _RECORD_DAYS * 86_400
                if is_old and not self.images_folder(key).parent.exists():
                    self.record_path(key).unlink()
