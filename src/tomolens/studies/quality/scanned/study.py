"""Scans of a phantom, each measured as acquired and after a process, and compared by dose."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.grids import section, with_pixels
from tomolens.core.padding import without_padding
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.metrics.detectability import DiscTask
from tomolens.studies.quality.lesions import square_pixel_mm
from tomolens.studies.quality.process import Process, fineness
from tomolens.studies.quality.scanned.acquisition import (
    Acquisition,
    common_doses,
    reconstructions,
    series_labels,
)
from tomolens.studies.quality.scanned.cylinder import SMALLEST_DIAMETER_MM, Cylinder
from tomolens.studies.quality.scanned.insertion import detectability_gain
from tomolens.studies.quality.scanned.inserts import DIAMETERS_MM, Rod, find_inserts
from tomolens.studies.quality.scanned.measures import measure
from tomolens.studies.quality.scanned.regions import Regions
from tomolens.studies.quality.scanned.results import MeasuredScan, PhantomQuality

_COARSEST_PIXEL_MM = 1.5
_TASK_DIAMETERS_MM = (1.0, 20.0)
_MOST_SCANS = 24


def measure_phantoms(
    scans: Sequence[Scan],
    process: Process | None = None,
    process_name: str = "the model",
    *,
    names: Sequence[str | None] = (),
    doses: Sequence[float] = (),
    regions: Sequence[Regions] = (),
    task: DiscTask | None = None,
) -> PhantomQuality:
    """Measure scans of a cylindrical phantom. The first one's reconstruction is the baseline.

    Args:
        process: A denoiser or an upscaler, after which each scan is measured again in the same regions.
        names: Each scan's reconstruction. By default, or for None, what sets it apart in the headers.
        doses: Each scan's dose, in any one unit. By default CTDIvol or mAs, from the headers.
        regions: Where to measure each scan. By default they are found.
        task: The lesion to be detected. By default a disc of 5 mm and 10 HU.

    Raises:
        TomolensError: If a scan shows neither a uniform section nor round inserts.

    Example:
        >>> measure_phantoms([tl.read("catphan/")], tl.denoise).as_json()["scans"][0]["noise_hu"]
    """
    task = task or DiscTask()
    least_mm, most_mm = _TASK_DIAMETERS_MM
    if not least_mm <= task.diameter_mm <= most_mm or not 0 < abs(task.contrast_hu) <= 2000:
        raise TomolensError(
            f"The task's lesion must be {least_mm:g} to {most_mm:g} mm wide, and of up to 2000 HU."
        )
    if not 1 <= len(scans) <= _MOST_SCANS:
        raise TomolensError(f"Give 1 to {_MOST_SCANS} scans of the phantom.")
    if doses:
        common_doses([Acquisition()] * len(scans), doses)  # Bad ones are refused before the work.
    measured = []
    for at, scan in enumerate(scans):
        try:
            measured.append(_measure_scan(scan, process, regions[at] if regions else None, task))
        except TomolensError as error:
            raise TomolensError(f"Phantom scan {at + 1}: {error}") from error
    acquisitions = [one.acquisition for one in measured]
    scale = common_doses(acquisitions, doses)
    given = names or [None] * len(scans)
    named = [name or own for name, own in zip(given, reconstructions(acquisitions), strict=True)]
    return PhantomQuality(measured, series_labels(named, scale.values), scale, process_name, task)


def find_regions(scan: Scan) -> Regions:
    """The uniform section and the inserts of a scan whose slices are those that were reconstructed."""
    cylinder = Cylinder.find(scan, square_pixel_mm(scan))
    if not cylinder.outlines:
        raise TomolensError(
            f"No slice shows a round object at least {SMALLEST_DIAMETER_MM:g} mm wide, so this is not a scan "
            "across a cylindrical phantom."
        )
    inserts = find_inserts(scan, cylinder)
    shared = [
        index for index in cylinder.outlines if inserts and all(index in one.indices for one in inserts)
    ]
    # Without a uniform section, the noise is measured between the inserts.
    uniform = cylinder.uniform_section(shared[0] if shared else None) or shared
    noise = cylinder.noise_squares(uniform) if uniform else None
    if not noise and not inserts:
        raise TomolensError(
            "The object is round, but has neither a uniform section nor round inserts of "
            f"{DIAMETERS_MM[0]:g} to {DIAMETERS_MM[1]:g} mm."
        )
    return Regions(noise=noise, inserts=inserts)


def _measure_scan(
    given: Scan, process: Process | None, regions: Regions | None, task: DiscTask
) -> MeasuredScan:
    require_hu(given)
    scan = as_acquired(given)
    pixel_mm = square_pixel_mm(scan)
    if pixel_mm > _COARSEST_PIXEL_MM:
        raise TomolensError(f"Its pixels of {pixel_mm:.3g} mm are coarser than {_COARSEST_PIXEL_MM:g} mm.")
    # Each measured slice is visited once for every region in it.
    kept = replace(scan, voxels=cache(scan.slice))
    regions = regions or find_regions(scan)
    regions.require_within(scan.geometry)
    rods = [Rod.fit(kept, insert, pixel_mm) for insert in regions.inserts]
    sections = [*filter(None, [regions.noise]), *regions.inserts]
    acquired = measure(kept, regions.noise, rods)
    processed, gain, notes = None, {}, scan.notes
    if process:
        output, factor = _process_slices(
            kept, process, sorted({at for one in sections for at in one.indices})
        )
        processed, notes = measure(output, regions.noise, rods, factor), output.notes
        f50_per_mm = acquired.clearest.transfer.f50_per_mm[0] if acquired.inserts else np.nan
        if regions.noise and np.isfinite(f50_per_mm):
            gain = detectability_gain(kept, output, process, regions.noise, task, f50_per_mm)
    pictured = {
        "noise": regions.noise,
        "inserts": min(regions.inserts, key=lambda one: len(one.indices), default=None),
    }
    pictures = {
        name: (one, np.mean([without_padding(kept.slice(at))[0] for at in one.indices], axis=0))
        for name, one in pictured.items()
        if one
    }
    acquisition = Acquisition.read(given, sections[0].indices)
    return MeasuredScan(acquisition, regions, rods, pixel_mm, pictures, acquired, processed, gain, notes)


def _process_slices(scan: Scan, process: Process, indices: list[int]) -> tuple[Scan, int]:
    """The output, of which only these slices can be read, and how many times finer its pixels are."""
    part = replace(scan, geometry=section(scan.geometry, indices), voxels=lambda at: scan.slice(indices[at]))
    output = process(part)
    factor = fineness(part, output)
    slices = dict(zip(indices, output.slices(), strict=True))
    geometry = with_pixels(scan.geometry, output.geometry.size)
    return replace(output, geometry=geometry, voxels=slices.__getitem__), factor
