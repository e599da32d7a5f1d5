"""Noise texture and resolution, as in AAPM Task Group 233 (Samei et al., Med Phys 46:e735, 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from tomolens.core.arrays import Array
from tomolens.metrics.profiles import half_crossing

_TRANSFER_FREQUENCIES_PER_MM = np.linspace(0, 1.2, 121)
_EDGE_BIN_MM = 0.08


@dataclass(frozen=True)
class NoiseSpectrum:
    """The radial mean of the noise power spectrum up to Nyquist, and the noise's standard deviation."""

    frequency_per_mm: Array
    power_hu2_mm2: Array
    level_hu: float

    @property
    def mean_frequency_per_mm(self) -> float:
        """Lower means blotchier. NaN where there is no noise."""
        area = np.trapezoid(self.power_hu2_mm2)
        return float(np.trapezoid(self.frequency_per_mm * self.power_hu2_mm2) / area) if area else np.nan


@dataclass(frozen=True)
class Transfer:
    """A task transfer function, 1 at zero frequency."""

    frequency_per_mm: Array
    value: Array

    @property
    def f50_per_mm(self) -> float:
        """The frequency at which it first falls to a half. Lower means blurrier."""
        return half_crossing(self.frequency_per_mm, self.value)


def noise_spectrum(images: Array, pixel_mm: float) -> NoiseSpectrum:
    """From (repeat, ..., side, side) regions in HU: two or more scans of an object that stays the same."""
    repeats, side = len(images), images.shape[-1]
    noise = (images - images.mean(axis=0)).reshape(-1, side, side)
    # Taking out the mean of the repeats takes 1 / repeats of the noise's power with it.
    power = np.mean(np.abs(fft.fft2(noise)) ** 2, axis=0) * (pixel_mm / side) ** 2 * repeats / (repeats - 1)
    cycles = fft.fftfreq(side, 1 / side)
    ring = np.round(np.hypot(cycles[:, None], cycles)).astype(int).ravel()
    radial = (np.bincount(ring, power.ravel()) / np.bincount(ring))[: side // 2 + 1]
    step_per_mm = 1 / (side * pixel_mm)
    return NoiseSpectrum(
        np.arange(len(radial)) * step_per_mm, radial, float(power.sum() ** 0.5 * step_per_mm)
    )


def task_transfer(hu: Array, edge_distance_mm: Array, reach_mm: float) -> Transfer:
    """From the edge of a round insert (Richard et al., Med Phys 39:4115, 2012).

    Args:
        hu: A (row, column) image of the insert, best the mean of many.
        edge_distance_mm: Each pixel's distance outside the true edge; negative within.
        reach_mm: How far to follow the edge on either side. The outer half is tapered, to lessen noise.
    """
    near = np.abs(edge_distance_mm) <= reach_mm
    distance_mm = edge_distance_mm[near]
    _, ring = np.unique(np.round(distance_mm / _EDGE_BIN_MM), return_inverse=True)
    ring_mm, edge = (np.bincount(ring, values) / np.bincount(ring) for values in (distance_mm, hu[near]))
    between_mm = (ring_mm[1:] + ring_mm[:-1]) / 2
    taper = np.sin(np.pi * np.minimum(1 - np.abs(between_mm) / reach_mm, 0.5)) ** 2
    waves = np.exp(-2j * np.pi * np.outer(_TRANSFER_FREQUENCIES_PER_MM, between_mm))
    amplitude = np.abs(waves @ (np.diff(edge) * taper))
    # An insert that is gone has no edge, and so no transfer function.
    return Transfer(
        _TRANSFER_FREQUENCIES_PER_MM, amplitude / (amplitude[0] if amplitude[0] > 1e-3 else np.nan)
    )
