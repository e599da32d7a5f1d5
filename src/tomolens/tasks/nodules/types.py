"""Whether an outlined nodule is solid, part-solid or ground-glass."""

import numpy as np
from scipy import ndimage

from tomolens.core.regions import Region
from tomolens.core.resample import axial_axis
from tomolens.core.scan import Scan

SOLID, PART_SOLID, GROUND_GLASS = "solid", "part-solid", "ground-glass"
CALCIFIED = "calcified"

_LUNG_HU = -850.0
# These three agree best with LIDC's texture ratings of the training and validation crops.
_BLUR, _SOLID_PART_HU, _SOLID_CORE_HU = 0.75, -250.0, -400.0


def type_of(scan: Scan, region: Region) -> str:
    """Ground-glass has no dense tenth. Part-solid has one, but most of its widest slice is not dense."""
    geometry, axis = scan.geometry, axial_axis(scan.geometry)
    block = np.moveaxis(scan.hu[region.box], axis, 0)
    inside = np.moveaxis(region.inside, axis, 0)
    widest = int(inside.sum((1, 2)).argmax())
    core = ndimage.binary_erosion(inside[widest])
    core = core if core.any() else inside[widest]
    width_mm = 2 * np.sqrt(inside[widest].sum() * np.delete(geometry.spacing_mm, axis).prod() / np.pi)
    # A thick slice mixes a small nodule with the lung around it, which would make a solid one look hazy.
    gain = 1 + _BLUR * (geometry.spacing_mm[axis] + 1) / width_mm
    densest, usual = (
        np.array([np.quantile(block[inside], 0.9), np.median(block[widest][core])]) - _LUNG_HU
    ) * gain + _LUNG_HU
    if densest < _SOLID_PART_HU:
        return GROUND_GLASS
    return PART_SOLID if usual < _SOLID_CORE_HU else SOLID
