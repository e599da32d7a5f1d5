"""Denoising, a slice at a time."""

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.padding import without_padding
from tomolens.core.resample import in_acquired_plane
from tomolens.core.scan import Derivation, Scan
from tomolens.core.units import require_hu
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks.denoise import Denoise
from tomolens.tasks.denoise.look import gentle_change, share_for_dose


def denoise(
    scan: Scan, model: ModelChoice = None, strength: float | None = None, like_dose: float | None = None
) -> Scan:
    """The denoised scan, computed as its slices are asked for. The settings are those of `Denoise`."""
    like_dose = Denoise(model, strength, like_dose).settings().get("like_dose")
    chosen = load_model(model, "denoise")
    require_hu(scan)
    notes: tuple[str, ...] = ()
    if like_dose:
        setting = f"like {like_dose:g} times the dose"
        share, reached = share_for_dose(chosen, like_dose)
        if reached < like_dose:
            notes = (f"{chosen.name} can give the noise of {reached:.1f} times the dose, not {like_dose:g}.",)
    else:
        assert strength is not None
        setting, share = f"at strength {strength:g}", strength
    step = Derivation("denoised", f"Denoised with model {chosen.identity} {setting}.")
    if share == 0:
        return scan.derive(scan.voxels, step, notes=notes)

    def process(slices: Scan) -> Scan:
        def compute(index: int) -> Hu:
            return _denoise_slice(slices.slice(index), chosen, share, gently=bool(like_dose))

        return slices.derive(compute, step, notes=(*chosen.notes_for(slices.geometry), *notes))

    return in_acquired_plane(scan, process)


def _denoise_slice(hu: Hu, model: Model, share: float, gently: bool) -> Hu:
    filled, padding = without_padding(hu)
    result = model.run(filled[None])[0]
    if gently:
        result = filled + np.float32(share) * gentle_change(filled, result)
    elif share < 1:
        result = filled + np.float32(share) * (result - filled)
    return np.where(padding, hu, result)
