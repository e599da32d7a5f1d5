"""Feature similarity (Zhang et al., IEEE TIP 20:2378, 2011), with the paper's constants."""

from functools import lru_cache

import numpy as np
from scipy import fft

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.metrics.conventions import RED_CNN, Convention, clipped_pair

_WAVELENGTHS = (6, 12, 24, 48)
_ORIENTATIONS = 4
_TINY = np.finfo(np.float32).eps
# Kovesi's noise threshold, in Rayleigh scales: the mean plus two deviations, with his factor of 1.7.
_THRESHOLD = (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)) / 1.7


def fsim(reference: Hu, other: Hu, convention: Convention = RED_CNN) -> float:
    """FSIM of two (row, column) slices, 0 to 1, with the convention's window mapped to 0..255."""
    pair = clipped_pair(reference, other, convention.window_hu)
    if min(pair[0].shape) < 2:
        raise TomolensError("FSIM needs slices of at least 2x2 pixels.")
    x, y = (_pooled(image - convention.window_hu[0]) * (255 / convention.range_hu) for image in pair)
    phase_x, phase_y = _phase_congruency(x), _phase_congruency(y)
    likeness = _likeness(phase_x, phase_y, 0.85) * _likeness(_gradient(x), _gradient(y), 160)
    return float(np.average(likeness, weights=np.maximum(phase_x, phase_y)))


def _likeness(a: Array, b: Array, constant: float) -> Array:
    return 1 - (a - b) ** 2 / (a * a + b * b + constant)


def _pooled(image: Array) -> Array:
    """Block means that bring the shorter side to about 256 pixels."""
    step = max(1, round(min(image.shape) / 256))
    rows, columns = (size // step * step for size in image.shape)
    return np.mean([image[r:rows:step, c:columns:step] for r, c in np.ndindex(step, step)], axis=0)


def _gradient(image: Array) -> Array:
    """Scharr's gradient magnitude, with zeros beyond the border."""
    padded = np.pad(image, 1)
    down, across = padded[2:] - padded[:-2], (padded[:, 2:] - padded[:, :-2]).T
    down, across = (3 * (d[:, 2:] + d[:, :-2]) + 10 * d[:, 1:-1] for d in (down, across))
    return np.sqrt(down**2 + across.T**2) / 16


def _phase_congruency(image: Array) -> Array:
    spectrum = fft.fft2(image)
    energy, amplitude = np.zeros_like(image), np.zeros_like(image)
    for filters, noise_gain in _filter_bank(image.shape):
        responses = fft.ifft2(spectrum * filters, overwrite_x=True)
        magnitudes = np.abs(responses)
        amplitude += magnitudes.sum(axis=0)
        total = responses.sum(axis=0)
        length = np.abs(total)
        # Turned to the mean phase, the real parts sum to `length` and the imaginary ones disagree.
        responses *= total.conj() * (1 / (length + _TINY))
        agreement = length - np.abs(responses.imag).sum(axis=0)
        middle = (image.size - 1) // 2
        noise = np.partition(magnitudes[0], middle, axis=None)[middle] * noise_gain
        energy += np.maximum(agreement - noise, 0)
    return (energy + _TINY) / (amplitude + _TINY)


@lru_cache(maxsize=2)
def _filter_bank(shape: tuple[int, int]) -> list[tuple[Array, float]]:
    """For each orientation: log-Gabor filters by scale, and the threshold per median finest response."""
    # The authors' frequencies reach +-0.5 exactly on an axis of odd length.
    down, across = (fft.fftfreq(size) * size / (size - size % 2) for size in shape)
    radius = np.hypot(down[:, None], across)
    angle = np.arctan2(-across, down[:, None])
    radius[0, 0] = 1
    octaves = np.log(np.multiply.outer(_WAVELENGTHS, radius))
    radial = np.exp(-0.5 * (octaves / np.log(0.55)) ** 2) / (1 + (radius / 0.45) ** 30)
    radial[:, 0, 0] = 0
    bank = []
    for direction in np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS:
        turn = (angle - direction + np.pi) % (2 * np.pi) - np.pi
        filters = radial * np.exp(-0.5 * (turn * _ORIENTATIONS * 1.2 / np.pi) ** 2)
        even_power = np.sum(fft.ifft2(filters.sum(axis=0), norm="ortho").real ** 2)
        gain = _THRESHOLD * np.sqrt(even_power / np.sum(filters[0] ** 2) / np.log(2))
        # Without the far tails no product is a denormal number, which would be very slow.
        bank.append((np.where(filters < 1e-12, 0, filters).astype(np.float32), float(gain)))
    return bank
