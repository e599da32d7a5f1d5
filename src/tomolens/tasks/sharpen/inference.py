"""Sharpening, a slice at a time."""

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.padding import without_padding
from tomolens.core.resample import in_acquired_plane
from tomolens.core.scan import Derivation, Scan
from tomolens.core.units import require_hu
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model

_LOWEST_HU = -1024.0


def sharpener(model: ModelChoice) -> Model:
    """Any network that keeps the grid will do, as SRCNN does whichever task its card names."""
    chosen = load_model(model or "shipped:sharpen")
    return chosen if chosen.card and chosen.card.method == "srcnn" else load_model(chosen, "sharpen")


def sharpen(scan: Scan, model: ModelChoice = None, strength: float = 1.0) -> Scan:
    """The sharpened scan, computed as its slices are asked for. `strength` blends it with the input."""
    if not 0 <= strength <= 1:
        raise TomolensError(f"The strength must lie between 0 and 1, not {strength}.")
    chosen = sharpener(model)
    require_hu(scan)
    step = Derivation("sharpened", f"Sharpened with model {chosen.identity} at strength {strength:g}.")

    def process(slices: Scan) -> Scan:
        def compute(index: int) -> Hu:
            hu = slices.slice(index)
            filled, padding = without_padding(hu)
            result = filled + np.float32(strength) * (chosen.run(filled[None])[0] - filled)
            # An undershoot beside metal would otherwise be taken for padding.
            return np.where(padding, hu, np.maximum(result, np.minimum(hu, _LOWEST_HU)))

        return slices.derive(compute, step, notes=chosen.notes_for(slices.geometry))

    return in_acquired_plane(scan, process)
