"""Implants, and the region around them that their streaks hide."""

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.regions import reach

# Cortex stays below this even with a sharp kernel. Undiluted contrast in a vein does not, and streaks too.
METAL_HU = 2500
_LEAST_MM3 = 8.0
_MARGIN_MM = (4.0, 30.0)
_MARGIN_ALONG_MM = 4.0


def hidden_by_metal(hu: Hu, voxel_mm: tuple[float, float, float]) -> Array:
    """The metal in an axial (slice, row, column) volume, and a margin that grows with each piece's size.

    Streaks run within the slices, so the margin is wide there and narrow across them.
    """
    hidden = hu > METAL_HU
    if not hidden.any():
        return hidden
    labels, _ = ndimage.label(hidden, np.ones((3, 3, 3)))
    hidden[:] = False
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        volume_mm3 = (labels[box] == number).sum() * np.prod(voxel_mm)
        if volume_mm3 < _LEAST_MM3:
            continue
        across_mm = np.clip(1.5 * np.cbrt(volume_mm3), *_MARGIN_MM)
        margin_mm = np.array([_MARGIN_ALONG_MM, across_mm, across_mm])
        radii = reach(margin_mm, voxel_mm)
        near = tuple(slice(max(part.start - r, 0), part.stop + r) for part, r in zip(box, radii, strict=True))
        hidden[near] |= ndimage.distance_transform_edt(labels[near] != number, voxel_mm / margin_mm) <= 1
    return hidden
