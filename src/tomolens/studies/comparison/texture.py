"""The noise in a case's flat tissue, measured at the same places in every method's image."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomolens.core.arrays import Array, Hu, spread
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.metrics.spectra import region_spectra
from tomolens.simulate.estimate import PATCH, flat_patches

MOST_SLICES = 12
METHOD = (
    f"Noise and its mean frequency are measured in the reference's flattest {PATCH}-pixel squares of soft "
    f"tissue, less their quadratic trend, on up to {MOST_SLICES} slices of a scan."
)


@dataclass(frozen=True)
class FlatTissue:
    """`corners` holds, by slice, the first rows and columns of the squares."""

    corners: dict[int, tuple[Array, Array]]
    pixel_mm: float

    @classmethod
    def choose(cls, reference: Scan) -> Self:
        indices = spread(range(len(reference)), MOST_SLICES)
        corners = {index: flat_patches(without_padding(reference.slice(index))[0]) for index in indices}
        return cls(corners, float(np.mean(reference.geometry.pixel_mm)))

    def measure(self, index: int, hu: Hu) -> dict[str, float]:
        """Nothing for a slice that was not chosen, and NaN for one without flat tissue."""
        if index not in self.corners:
            return {}
        level_hu = frequency_per_mm = math.nan
        if self.corners[index][0].size:
            squares = sliding_window_view(hu, (PATCH, PATCH))[self.corners[index]]
            spectrum = region_spectra(squares, self.pixel_mm).mean()
            level_hu, frequency_per_mm = float(spectrum.level_hu), float(spectrum.mean_frequency_per_mm)
        return {"noise_hu": level_hu, "noise_frequency_per_mm": frequency_per_mm}
