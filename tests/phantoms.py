"""Scans of cylindrical phantoms whose blur, noise and inserts are known."""

import math

import numpy as np
from scipy import fft
from scipy.special import ndtr

from tomolens.core.scan import Scan

PIXEL_MM, SLICE_MM = 0.8, 2.5
_CYCLES = np.hypot(np.fft.fftfreq(256)[:, None], np.fft.fftfreq(256))
_RAMP = np.sqrt(_CYCLES) * np.exp(-2 * (np.pi * 0.6 * _CYCLES) ** 2)
# Turns white noise into that of filtered back-projection, with the same deviation.
NOISE_GAIN = _RAMP / np.sqrt(np.mean(_RAMP**2))


def f50_per_mm(*sigmas_mm):
    """Of Gaussian blurs, one after another."""
    return math.sqrt(math.log(2) / 2) / math.pi / math.hypot(*sigmas_mm)


def phantom_scan(
    sections=((8, 80, ()), (8, 80, (-1000, -120, 150, 900))),
    *,
    noise_hu=8.0,
    blur_mm=0.6,
    insert_mm=24.0,
    background_hu=0.0,
    centre_mm=(0.0, 0.0),
    tilt_deg=0.0,
    seed=0,
):
    """A phantom on a table. Each section is its slices, its radius in mm and its inserts' contrasts in HU."""
    along_mm = (np.arange(256, dtype=np.float32) - 127.5) * PIXEL_MM
    slices = [(radius, contrasts) for count, radius, contrasts in sections for _ in range(count)]

    def disc(down_mm, across_mm, radius_mm):
        return ndtr((radius_mm - np.hypot(along_mm[:, None] - down_mm, along_mm - across_mm)) / blur_mm)

    hu = np.full((len(slices), 256, 256), -1000, np.float32)
    for image, (radius_mm, contrasts_hu), index in zip(hu, slices, range(len(hu)), strict=True):
        drift_mm = (index - len(hu) / 2) * SLICE_MM * math.tan(math.radians(tilt_deg))
        down_mm, across_mm = centre_mm[0] + 0.8 * drift_mm, centre_mm[1] + 0.6 * drift_mm
        image += (background_hu + 1000) * disc(down_mm, across_mm, radius_mm)
        image[np.abs(along_mm - down_mm - radius_mm - 3) < 3] = 200
        for at, contrast_hu in enumerate(contrasts_hu):
            angle, ring_mm = 2 * math.pi * at / len(contrasts_hu) + 0.3, 0.55 * radius_mm
            place_mm = down_mm + ring_mm * math.sin(angle), across_mm + ring_mm * math.cos(angle)
            image += contrast_hu * disc(*place_mm, insert_mm / 2)
    white = np.random.default_rng(seed).standard_normal(hu.shape, np.float32)
    noise = fft.ifft2(fft.fft2(white) * NOISE_GAIN.astype(np.float32)).real
    return Scan.from_array(hu + noise_hu * noise, (SLICE_MM, PIXEL_MM, PIXEL_MM))
