"""The noise that a slice would gain at a lower dose."""

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.simulate.estimate import slice_noise
from tomolens.simulate.noise import NoiseModel, shaped
from tomolens.simulate.projection import ramp_noise

# One slice's estimate is trusted this far from its scan's, since a slice may have little flat tissue.
_LEVEL_RANGE = 1.6


def matched_noise(hu: Hu, pixel_mm: float, scan_noise: NoiseModel, rng: np.random.Generator) -> Hu:
    """A fresh draw of a (row, column) slice's own noise.

    The texture is the scan's. The level is the slice's, which follows the tube current along the patient.
    """
    ramp = ramp_noise(hu, pixel_mm, rng)
    typical_hu = scan_noise.level_hu
    level_hu = (slice_noise(hu, pixel_mm, ramp) or scan_noise).level_hu
    level_hu = float(np.clip(level_hu, typical_hu / _LEVEL_RANGE, typical_hu * _LEVEL_RANGE))
    return shaped(ramp, hu, NoiseModel(level_hu, scan_noise.kernel))
