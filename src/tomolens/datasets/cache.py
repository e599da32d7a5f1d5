"""Prepared slices on disk, so that training data need not fit in memory."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.parallel import ordered_map, track
from tomolens.datasets.patients import short_hash

# Part of every file's name: raise it when what is cached changes.
_CACHE_VERSION = 1
# Each layer is stored as int16 in steps of a quarter HU, which reaches 8,191 HU.
_STEPS_PER_HU = 4
_CENTRES, _BLOCK = 256, 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stack:
    """A cached (slice, layer, row, column) array of HU, whose first layer shows the anatomy."""

    path: Path
    centres: Array

    def __len__(self) -> int:
        return len(self.centres)

    def patch(self, rng: np.random.Generator, size: int, depth: int = 1, index: int | None = None) -> Hu:
        """(depth, layer, size, size) from a random place, usually inside the body."""
        values = map_file(self.path)
        index = int(rng.integers(len(self) - depth + 1)) if index is None else index
        centre = self.centres[index + depth // 2, rng.integers(_CENTRES)] + rng.integers(_BLOCK, size=2)
        top, left = np.clip(centre - size // 2, 0, np.maximum(np.array(values.shape[2:]) - size, 0))
        patch = values[index : index + depth, :, top : top + size, left : left + size]
        if patch.shape[2:] != (size, size):
            patch = np.pad(patch, [(0, 0), (0, 0), *((0, size - n) for n in patch.shape[2:])], "symmetric")
        return patch * np.float32(1 / _STEPS_PER_HU)


def cached_stack(folder: Path, key: str, count: int, layers: Callable[[int], list[Hu]]) -> Stack:
    """The stack whose slice `index` is `layers(index)`, built unless `folder` holds one for `key`."""
    path = cache_path(folder, key)
    centres_path = path.with_suffix(".centres.npy")
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        centres = []
        with partial.open("wb") as file:
            for index, planes in enumerate(track(ordered_map(layers, range(count)), "Preparing", count)):
                stored = np.clip(np.rint(np.stack(planes) * _STEPS_PER_HU), -32768, 32767).astype("<i2")
                if index == 0:
                    header = {"descr": "<i2", "fortran_order": False, "shape": (count, *stored.shape)}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(stored.tobytes())
                centres.append(_patch_centres(planes[0], np.random.default_rng(index)))
        np.save(centres_path, np.stack(centres))
        partial.replace(path)
    return Stack(path, np.load(centres_path))


def cache_path(folder: Path, key: str) -> Path:
    return folder / f"{short_hash(f'{_CACHE_VERSION} {key}'.encode())}.npy"


def release_files() -> None:
    """Close the cache's files, which Windows cannot delete while they are mapped."""
    map_file.cache_clear()


@lru_cache(maxsize=128)
def map_file(path: Path) -> Array:
    return np.load(path, mmap_mode="r").view(np.ndarray)


def _patch_centres(hu: Hu, rng: np.random.Generator) -> Array:
    """Soft tissue, where noise hides most, is drawn most often; then bone and lung; air rarely."""
    coarse = hu[::_BLOCK, ::_BLOCK]
    weights = np.select([coarse < -930, coarse < -200, coarse < -40], [0.02, 0.3, 0.6], 1.0).ravel()
    chosen = rng.choice(coarse.size, _CENTRES, p=weights / weights.sum())
    return (np.column_stack(np.unravel_index(chosen, coarse.shape)) * _BLOCK).astype(np.int16)
