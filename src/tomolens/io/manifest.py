"""What Tomolens wrote in an output folder, and whether anyone has changed it since."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tomolens.core.errors import TomolensError
from tomolens.io.names import MANIFEST, MASK_FILE

_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """Files are named by their paths within `folder`. Times are not kept, as they do not survive a copy.

    Attributes:
        sizes: In bytes. Unknown while a folder is being replaced.
        checksums: Only of the mask, which people correct in place, and which may then keep its size.
    """

    folder: Path
    files: set[str] = field(default_factory=set)
    sizes: dict[str, int] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path, files: set[str]) -> Self:
        """The files as they are now."""
        sizes = {name: (folder / name).lstat().st_size for name in sorted(files)}
        return cls(folder, files, sizes, {name: _checksum(folder / name) for name in files & {MASK_FILE}})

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
        raise TomolensError(f"{folder / MANIFEST} is damaged or from a newer Tomolens. Choose another OUT.")

    def as_json(self) -> bytes:
        stored = {"version": _VERSION, "files": sorted(self.files), "sizes": self.sizes}
        return json.dumps(stored | {"checksums": self.checksums}, indent=0).encode()

    def is_as_written(self, name: str) -> bool:
        file = self.folder / name
        return self.sizes.get(name) == file.lstat().st_size and (
            name not in self.checksums or self.checksums[name] == _checksum(file)
        )

    def is_edited(self, name: str) -> bool:
        """An empty file is what a power cut leaves, and so is no edit."""
        is_empty = not (self.folder / name).lstat().st_size
        return name in self.sizes and not (is_empty or self.is_as_written(name))


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
