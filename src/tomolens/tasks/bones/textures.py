"""Blur and random texture on small blocks, as three matrix products, which cost microseconds."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array, Hu

_SOFT_TISSUE_HU = (-150, 150)
_USUAL_NOISE_HU = 15.0


@dataclass(frozen=True)
class Imaging:
    """How a volume was imaged. `voxel_mm` is its grid, which may be finer than its slices were thick."""

    voxel_mm: tuple[float, float, float]
    thickness_mm: float
    noise_hu: float

    def blur(self, values: Array, sigma_mm: ArrayLike) -> Hu:
        """Under a Gaussian."""
        sigmas = np.round(np.divide(sigma_mm, self.voxel_mm), 1).tolist()
        return _product(values.astype(np.float32, copy=False), list(map(_blur, values.shape, sigmas)))

    def resolve_detail(self, values: Array) -> Hu:
        """As sharp as the scanner could show it."""
        return self.blur(values, (self.thickness_mm / 2.8, 0.5, 0.5))

    def texture(self, rng: np.random.Generator, shape: tuple[int, ...], grain_mm: ArrayLike) -> Hu:
        """A Gaussian random field with unit variance, and features about twice `grain_mm` wide."""
        sigmas = np.maximum(np.round(np.divide(grain_mm, self.voxel_mm), 1), 0.3).tolist()
        matrices = list(map(_spread, shape, sigmas))
        return _product(rng.standard_normal([m.shape[1] for m in matrices], np.float32), matrices)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Hu:
        """Like the scan's own, but of varied strength and grain, so that neither gives a lesion away."""
        grain_mm = rng.uniform(0.45, 0.9)
        field = self.texture(rng, shape, (self.thickness_mm / 3, grain_mm, grain_mm))
        return field * np.float32(self.noise_hu * rng.uniform(0.7, 1.3))


def noise_hu(hu: Hu) -> float:
    """The noise in the soft tissue of a (slice, row, column) block, from pixels three apart."""
    one, other = hu[::2, ::2, :-3], hu[::2, ::2, 3:]
    soft = (np.minimum(one, other) > _SOFT_TISSUE_HU[0]) & (np.maximum(one, other) < _SOFT_TISSUE_HU[1])
    # The lower quartile of a half-normal difference, which edges between tissues hardly move.
    return float(np.quantile(np.abs(one - other)[soft], 0.25)) / 0.45 if soft.any() else _USUAL_NOISE_HU


def _product(values: Hu, matrices: list[Hu]) -> Hu:
    values = matrices[1] @ (values @ matrices[2].T)
    return (matrices[0] @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _bells(count: int, centres: Array, sigma: float) -> Array:
    apart = (np.arange(count)[:, None] - centres) / max(sigma, 0.1)
    return np.where(np.abs(apart) < 4, np.exp(-0.5 * apart**2), 0)


@lru_cache(maxsize=4096)
def _blur(count: int, sigma: float) -> Hu:
    bells = _bells(count, np.arange(count), sigma)
    return (bells / bells.sum(1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=4096)
def _spread(count: int, sigma: float) -> Hu:
    """From white noise on a grid as coarse as the grain allows."""
    step = max(sigma, 1.0)
    bells = _bells(count, np.arange(-step, count + step, step), sigma)
    return (bells / np.linalg.norm(bells, axis=1, keepdims=True)).astype(np.float32)
