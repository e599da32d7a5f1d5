"""The three questions about lesions, asked in the same way of a phantom and of real anatomy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.grids import section
from tomolens.core.scan import Scan
from tomolens.metrics.observer import (
    CHANNEL_WIDTH_MM,
    Trial,
    count_spots,
    hotelling_trial,
    laguerre_gauss,
    non_prewhitening_trial,
)
from tomolens.simulate.phantom import disc
from tomolens.studies.quality.lesions import scatter
from tomolens.studies.quality.process import Process, on_grid_of

# A Gaussian point spread with a 50% frequency of 0.37 /mm, as of a soft body kernel.
SCANNER_BLUR_MM = 0.5
TARGET_MM = 5.0
SIZES_MM = (2.0, 3.0, 5.0, 8.0, 12.0)
SIZES_CONTRAST_HU = -30.0
SPOT_CONTRAST_HU = 15.0
_SIZED_SLICES = 16


@dataclass(frozen=True)
class LesionResult:
    """Attributes:
    trial, non_prewhitening: How the Hotelling observer did, and how the other.
    kept: The share of contrast, by diameter in mm.
    false_spots: Per 100 cm2.
    """

    trial: Trial
    non_prewhitening: Trial
    kept: dict[float, float]
    false_spots: float


class LesionTasks:
    """Lesion sites that stay the same for every dose and process, so that results are paired.

    Args:
        truth: The lesion-free (slice, row, column) images before noise is added.
        room: For each slice, where a target can be centred. Every slice must have a site.
        room_for_sizes: Likewise for the largest of `SIZES_MM`, for at least the first few slices.
    """

    def __init__(
        self,
        truth: Hu,
        room: Sequence[Array],
        room_for_sizes: Sequence[Array],
        pixel_mm: float,
        target_hu: float,
    ) -> None:
        rng = np.random.default_rng(0)
        self.target_hu = target_hu
        self.targets = scatter(room, [TARGET_MM], pixel_mm, rng, SCANNER_BLUR_MM)
        self._sizes = scatter(room_for_sizes[:_SIZED_SLICES], SIZES_MM, pixel_mm, rng, SCANNER_BLUR_MM)
        self._truth, self._room = truth, room
        self._area_cm2 = sum(int(allowed.sum()) for allowed in room) * pixel_mm**2 / 100
        self._channels = laguerre_gauss(self.targets.radius_mm(pixel_mm), CHANNEL_WIDTH_MM)
        radius = round(TARGET_MM / 2 / pixel_mm)
        self._spot = disc((2 * radius + 1,) * 2, (radius, radius), TARGET_MM, pixel_mm)

    def measure(self, process: Process, noisy: Scan, absent: Hu) -> LesionResult:
        """`absent` is process(noisy) on the input's grid."""
        present = on_grid_of(noisy, process(self.targets.added_to(noisy, self.target_hu)))
        pixels = self.targets.patches(absent), self.targets.patches(present)
        trial = hotelling_trial(*([sites @ self._channels for sites in images] for images in pixels))

        few = first_slices(noisy, len(self._sizes.layer))
        sized = on_grid_of(few, process(self._sizes.added_to(few, SIZES_CONTRAST_HU)))
        kept = self._sizes.kept(sized - absent[: len(few)], SIZES_CONTRAST_HU)

        images = zip(absent, self._truth, self._room, strict=True)
        spots = sum(count_spots(hu - truth, room, self._spot, SPOT_CONTRAST_HU) for hu, truth, room in images)
        return LesionResult(trial, non_prewhitening_trial(*pixels), kept, 100 * spots / self._area_cm2)


def first_slices(scan: Scan, count: int) -> Scan:
    return Scan(section(scan.geometry, range(count)), scan.hu[:count])
