"""The look of a higher dose: how much of a denoiser's change to make, and where to hold back.

A denoiser at full strength leaves less noise than any real scan has, and coarser, so tissue looks waxy.
Making only part of its change leaves noise of the scanner's own texture. It also takes contrast from faint
lesions along with the noise, so that is given back wherever the denoised image shows a structure.

There is no SciPy here, since importing it takes longer than denoising several slices.
"""

from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np

from tomolens.core.arrays import Array, Hu, block_means
from tomolens.models.runtime import Model

# Widths of box filters, in pixels of half the resolution. Chosen with the threshold on Mayo training pairs.
_SURROUND_WIDTH = 9
_NOISE_WIDTH = 13
# A structure gets half of its contrast back where it stands out by this share of the noise removed.
_STRUCTURE_THRESHOLD = 0.7

_PROBE_PIXELS = 192
_PROBE_MARGIN = 16
_PROBE_TISSUE_HU, _PROBE_NOISE_HU = 50.0, 25.0
_PROBE_KERNEL_PIXELS = 0.7
_SHARES = np.linspace(0, 1, 201)
_measured: WeakKeyDictionary[object, Array] = WeakKeyDictionary()


def gentle_change(hu: Hu, denoised: Hu) -> Hu:
    """`denoised - hu` for a (row, column) slice, less the part of it that dims visible structures."""
    change = denoised - hu
    rows, columns = hu.shape
    even = ((0, rows % 2), (0, columns % 2))
    padded = np.pad(change, even, mode="edge")
    coarse = block_means(np.pad(denoised, even, mode="edge"), 2)
    detail_power = _blurred(np.square(coarse - _box_mean(coarse, _SURROUND_WIDTH)))
    noise_power = _box_mean(block_means(np.square(padded), 2), _NOISE_WIDTH)
    salience = np.square(detail_power / (_STRUCTURE_THRESHOLD**2 * noise_power + np.float32(1e-3)))
    # Only the change's coarse part is taken back, so that edges get no fringe of fine noise.
    spared = block_means(padded, 2) * (salience / (1 + salience))
    return change - _doubled(spared)[:rows, :columns]


def share_for_dose(model: Model, like_dose: float) -> tuple[float, float]:
    """The share of `gentle_change` that leaves 1 / sqrt(like_dose) of the noise.

    It is measured once for each denoiser, on generated noise in uniform tissue.

    Returns:
        The share, and the multiple of the dose that it reaches, which is lower if the denoiser is too weak.
    """
    if model.function not in _measured:
        probe = _probe()
        change = gentle_change(probe, model.run(probe[None])[0])
        inner = np.s_[_PROBE_MARGIN:-_PROBE_MARGIN, _PROBE_MARGIN:-_PROBE_MARGIN]
        (before, mixed), (_, changed) = np.cov(probe[inner].ravel(), change[inner].ravel())
        after = before + 2 * _SHARES * mixed + _SHARES**2 * changed
        _measured[model.function] = before / np.maximum(after, 1e-9)
    doses = _measured[model.function]
    best = np.argmax(doses >= min(like_dose, doses.max()))
    return float(_SHARES[best]), float(doses[best])


def _probe() -> Hu:
    """Uniform tissue with the noise of filtered back-projection and a soft kernel."""
    white = np.random.default_rng(0).standard_normal((_PROBE_PIXELS, _PROBE_PIXELS))
    cycles = np.hypot(np.fft.fftfreq(_PROBE_PIXELS)[:, None], np.fft.rfftfreq(_PROBE_PIXELS))
    gain = np.sqrt(cycles) * np.exp(-2 * (np.pi * _PROBE_KERNEL_PIXELS * cycles) ** 2)
    noise = np.fft.irfft2(np.fft.rfft2(white) * gain)
    return (_PROBE_TISSUE_HU + _PROBE_NOISE_HU * noise / noise.std()).astype(np.float32)


def _box_mean(image: Hu, width: int) -> Hu:
    rows, columns = image.shape
    padded = np.pad(image, width // 2, mode="edge")
    down = reduce(np.add, (padded[start : start + rows] for start in range(width)))
    across = reduce(np.add, (down[:, start : start + columns] for start in range(width)))
    return np.divide(across, width**2)


def _blurred(image: Hu) -> Hu:
    padded = np.pad(image, 1, mode="edge")
    down = padded[:-2] + 6 * padded[1:-1] + padded[2:]
    return np.divide(down[:, :-2] + 6 * down[:, 1:-1] + down[:, 2:], 64)


def _doubled(image: Hu) -> Hu:
    """Bilinear interpolation to twice the resolution, over the same extent."""
    for _ in range(2):
        padded = np.pad(image.T, ((1, 1), (0, 0)), mode="edge")
        image = np.empty((2 * len(padded) - 4, padded.shape[1]), np.float32)
        image[0::2] = 0.75 * padded[1:-1] + 0.25 * padded[:-2]
        image[1::2] = 0.75 * padded[1:-1] + 0.25 * padded[2:]
    return image
