"""PSNR, SSIM and RMSE of one (row, column) slice of HU against its reference."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.metrics.conventions import RED_CNN, Convention, clipped_pair

_BELL = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
_GAUSSIAN = (_BELL / _BELL.sum()).astype(np.float32)
_BOX = np.full(7, 1 / 7, np.float32)
# A band's intermediate images stay in the processor's cache.
_BAND_ROWS = 96


def psnr(reference: Hu, other: Hu, convention: Convention = RED_CNN) -> float:
    """Peak signal-to-noise ratio in dB. Infinite if the slices are equal within the window."""
    x, y = clipped_pair(reference, other, convention.window_hu)
    peak = convention.range_hu
    if convention.peak_from_output:
        # At least 1 HU, so that a blank output gets a very low score and not an undefined one.
        peak = max(float(y.max()) - convention.window_hu[0], 1.0)
    error = _root_mean_square(x - y)
    return math.inf if error == 0 else 20 * math.log10(peak / error)


def rmse_hu(reference: Hu, other: Hu, convention: Convention = RED_CNN) -> float:
    """Root-mean-square error after clipping."""
    x, y = clipped_pair(reference, other, convention.rmse_window_hu or convention.window_hu)
    return _root_mean_square(x - y)


def ssim(reference: Hu, other: Hu, convention: Convention = RED_CNN) -> float:
    """Mean structural similarity (Wang et al., IEEE TIP 13:600, 2004), in the convention's variant."""
    x, y = clipped_pair(reference, other, convention.window_hu)
    taps, unbias = (_BOX, 49 / 48) if convention.ssim_form == "scikit-image" else (_GAUSSIAN, 1.0)
    if convention.ssim_form == "red-cnn":
        x, y = np.pad(x, len(taps) // 2), np.pad(y, len(taps) // 2)
    else:
        x, y = x - np.float32(convention.window_hu[0]), y - np.float32(convention.window_hu[0])
    if min(x.shape) < len(taps):
        raise TomolensError(f"SSIM needs slices of at least {len(taps)}x{len(taps)} pixels.")
    c1, c2 = (0.01 * convention.range_hu) ** 2, (0.03 * convention.range_hu) ** 2 / unbias
    rows, columns = (size - len(taps) + 1 for size in x.shape)
    bands = (slice(top, top + _BAND_ROWS + len(taps) - 1) for top in range(0, rows, _BAND_ROWS))
    return sum(_ssim_sum(x[band], y[band], taps, c1, c2) for band in bands) / (rows * columns)


def _ssim_sum(x: Array, y: Array, taps: Array, c1: float, c2: float) -> float:
    # In terms of the sum and the difference, four filtered images do the work of the usual five, and
    # equal slices score exactly 1 in spite of float32.
    total, gap = x + y, x - y
    total_mean2, gap_mean2 = _filtered(total, taps) ** 2, _filtered(gap, taps) ** 2
    total_variance = _filtered(total * total, taps) - total_mean2
    gap_variance = _filtered(gap * gap, taps) - gap_mean2
    luminance = 1 - 2 * gap_mean2 / (total_mean2 + gap_mean2 + 2 * c1)
    structure = 1 - 2 * gap_variance / (total_variance + gap_variance + 2 * c2)
    return float(np.sum(luminance * structure))


def _root_mean_square(values: Array) -> float:
    return math.sqrt(np.mean(values * values))


def _filtered(image: Array, taps: Array) -> Array:
    """The separable filter's result where it fits, transposed. As matrix products it runs in BLAS."""
    down = sliding_window_view(image, len(taps), axis=0) @ taps
    return sliding_window_view(np.ascontiguousarray(down.T), len(taps), axis=0) @ taps
