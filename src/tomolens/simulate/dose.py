"""A scan as it would look at a lower dose."""

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.padding import without_padding
from tomolens.core.resample import in_acquired_plane
from tomolens.core.scan import Derivation, Scan
from tomolens.core.units import require_hu
from tomolens.simulate.estimate import TYPICAL_NOISE, estimate_noise, slice_noise
from tomolens.simulate.noise import NoiseModel, added_variance, shape_noise, with_noise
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
    return shape_noise(ramp, hu, NoiseModel(level_hu, scan_noise.kernel))


LOWEST_DOSE = 0.01


def simulate(scan: Scan, dose: float = 0.25, seed: int = 0) -> Scan:
    """The scan at `dose` times its own, computed as its slices are asked for."""
    if not LOWEST_DOSE <= dose <= 1:
        raise TomolensError(f"The dose is a fraction of the scan's own, {LOWEST_DOSE} to 1, not {dose}.")
    if seed < 0:
        raise TomolensError(f"The seed must be 0 or more, not {seed}.")
    require_hu(scan)
    gain = np.float32(np.sqrt(max(added_variance(dose), 0)))

    def process(slices: Scan) -> Scan:
        own_noise, pixel_mm = estimate_noise(slices), float(np.mean(slices.geometry.pixel_mm))

        def compute(index: int) -> Hu:
            hu = slices.slice(index)
            filled, padding = without_padding(hu)
            noise = matched_noise(filled, pixel_mm, own_noise, np.random.default_rng([seed, index]))
            return np.where(padding, hu, with_noise(hu, gain * noise))

        notes: tuple[str, ...] = ()
        if own_noise is TYPICAL_NOISE:
            notes = (
                "The scan's own noise could not be measured, so its full dose is taken to give "
                f"{own_noise.level_hu:g} HU with a soft kernel.",
            )
        step = Derivation("simulated dose", f"Simulated {dose:g} of the dose, with seed {seed}.")
        return slices.derive(compute, step, notes=notes)

    return in_acquired_plane(scan, process)
