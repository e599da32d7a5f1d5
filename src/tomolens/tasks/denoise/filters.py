"""Library denoisers, set from each slice's measured noise.

The factors on the noise level were chosen for PSNR on Mayo training pairs.
"""

from threading import Lock

import numpy as np
from skimage.restoration import denoise_nl_means, denoise_tv_chambolle

from tomolens.core.arrays import Hu
from tomolens.core.errors import require_extra
from tomolens.simulate.estimate import TYPICAL_NOISE, slice_noise
from tomolens.simulate.projection import ramp_noise

_USUAL_PIXEL_MM = 0.7
_bm3d_lock = Lock()


def noise_level_hu(hu: Hu) -> float:
    ramp = ramp_noise(hu, _USUAL_PIXEL_MM, np.random.default_rng(0))
    return (slice_noise(hu, _USUAL_PIXEL_MM, ramp) or TYPICAL_NOISE).level_hu


def non_local_means(planes: Hu, factor: float = 1.0) -> Hu:
    (hu,) = planes
    return denoise_nl_means(hu, 5, 6, h=factor * noise_level_hu(hu), preserve_range=True).astype(np.float32)[
        None
    ]


def total_variation(planes: Hu, factor: float = 0.9) -> Hu:
    (hu,) = planes
    return denoise_tv_chambolle(hu, weight=factor * noise_level_hu(hu)).astype(np.float32)[None]


def bm3d(planes: Hu, factor: float = 1.7) -> Hu:
    require_extra("bm3d", "bm3d")
    import bm3d as library

    (hu,) = planes
    sigma = factor * noise_level_hu(hu)
    # The library uses every core itself, and its thresholds assume values of about 0..1.
    with _bm3d_lock:
        return (library.bm3d(hu / 400, sigma / 400) * 400).astype(np.float32)[None]
