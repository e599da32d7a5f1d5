"""Lesions inserted into a real scan's soft tissue, at its own dose and at simulated lower ones."""

import numpy as np

from tomolens.core.arrays import spread
from tomolens.core.errors import TomolensError
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.simulate.dose import simulate
from tomolens.studies.quality.lesion_tasks import SIZES_MM, TARGET_MM, LesionResult, LesionTasks
from tomolens.studies.quality.lesions import room_for, scatter, square_pixel_mm
from tomolens.studies.quality.process import Process, on_grid_of

# Anatomy hides a lesion as noise does, so this is stronger than the phantom's.
TARGET_HU = -20.0
_MOST_SLICES = 12
_FEWEST_SLICES = 4
_FEWEST_SITES = 100


class Anatomy:
    """A few slices spread over a scan. The observer learns on one end of it and is tested on the other."""

    def __init__(self, scan: Scan) -> None:
        require_hu(scan)
        scan = as_acquired(scan)
        pixel_mm = square_pixel_mm(scan)
        slices = [scan.slice(index) for index in spread(range(len(scan)), _MOST_SLICES)]
        room = [room_for(TARGET_MM, hu, pixel_mm) for hu in slices]
        counts = [
            len(sites) for sites in scatter(room, [TARGET_MM], pixel_mm, np.random.default_rng(0)).sites
        ]
        usable = np.flatnonzero(counts)
        if len(usable) < _FEWEST_SLICES or sum(counts) < _FEWEST_SITES:
            raise TomolensError(
                f"To train and test an observer, the scan needs soft tissue for {_FEWEST_SITES} lesions over "
                f"at least {_FEWEST_SLICES} slices. It has room for {sum(counts)} in {len(usable)}."
            )
        spacing_mm = (scan.geometry.thickness_mm or scan.geometry.spacing_mm[0], pixel_mm, pixel_mm)
        self._scan = Scan.from_array([slices[at] for at in usable], spacing_mm)
        room_for_sizes = [room_for(max(SIZES_MM), hu, pixel_mm) for hu in self._scan.hu]
        self.tasks = LesionTasks(
            self._scan.hu, [room[at] for at in usable], room_for_sizes, pixel_mm, TARGET_HU
        )

    def at_dose(self, dose: float) -> Scan:
        return self._scan if dose == 1 else simulate(self._scan, dose).load()

    def measure(self, process: Process, noisy: Scan) -> LesionResult:
        return self.tasks.measure(process, noisy, on_grid_of(noisy, process(noisy)))
