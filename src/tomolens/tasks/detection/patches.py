"""What the 3D tasks' training data share: volumes on disk, patches at any angle, and other scanners."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tomolens.core.arrays import Array, Hu, thicken
from tomolens.datasets.cache import cache_path, map_file

_MOST_PLACES = 20_000


def cached_arrays(folder: Path, key: str, make: Callable[[], dict[str, Array]]) -> "Cached":
    """The arrays that `make` gives, built unless `folder` holds them for `key`."""
    path = cache_path(folder, key).with_suffix("")
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        for name, array in make().items():
            np.save(partial / name, np.ascontiguousarray(array))
        partial.replace(path)
    return Cached(path)


@dataclass(frozen=True)
class Cached:
    """Read-only arrays by name, mapped from disk when asked for, so that a cohort need not fit in memory."""

    path: Path

    def __getitem__(self, name: str) -> Array:
        return map_file(self.path / f"{name}.npy")


def cached_hu(hu: Hu) -> Array:
    """In the form that a volume is cached in."""
    return np.rint(hu.clip(-1024, 3071)).astype(np.int16)


def some_voxels(mask: Array, rng: np.random.Generator) -> Array:
    """(n, 3) indices of true voxels, in random order."""
    flat = np.flatnonzero(mask)
    chosen = rng.choice(flat, min(len(flat), _MOST_PLACES), replace=False)
    return np.column_stack(np.unravel_index(chosen, mask.shape)).astype(np.int16)


@dataclass(frozen=True)
class Pose:
    """Where a patch lies in a volume. `matrix` takes offsets from its middle to offsets from `centre`."""

    centre: Array
    shape: tuple[int, ...]
    matrix: Array

    @classmethod
    def random(
        cls,
        rng: np.random.Generator,
        centre: ArrayLike,
        shape: tuple[int, ...],
        voxel_mm: ArrayLike,
        turn_deg: float = 180.0,
        tilt_deg: float = 15.0,
        zoom: float = 1.2,
        flips: tuple[bool, bool, bool] = (True, True, True),
        exact_share: float = 0.25,
        stretch: float = 1.0,
    ) -> Self:
        """Flipped and, but for `exact_share` that no interpolation blurs, turned, tilted and zoomed.

        Each axis is zoomed further by up to `stretch`.
        """
        flip = np.diag(np.where(flips & (rng.random(3) < 0.5), -1.0, 1.0))
        if rng.random() < exact_share:
            return cls(np.floor(centre) + (np.array(shape) - 1) / 2 % 1, shape, flip)
        angles = rng.uniform(-1, 1, 3) * (turn_deg, tilt_deg, tilt_deg)
        turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * zoom ** rng.uniform(-1, 1)
        if stretch > 1:
            turn = turn * stretch ** rng.uniform(-1, 1, (3, 1))
        return cls(np.asarray(centre, float), shape, turn * voxel_mm / np.reshape(voxel_mm, (3, 1)) @ flip)

    def cut(self, volume: Array, order: int = 1, fill: float | None = None) -> Hu:
        """The patch of `volume`, as float32. Beyond the volume lies `fill`, or else its edge repeated."""
        offset = self.centre - self.matrix @ ((np.array(self.shape) - 1) / 2)
        mode = "nearest" if fill is None else "grid-constant"
        return ndimage.affine_transform(
            volume, self.matrix, offset, self.shape, np.float32, order, mode, fill or 0
        )

    def within(self, indices: ArrayLike) -> Array:
        """(..., 3) indices of the volume as fractional indices of the patch."""
        return (indices - self.centre) @ np.linalg.inv(self.matrix).T + (np.array(self.shape) - 1) / 2


def as_another_scanner(hu: Hu, rng: np.random.Generator, thickest: float, noise_hu: float = 40.0) -> Hu:
    """The patch with another kernel, more noise, and slices up to `thickest` voxels thick."""
    if thickest > 1 and rng.random() < 0.5:
        hu = thicken(hu, rng.uniform(1, thickest), rng.random())
    if rng.random() < 0.5:
        hu = hu + rng.standard_normal(hu.shape, np.float32) * np.float32(noise_hu * rng.random() ** 2)
    detail = hu - ndimage.gaussian_filter(hu, (0, 0.8, 0.8), radius=(0, 1, 1))
    return hu + detail * np.float32(rng.triangular(-0.6, 0.2, 1.4))
