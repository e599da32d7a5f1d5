"""Quantum noise drawn ray by ray and back-projected, so that it has CT's streaks.

The back-projection is done by Fourier gridding, which takes milliseconds where summing views takes seconds.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, sparse

from tomolens.core.arrays import Array, Hu, block_means

WATER_PER_MM = 0.019
# Tube current modulation, the bow-tie filter and the scanner's own smoothing of starved rays all even out
# the variance. These two values fit the Mayo training pairs best (see docs/simulate.md).
ATTENUATION_SHARE = 0.9
BOWTIE_MM = 100.0
# Behind metal, a scanner's signal correction keeps the variance from growing without end.
_MAX_LINE_INTEGRAL = 12.0
# A ray's variance changes slowly, so it is computed on a coarse grid.
_COARSE_PIXELS, _COARSE_VIEWS = 64, 60


def ramp_noise(hu: Hu, pixel_mm: float, rng: np.random.Generator) -> Hu:
    """Noise for a (row, column) slice as a plain ramp kernel would reconstruct it, at an arbitrary level."""
    side = -(-max(hu.shape) // _COARSE_PIXELS) * _COARSE_PIXELS
    top, left = (side - hu.shape[0]) // 2, (side - hu.shape[1]) // 2
    window = np.s_[top : top + hu.shape[0], left : left + hu.shape[1]]
    attenuation = np.zeros((side, side), np.float32)
    attenuation[window] = np.maximum(hu / 1000 + 1, 0) * WATER_PER_MM

    gridding, to_views, to_rays, deapodise = _back_projector(side)
    deviation = to_views @ _ray_deviation(attenuation, pixel_mm) @ to_rays
    sinogram = deviation * rng.standard_normal(deviation.shape, dtype=np.float32)
    # Zero-padding to twice the side keeps a streak from wrapping round into the far edge.
    spectra = fft.fft(sinogram, 2 * side, axis=1)[:, : side * 3 // 2]
    grid = (gridding @ spectra.ravel()).reshape(2 * side, side + 1)
    image = fft.irfft(fft.ifft(grid, axis=0, overwrite_x=True)[:side], 2 * side, axis=1)[:, :side]
    return (image * deapodise)[window]


def _ray_deviation(attenuation: Array, pixel_mm: float) -> Array:
    """(view, ray) standard deviation of the line integrals, which Poisson counts make exp(p / 2)."""
    block = attenuation.shape[0] // _COARSE_PIXELS
    coarse = block_means(attenuation, block).ravel()
    integrals = (_projector() @ coarse).reshape(_COARSE_VIEWS + 1, -1) * (block * pixel_mm)
    offset_mm = _ray_offsets(integrals.shape[1]) * block * pixel_mm
    bowtie = 2 * (1 - np.exp(-0.5 * (offset_mm / BOWTIE_MM) ** 2))
    return np.exp((ATTENUATION_SHARE * np.minimum(integrals, _MAX_LINE_INTEGRAL) + bowtie) / 2).astype(
        np.float32
    )


def _ray_offsets(count: int) -> Array:
    return np.arange(count) - (count - 1) / 2


@lru_cache(maxsize=1)
def _projector() -> sparse.csr_array:
    """Coarse pixels to parallel projections over 0..180 degrees inclusive, 1.5 sides wide."""
    rays = _COARSE_PIXELS * 3 // 2
    angles = np.linspace(0, np.pi, _COARSE_VIEWS + 1)[:, None]
    y, x = np.indices((_COARSE_PIXELS, _COARSE_PIXELS)).reshape(2, -1) - (_COARSE_PIXELS - 1) / 2
    ray = x * np.sin(angles) - y * np.cos(angles) + (rays - 1) / 2
    first = np.floor(ray).astype(int) + rays * np.arange(len(angles))[:, None]
    weights = np.stack([1 - ray % 1, ray % 1]).astype(np.float32)
    pixels = np.broadcast_to(np.arange(x.size), weights.shape)
    entries = (weights.ravel(), (np.stack([first, first + 1]).ravel(), pixels.ravel()))
    return sparse.csr_array(entries, shape=(len(angles) * rays, x.size))


@lru_cache(maxsize=2)
def _back_projector(side: int) -> tuple[sparse.csc_array, Array, Array, Array]:
    """The ramp-weighted gridding matrix, two coarse-to-fine interpolators, and the gridding's correction."""
    views, rays, size = max(side, 256), side * 3 // 2, 2 * side
    angles = (np.arange(views)[:, None] + 0.5) * np.pi / views
    # Sharp kernels carry noise past the Nyquist circle, into the corners of the spectrum.
    radius = np.arange(rays)
    u, v = radius * np.sin(angles), -radius * np.cos(angles)
    # Moves the origin from the first ray to the middle one, and from the image's middle to its first pixel.
    phase = np.pi / size * (radius * (rays - 1) - (u + v) * (side - 1))
    ramp = (radius * np.exp(1j * phase.astype(np.float32))).astype(np.complex64)
    ramp[(u >= side) | (np.abs(v) >= side)] = 0
    u = np.minimum(u, side - 1e-3)
    row, column = np.floor(v).astype(np.int32), np.floor(u).astype(np.int32)
    down, right = (v - row).astype(np.float32), (u - column).astype(np.float32)
    cells, weights = [], []
    for row_offset, row_weight in ((0, 1 - down), (1, down)):
        for column_offset, column_weight in ((0, 1 - right), (1, right)):
            cells.append((row + row_offset) % size * (side + 1) + column + column_offset)
            # The phase ramp of the half-side shift is applied at the cell, not at the sample.
            shift = np.pi / size * (side - 1) * ((right - column_offset) + (down - row_offset))
            weights.append(ramp * (row_weight * column_weight * np.exp(1j * shift).astype(np.complex64)))
    starts = np.arange(0, 4 * ramp.size + 1, 4, dtype=np.int32)
    entries = (np.stack(weights, -1).ravel(), np.stack(cells, -1).ravel(), starts)
    gridding = sparse.csc_array(entries, shape=(size * (side + 1), ramp.size))
    gridding.eliminate_zeros()

    coarse_rays = _COARSE_PIXELS * 3 // 2
    to_views = _interpolator(angles[:, 0] / np.pi * _COARSE_VIEWS, _COARSE_VIEWS + 1)
    to_rays = _interpolator(_ray_offsets(rays) * coarse_rays / rays + (coarse_rays - 1) / 2, coarse_rays).T
    falloff = np.sinc(_ray_offsets(side) / size) ** 2
    return gridding, to_views, to_rays, (1 / np.outer(falloff, falloff)).astype(np.float32)


def _interpolator(at: Array, count: int) -> Array:
    distance = np.abs(np.clip(at, 0, count - 1)[:, None] - np.arange(count))
    return np.maximum(1 - distance, 0).astype(np.float32)
