"""CT noise of a given level and texture."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from tomolens.core.arrays import Array, Hu
from tomolens.simulate.projection import ramp_noise

# Electronic noise as a share of quantum noise at full dose, fitted to the Mayo training pairs.
ELECTRONIC_SHARE = 0.1
_BODY_ABOVE_HU = -300.0
_FLOOR_HU = -1024.0

# Cycles a pixel at which a kernel is tabulated, out to the spectrum's corner.
KERNEL_FREQUENCIES = np.arange(23) / 32


def gaussian_kernel(sigma_pixels: float) -> tuple[float, ...]:
    """A kernel for `NoiseModel`: 0 is as sharp as Siemens D45, and 0.7 about as soft as B30."""
    return tuple(np.exp(-2 * (np.pi * sigma_pixels * KERNEL_FREQUENCIES) ** 2))


@dataclass(frozen=True)
class NoiseModel:
    """How noisy a scan is.

    Attributes:
        level_hu: The standard deviation over the body.
        kernel: The reconstruction kernel's gain over a plain ramp, at `KERNEL_FREQUENCIES`.
    """

    level_hu: float
    kernel: tuple[float, ...] = gaussian_kernel(0.7)


def projection_noise(hu: Hu, pixel_mm: float, model: NoiseModel, rng: np.random.Generator) -> Hu:
    """Noise for a (row, column) slice: streaked, and strongest where the body attenuates most."""
    return shape_noise(ramp_noise(hu, pixel_mm, rng), hu, model)


def shape_noise(ramp: Hu, hu: Hu, model: NoiseModel) -> Hu:
    """Give `ramp_noise` the texture and level of `model`."""
    noise = apply_kernel(ramp, model.kernel)
    return noise * np.float32(model.level_hu / level_in_body(noise, hu))


def apply_kernel(image: Hu, kernel: tuple[float, ...]) -> Hu:
    """A (row, column) image with its spectrum multiplied by a radial `kernel`."""
    frequencies = _frequency_steps(image.shape)
    fine = np.interp(np.arange(frequencies.max() + 1) / 1024, KERNEL_FREQUENCIES, kernel).astype(np.float32)
    return fft.irfft2(fft.rfft2(image) * fine[frequencies], image.shape)


def level_in_body(noise: Hu, hu: Hu) -> float:
    """The root mean square of `noise` over the body, or over the slice if it shows none."""
    body = hu > _BODY_ABOVE_HU
    return float(np.sqrt(np.mean(np.square(noise[body] if body.sum() > 100 else noise))))


def with_noise(hu: Hu, noise: Hu) -> Hu:
    """Their sum, cut off where scanners cut theirs. Lower values would be taken for padding."""
    return np.maximum(hu + noise, np.minimum(hu, _FLOOR_HU))


def added_variance(dose: float) -> float:
    """The variance that lowering the dose to this fraction adds, in units of the variance at full dose."""
    return (1 / dose + ELECTRONIC_SHARE / dose**2) / (1 + ELECTRONIC_SHARE) - 1


@lru_cache(maxsize=4)
def _frequency_steps(shape: tuple[int, int]) -> Array:
    """Radial frequency of each `rfft2` cell, in 1/1024 cycle a pixel."""
    return np.rint(1024 * np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))).astype(np.intp)
