"""The detectability index d' from a noise spectrum and a transfer function, and the dose that it implies.

The method is that of AAPM Task Group 233 (Samei et al., Med Phys 46:e735, 2019), for one slice, with
both curves taken to be the same in every direction.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import j0, j1

from tomolens.core.arrays import Array
from tomolens.metrics.observer import CHANNEL_WIDTH_MM, laguerre_gauss
from tomolens.metrics.spectra import NoiseSpectrum, Transfer

HOTELLING, NPW, NPW_EYE = "Hotelling", "Non-prewhitening", "Non-prewhitening with eye filter"
VIEWING_DISTANCE_MM = 500.0
EYE_FILTER = (
    "f^1.5 exp(-0.98 f^0.68), with f in cycles a degree, for an image seen at life size from "
    f"{VIEWING_DISTANCE_MM:g} mm"
)
# The channels' width suits a lesion of this size, and is scaled for others.
_CHANNELS_SUIT_MM = 5.0
_FREQUENCY_STEPS = 150
# Where noise is all quantum noise, d' goes as this power of the dose.
_QUANTUM_EXPONENT = 0.5


@dataclass(frozen=True)
class DiscTask:
    """Telling whether a sharp disc is present, at a known site."""

    diameter_mm: float = 5.0
    contrast_hu: float = 10.0

    @property
    def channel_width_mm(self) -> float:
        return CHANNEL_WIDTH_MM * self.diameter_mm / _CHANNELS_SUIT_MM


def eye_filter(frequency_per_mm: Array) -> Array:
    """The gain of `EYE_FILTER`."""
    per_degree = frequency_per_mm * VIEWING_DISTANCE_MM * np.pi / 180
    return per_degree**1.5 * np.exp(-0.98 * per_degree**0.68)


def detectability(task: DiscTask, spectrum: NoiseSpectrum, transfer: Transfer) -> dict[str, Array]:
    """d' by observer, for each draw of the (draw, frequency) curves. NaN where there is no noise."""
    step_per_mm = spectrum.frequency_per_mm[-1] / _FREQUENCY_STEPS
    frequency = (np.arange(_FREQUENCY_STEPS) + 0.5) * step_per_mm
    ring_area = 2 * np.pi * frequency * step_per_mm
    radius_mm = task.diameter_mm / 2
    disc = abs(task.contrast_hu) * radius_mm * j1(2 * np.pi * radius_mm * frequency) / frequency
    signal = disc * _interpolated(transfer.frequency_per_mm, transfer.value, frequency)
    noise = _interpolated(spectrum.frequency_per_mm, spectrum.power_hu2_mm2, frequency)

    def matched(gain: Array | float) -> Array:
        variance = (signal * gain**2) ** 2 * noise @ ring_area
        return (signal * gain) ** 2 @ ring_area / np.sqrt(np.where(variance > 0, variance, np.nan))

    channels = _channel_spectra(frequency, task.channel_width_mm)
    response = (signal * ring_area) @ channels
    scatter = np.tensordot(np.nan_to_num(noise) * ring_area, channels[:, :, None] * channels[:, None], 1)
    squared = np.einsum("di,dij,dj->d", response, np.linalg.pinv(scatter, hermitian=True), response)
    return {
        HOTELLING: np.sqrt(np.where(squared > 0, squared, np.nan)),
        NPW: matched(1.0),
        NPW_EYE: matched(eye_filter(frequency)),
    }


def equal_dose(doses: Array, d_prime: Array, wanted: Array) -> Array:
    """For each draw, the lowest dose from which on d' is at least `wanted`. NaN where d' is not positive.

    Between the doses, d' is interpolated on logarithmic axes. Beyond them it is taken to go as the square
    root of the dose, so a result out there is an estimate.

    Args:
        doses: (dose,), rising.
        d_prime: (dose, draw).
        wanted: (draw,).
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        excess = np.log(np.where(d_prime > 0, d_prime, np.nan) / wanted)
        logs = np.log(doses)
        found = logs[0] - excess[0] / _QUANTUM_EXPONENT
        for lower in range(len(doses) - 1):
            share = excess[lower] / (excess[lower] - excess[lower + 1])
            found = np.where(excess[lower] < 0, logs[lower] + share * (logs[lower + 1] - logs[lower]), found)
        found = np.where(excess[-1] < 0, logs[-1] - excess[-1] / _QUANTUM_EXPONENT, found)
    return np.exp(np.where(np.isfinite(excess).all(axis=0), found, np.nan))


def _interpolated(known: Array, values: Array, wanted: Array) -> Array:
    """Linearly, along the last axis."""
    return values @ np.array([np.interp(wanted, known, one) for one in np.eye(len(known))])


def _channel_spectra(frequency_per_mm: Array, width_mm: float) -> Array:
    """(frequency, channel): the Hankel transforms of the observer's channels."""
    radius_mm = np.linspace(0, 4 * width_mm, 400)
    waves = j0(2 * np.pi * np.outer(frequency_per_mm, radius_mm)) * radius_mm
    return waves @ laguerre_gauss(radius_mm, width_mm)
