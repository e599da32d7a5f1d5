"""A nodule's volume, diameters, density and type, and the mask that agrees with them."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.core.findings import Proposal
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.core.resample import voxel_mm3
from tomolens.core.scan import Scan
from tomolens.core.volumes import carry_region
from tomolens.tasks.detection.measuring import diameters_mm
from tomolens.tasks.nodules.outline import Outline
from tomolens.tasks.nodules.separable import along_axes, linear
from tomolens.tasks.nodules.types import (
    CALCIFIED,
    GROUND_GLASS,
    LUNG_BELOW_HU,
    PART_SOLID,
    SOLID,
    lung_level_hu,
    tissue_share,
    type_of,
)
from tomolens.tasks.nodules.uncertainty import Conditions, relative_uncertainty

# Diameters are taken on pixels this many times finer than the network's.
_FINER = 4
# The core is where a scanner's blur, taken generously, brings in next to nothing from outside the lesion.
_BLUR_MM, _CORE_PURITY = 0.9, 0.96


def measure_outline(scan: Scan, found: Outline, calibration: Mapping[str, float]) -> Proposal | None:
    """The lesion's mask on the scan's grid, and its measures, with a score of 1.

    `calibration` is the outliner's, for the volume's uncertainty. None if no voxel of the scan lies in it.
    """
    kind, volume_mm3 = _type(found), found.volume_mm3(found.occupancy)
    region = _mask(scan, found, volume_mm3, dense=kind in (SOLID, CALCIFIED))
    if region is None:
        return None
    long_mm, short_mm = _diameters_mm(found.occupancy, found.block.geometry)
    share = relative_uncertainty(calibration, conditions_of(scan, found))
    measures = {
        "volume_mm3": volume_mm3,
        "volume_uncertainty_mm3": None if share is None else share * volume_mm3,
        "diameter_mm": long_mm,
        "short_diameter_mm": short_mm,
        "mean_diameter_mm": (long_mm + short_mm) / 2,
        "solid_diameter_mm": _solid_diameter_mm(found, kind, (long_mm + short_mm) / 2),
        "mean_hu": _core_hu(scan, found, region, kind),
    }
    return Proposal(region, 1.0, kind, measures=measures)


def measure_drawing(scan: Scan, found: Outline, region: Region) -> Proposal:
    """The type, the solid part and the core's density of a drawn lesion. Its size is the drawing's."""
    kind, mean_mm = _type(found), float(np.mean(diameters_mm(region, scan.geometry)))
    measures = {
        "solid_diameter_mm": _solid_diameter_mm(found, kind, mean_mm),
        "mean_hu": _core_hu(scan, found, region, kind),
    }
    return Proposal(region, 1.0, kind, measures=measures)


def conditions_of(scan: Scan, found: Outline) -> Conditions:
    """What bears on how surely this volume is known."""
    volume_mm3, hu = found.volume_mm3(found.occupancy), found.block.hu
    inside = found.occupancy >= found.occupancy.max() / 2
    near = ndimage.maximum_filter(inside, (3, 5, 5))
    shell = ndimage.maximum_filter(near, 3) & ~near
    return Conditions(
        diameter_mm=float(np.cbrt(6 / np.pi * volume_mm3)),
        slice_mm=scan.geometry.coarsest_mm,
        haze=1 - found.volume_mm3(found.solid) / volume_mm3,
        contact=float((hu[shell] > LUNG_BELOW_HU).mean()) if shell.any() else 1.0,
    )


def _type(found: Outline) -> str:
    return type_of(*map(found.volume_mm3, (found.occupancy, found.solid, found.calcified)))


def _solid_diameter_mm(found: Outline, kind: str, mean_mm: float) -> float:
    if kind == PART_SOLID:
        # Of several dense spots, the largest is the one that guidelines measure.
        parts = ndimage.label(found.solid >= found.solid.max() / 3)[0]
        largest = parts == np.bincount(parts.ravel(), found.solid.ravel() * (parts.ravel() > 0)).argmax()
        core = found.solid * ndimage.maximum_filter(largest, 3)
        return min(float(np.mean(_diameters_mm(core, found.block.geometry))), mean_mm)
    return 0.0 if kind == GROUND_GLASS else mean_mm


def _diameters_mm(shares: Array, grid: Geometry) -> tuple[float, float]:
    """The long and short axial diameters of the surface that encloses the volume of `shares`."""
    shares = np.pad(shares[Region.around(shares > shares.max() / 50).box], [(0, 0), (1, 1), (1, 1)])
    axes = [np.arange(size) for size in shares.shape]
    finer = [axes[0], *(np.arange(0, len(axis) - 1, 1 / _FINER) for axis in axes[1:])]
    fine = along_axes([linear(new, old, 1) for new, old in zip(finer, axes, strict=True)], shares)
    count = max(round(float(fine.sum())), 1)
    # A mask has no level of its own, so the widest slice, which the lesion fills, keeps to one half.
    level = min(np.partition(fine.ravel(), -count)[-count], fine.max() / 2)
    pixels = Geometry.axial(fine.shape, np.divide(grid.spacing_mm, (1, _FINER, _FINER)))
    return diameters_mm(Region.around(fine >= level), pixels)


def _mask(scan: Scan, found: Outline, volume_mm3: float, dense: bool) -> Region | None:
    """The voxels of the scan that the lesion fills most, as many as make up its volume."""
    grid = found.block.geometry
    near = carry_region(found.occupancy, (0, 0, 0), grid, scan.geometry, found.occupancy.max() / 20)
    if near is None:
        return None
    shares = _sampled(found.occupancy, grid, scan, near)
    if dense:
        # A large lesion is seen on a coarse grid, and the scan's own values place its edge more finely.
        density = tissue_share(_values(scan, near), lung_level_hu(found.block.hu))
        shares += (
            3
            * shares
            * (1 - shares)
            * (density - 0.5)
            * (1 - min(scan.geometry.spacing_mm) / grid.pixel_mm[0])
        )
    indices = near.indices[np.argsort(-shares, kind="stable")]
    volumes_mm3 = np.cumsum(voxel_mm3(scan.geometry)[indices[:, 0]])
    inside = np.zeros(near.inside.shape, bool)
    inside[tuple((indices[: np.abs(volumes_mm3 - volume_mm3).argmin() + 1] - near.corner).T)] = True
    return Region.around(inside, near.corner)


def _core_hu(scan: Scan, found: Outline, region: Region, kind: str) -> float:
    """The mean of the voxels that hold least of the lung around the lesion, or of a cavity within it."""
    grid, hu = found.block.geometry, _values(scan, region)
    tissue = found.occupancy * (found.block.hu > LUNG_BELOW_HU if kind == SOLID else 1)
    blur_mm = (np.hypot(_BLUR_MM, scan.geometry.coarsest_mm / 2), _BLUR_MM, _BLUR_MM)
    blurred = ndimage.gaussian_filter(
        tissue if tissue.any() else found.occupancy, np.divide(blur_mm, grid.spacing_mm)
    )
    purity = _sampled(blurred, grid, scan, region)
    return float(hu[purity >= _CORE_PURITY * purity.max()].mean(dtype=np.float64))


def _sampled(values: Array, grid: Geometry, scan: Scan, region: Region) -> Array:
    """`values`, which lie on `grid`, at each voxel of a region of the scan."""
    indices = grid.to_index(scan.geometry.to_patient(region.indices))
    return ndimage.map_coordinates(values, indices.T, order=1, mode="nearest")


def _values(scan: Scan, region: Region) -> Array:
    slices, rows, columns = region.box
    return np.stack([scan.slice(index)[rows, columns] for index in range(slices.start, slices.stop)])[
        region.inside
    ]
