"""What Tomolens wrote in an output folder, and whether anyone has changed it since."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tomolens.core.errors import TomolensError
from tomolens.core.parallel import ordered_map
from tomolens.io.names import MANIFEST

_VERSION = 1
# A copy of a folder gives its files new times, which lie about this close together.
_COPY_SECONDS = 10


@dataclass(frozen=True)
class Manifest:
    """Files are named by their paths within `folder`.

    Attributes:
        sizes: In bytes.
        checksums: SHA-256. Releases up to 0.2.0 kept one for the mask at most.
    """

    folder: Path
    files: set[str] = field(default_factory=set)
    sizes: dict[str, int] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path, files: Iterable[str]) -> Self:
        """The files as they are now."""
        names = sorted(files)
        sizes = {name: (folder / name).lstat().st_size for name in names}
        checksums = ordered_map(checksum, [folder / name for name in names])
        return cls(folder, set(names), sizes, dict(zip(names, checksums, strict=True)))

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Empty if the folder has none."""
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            if stored["version"] == _VERSION:
                sizes, checksums = (dict(stored.get(key, {})) for key in ("sizes", "checksums"))
                return cls(folder, set(stored["files"]), sizes, checksums)
        except FileNotFoundError:
            return cls(folder)
        except (ValueError, KeyError, TypeError):
            pass
        raise TomolensError(f"{folder / MANIFEST} is damaged or from a newer Tomolens. Choose another `out`.")

    def as_json(self) -> bytes:
        stored = {"version": _VERSION, "files": sorted(self.files), "sizes": self.sizes}
        return json.dumps(stored | {"checksums": self.checksums}, indent=0).encode()

    def is_as_written(self, name: str) -> bool:
        file = self.folder / name
        status = file.lstat()
        if self.sizes.get(name) != status.st_size:
            return False
        if name in self.checksums:
            return self.checksums[name] == checksum(file)
        # The releases that kept no checksum wrote their manifest last.
        return status.st_mtime < (self.folder / MANIFEST).stat().st_mtime + _COPY_SECONDS

    def is_edited(self, name: str) -> bool:
        """An empty file is what a power cut leaves, and so is no edit."""
        is_empty = not (self.folder / name).lstat().st_size
        return name in self.sizes and not (is_empty or self.is_as_written(name))


def checksum(file: Path) -> str:
    """A file's SHA-256."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
