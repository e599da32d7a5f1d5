"""Measuring a scan's own noise, so that simulated noise can match its scanner, kernel and dose.

The flattest patches of soft tissue are compared, frequency by frequency, with the same patches of
simulated noise. That cancels the way in which noise varies across the body.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from tomolens.core.arrays import Array, Hu, block_means
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.simulate.noise import KERNEL_FREQUENCIES, NoiseModel, apply_kernel, level_in_body
from tomolens.simulate.projection import ramp_noise

# Stands in where there is no noise to measure: a soft kernel at a routine dose.
TYPICAL_NOISE = NoiseModel(level_hu=12.0)
_MEASURABLE_HU = 1.0
_SOFT_TISSUE_HU = (-200, 300)
PATCH, _BLOCK = 32, 8
_FEWEST_PATCHES, _MOST_PATCHES = 6, 48
_SAMPLED_SLICES = 7
# With larger pixels no patch is free of anatomy, which would be taken for noise.
_COARSEST_MM = 2.0

_TAPER = np.outer(*[np.hanning(PATCH + 2)[1:-1]] * 2).astype(np.float32)
_RING = np.rint(PATCH * np.hypot(fft.fftfreq(PATCH)[:, None], fft.rfftfreq(PATCH))).ravel()
_RINGS = (np.minimum(_RING, 22)[:, None] == np.arange(len(KERNEL_FREQUENCIES))).astype(np.float32)


def estimate_noise(scan: Scan) -> NoiseModel:
    """The median noise of a few slices, or `TYPICAL_NOISE` itself if none can be measured."""
    rng, pixel_mm = np.random.default_rng(0), float(np.mean(scan.geometry.pixel_mm))
    found = []
    for index in np.unique(np.linspace(0, len(scan) - 1, _SAMPLED_SLICES).round().astype(int)):
        hu, _ = without_padding(scan.slice(int(index)))
        if model := slice_noise(hu, pixel_mm, ramp_noise(hu, pixel_mm, rng)):
            found.append(model)
    if not found:
        return TYPICAL_NOISE
    kernel = np.median([model.kernel for model in found], axis=0)
    return NoiseModel(float(np.median([model.level_hu for model in found])), tuple(kernel))


def slice_noise(hu: Hu, pixel_mm: float, ramp: Hu) -> NoiseModel | None:
    """The noise of a (row, column) slice, given `ramp_noise` for it. None if it cannot be measured."""
    rows, columns = flat_patches(hu)
    if len(rows) < _FEWEST_PATCHES or pixel_mm > _COARSEST_MM:
        return None
    log_gain = np.log(_ring_power(hu, rows, columns) / _ring_power(ramp, rows, columns)).mean(axis=0) / 2
    # Anatomy swamps the lowest frequencies. There a kernel is close to a Gaussian, so it is extrapolated.
    first = int(np.clip(round(0.27 * pixel_mm * PATCH), 3, 8))
    trusted, squared = slice(first, first + 5), KERNEL_FREQUENCIES**2
    slope = np.polyfit(squared[trusted], log_gain[trusted], 1)[0]
    fall = np.clip(-slope * squared[first], -0.5, 1.0)
    log_gain[:first] = log_gain[first] + fall * (1 - squared[:first] / squared[first])
    gain = np.exp(log_gain)
    level_hu = level_in_body(apply_kernel(ramp, tuple(gain)), hu)
    return NoiseModel(level_hu, tuple(gain / gain[0])) if level_hu > _MEASURABLE_HU else None


def flat_patches(hu: Hu) -> tuple[Array, Array]:
    """First rows and columns of the flattest patches that are soft tissue throughout."""
    rows, columns = (size // _BLOCK for size in hu.shape)
    span = PATCH // _BLOCK
    if min(rows, columns) < span:
        return np.empty(0, int), np.empty(0, int)
    blocks = block_means(hu[: rows * _BLOCK, : columns * _BLOCK], _BLOCK)
    windows = sliding_window_view(blocks, (span, span))
    windows = windows.reshape(*windows.shape[:2], -1)
    soft = (windows.min(-1) > _SOFT_TISSUE_HU[0]) & (windows.max(-1) < _SOFT_TISSUE_HU[1])
    count = int(np.clip(soft.sum() // 8, _FEWEST_PATCHES, _MOST_PATCHES))
    flattest = np.argwhere(soft)[np.argsort(windows[soft].std(-1))[:count]]
    return flattest[:, 0] * _BLOCK, flattest[:, 1] * _BLOCK


def _ring_power(image: Hu, rows: Array, columns: Array) -> Array:
    """(patch, ring) spectral power."""
    patches = sliding_window_view(image, (PATCH, PATCH))[rows, columns]
    spectra = fft.rfft2((patches - patches.mean((1, 2), keepdims=True)) * _TAPER)
    return np.abs(spectra.reshape(len(rows), -1)) ** 2 @ _RINGS + 1e-12
