"""Denoising, a slice at a time."""

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.padding import without_padding
from tomolens.core.resample import in_acquired_plane
from tomolens.core.scan import Derivation, Scan
from tomolens.core.units import require_hu
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model


def denoise(scan: Scan, model: ModelChoice = None, strength: float = 1.0) -> Scan:
    """The denoised scan, computed as its slices are asked for. `strength` blends it with the input."""
    if not 0 <= strength <= 1:
        raise TomolensError(f"The strength must lie between 0 and 1, not {strength}.")
    chosen = load_model(model, "denoise")
    require_hu(scan)
    step = Derivation("denoised", f"Denoised with model {chosen.identity} at strength {strength:g}.")
    if strength == 0:
        return scan.derived(scan.voxels, step)

    def process(slices: Scan) -> Scan:
        def compute(index: int) -> Hu:
            return _denoised_slice(slices.slice(index), chosen, strength)

        return slices.derived(compute, step, notes=chosen.notes_for(slices.geometry))

    return in_acquired_plane(scan, process)


def _denoised_slice(hu: Hu, model: Model, strength: float) -> Hu:
    filled, padding = without_padding(hu)
    result = model.run(filled[None])[0]
    if strength < 1:
        result = filled + np.float32(strength) * (result - filled)
    return np.where(padding, hu, result)
