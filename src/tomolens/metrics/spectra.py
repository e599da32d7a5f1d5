"""Noise texture and resolution, as in AAPM Task Group 233 (Samei et al., Med Phys 46:e735, 2019).

Spectra and transfer functions may have leading axes, such as one for the draws of a bootstrap.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import fft

from tomolens.core.arrays import Array

_TRANSFER_STEP_PER_MM = 0.01
_USUAL_HIGHEST_PER_MM = 1.2
_EDGE_BIN_MM = 0.08
_VISIBLE_EDGE_HU = 1e-3


@dataclass(frozen=True)
class NoiseSpectrum:
    """The radial mean of the noise power spectrum up to Nyquist, and the noise's variance."""

    frequency_per_mm: Array
    power_hu2_mm2: Array
    variance_hu2: Array

    @property
    def level_hu(self) -> Array:
        """The noise's standard deviation."""
        return np.sqrt(self.variance_hu2)

    @property
    def mean_frequency_per_mm(self) -> Array:
        """Lower means blotchier. NaN where there is no noise."""
        area = np.trapezoid(self.power_hu2_mm2)
        return np.trapezoid(self.frequency_per_mm * self.power_hu2_mm2) / np.where(area > 0, area, np.nan)

    def mean(self, weights: Array | None = None) -> Self:
        """The mean over the first axis; with (draw, region) `weights`, one mean for each draw."""
        weights = np.ones(len(self.variance_hu2)) if weights is None else weights
        shares = weights / weights.sum(axis=-1, keepdims=True)
        return type(self)(self.frequency_per_mm, shares @ self.power_hu2_mm2, shares @ self.variance_hu2)


@dataclass(frozen=True)
class Transfer:
    """A task transfer function, 1 at zero frequency."""

    frequency_per_mm: Array
    value: Array

    @property
    def f50_per_mm(self) -> Array:
        """The frequency at which it first falls to a half, or NaN. Lower means blurrier."""
        below = self.value <= 0.5
        first = below.argmax(axis=-1)
        last_above, first_below = (
            np.take_along_axis(self.value, np.expand_dims(at, -1), -1)[..., 0] for at in (first - 1, first)
        )
        fall = np.where(below.any(axis=-1), last_above - first_below, np.nan)
        return self.frequency_per_mm[first] - (0.5 - first_below) / fall * _TRANSFER_STEP_PER_MM


def noise_spectrum(images: Array, pixel_mm: float) -> NoiseSpectrum:
    """From (repeat, ..., side, side) regions in HU: two or more scans of an object that stays the same."""
    repeats, side = len(images), images.shape[-1]
    # Taking out the mean of the repeats takes 1 / repeats of the noise's power with it.
    noise = (images - images.mean(axis=0)) * (repeats / (repeats - 1)) ** 0.5
    return _spectra(noise.reshape(-1, side, side), pixel_mm).mean()


def region_spectra(regions: Array, pixel_mm: float) -> NoiseSpectrum:
    """One spectrum for each of (region, side, side) uniform regions in HU, less its quadratic trend."""
    values = regions.reshape(len(regions), -1).astype(np.float64)
    side = regions.shape[-1]
    trends = _quadratics(side)
    noise = (values - values @ trends @ trends.T).reshape(regions.shape)
    # Without a taper, a blotchy image's power leaks out of the low frequencies, which flatters its d'.
    taper = np.outer(*[np.hanning(side + 2)[1:-1]] * 2)
    spectra = _spectra(noise * (taper / np.sqrt(np.mean(taper**2))), pixel_mm)
    return replace(spectra, variance_hu2=np.mean(noise**2, axis=(1, 2)))


def edge_rings(edge_distance_mm: Array) -> tuple[Array, Array]:
    """Sort pixels into thin rings by distance from an edge. Gives their rings, and the rings' distances."""
    _, ring = np.unique(np.round(edge_distance_mm / _EDGE_BIN_MM), return_inverse=True)
    return ring, np.bincount(ring, edge_distance_mm) / np.bincount(ring)


def edge_transfer(
    ring_mm: Array, edge_hu: Array, reach_mm: float, highest_per_mm: float = _USUAL_HIGHEST_PER_MM
) -> Transfer:
    """From (..., ring) mean values across an edge. The outer half of `reach_mm` is tapered against noise."""
    frequency_per_mm = np.arange(round(highest_per_mm / _TRANSFER_STEP_PER_MM) + 1) * _TRANSFER_STEP_PER_MM
    between_mm = (ring_mm[1:] + ring_mm[:-1]) / 2
    taper = np.sin(np.pi * np.minimum(1 - np.abs(between_mm) / reach_mm, 0.5)) ** 2
    waves = np.exp(-2j * np.pi * np.outer(between_mm, frequency_per_mm))
    amplitude = np.abs((np.diff(edge_hu) * taper) @ waves)
    # An insert that is gone has no edge, and so no transfer function.
    step_hu = np.where(amplitude[..., :1] > _VISIBLE_EDGE_HU, amplitude[..., :1], np.nan)
    return Transfer(frequency_per_mm, amplitude / step_hu)


def task_transfer(hu: Array, edge_distance_mm: Array, reach_mm: float) -> Transfer:
    """From the edge of a round insert (Richard et al., Med Phys 39:4115, 2012).

    Args:
        hu: A (row, column) image of the insert, best the mean of many.
        edge_distance_mm: Each pixel's distance outside the true edge; negative within.
        reach_mm: How far to follow the edge on either side.
    """
    near = np.abs(edge_distance_mm) <= reach_mm
    ring, ring_mm = edge_rings(edge_distance_mm[near])
    return edge_transfer(ring_mm, np.bincount(ring, hu[near]) / np.bincount(ring), reach_mm)


def _spectra(noise: Array, pixel_mm: float) -> NoiseSpectrum:
    side = noise.shape[-1]
    power = np.abs(fft.fft2(noise)).reshape(len(noise), -1) ** 2 * (pixel_mm / side) ** 2
    cycles = fft.fftfreq(side, 1 / side)
    ring = np.round(np.hypot(cycles[:, None], cycles)).astype(int).ravel()
    radial = np.array([np.bincount(ring, one) for one in power]) / np.bincount(ring)
    up_to_nyquist = np.arange(side // 2 + 1)
    step_per_mm = 1 / (side * pixel_mm)
    variance_hu2 = power.sum(axis=1, dtype=np.float64) * step_per_mm**2
    return NoiseSpectrum(up_to_nyquist * step_per_mm, radial[:, up_to_nyquist], variance_hu2)


@lru_cache(maxsize=4)
def _quadratics(side: int) -> Array:
    """(pixel, 6), an orthonormal basis of the quadratic surfaces over a square."""
    y, x = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, side)] * 2))
    return np.linalg.qr(np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y]))[0]
