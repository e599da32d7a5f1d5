"""The outline of a nodule whose centre is known."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from tomolens.core.regions import Region
from tomolens.core.scan import Scan
from tomolens.core.volumes import block_around, carry_region
from tomolens.models.runtime import Model

BLOCK = (16, 40, 40)
# The network always sees one block. A nodule that overflows it is shown again on a coarser grid.
ZOOMS = (1.0, 1.5, 2.25)
# At one half, outlines of the validation crops lose their spurs, and a millimetre of long diameter.
_LEVEL = 0.37


def outline(model: Model, scan: Scan, position_mm: ArrayLike) -> Region | None:
    """The nodule at an LPS point, on the scan's own grid. None only for a point outside the scan."""
    voxel_mm = np.array(model.preprocessing.voxel_mm)
    offsets_mm = np.moveaxis(np.indices(BLOCK), 0, -1) * voxel_mm - (np.array(BLOCK) - 1) / 2 * voxel_mm
    distances_mm = np.linalg.norm(offsets_mm, axis=-1)
    for zoom in ZOOMS:
        block = block_around(scan, position_mm, BLOCK, voxel_mm * zoom)
        logits = (
            model.function(block.hu[None])[0]
            + model.function(block.hu[None, ::-1, ::-1, ::-1])[0, ::-1, ::-1, ::-1]
        )
        seed = np.unravel_index((np.minimum(logits, 4) - 2 * distances_mm).argmax(), BLOCK)
        # A finding always has an outline, however faint the network thinks it.
        chance = 1 / (1 + np.exp(-np.clip(logits - min(logits[seed] - 1, 0), -60, 60) / 2))
        parts = ndimage.label(chance > _LEVEL)[0]
        inside = parts == parts[seed]
        if inside[1:-1, 3:-3, 3:-3].sum() == inside.sum():
            break
    return carry_region(
        np.where(inside | (parts == 0), chance, 0), (0, 0, 0), block.geometry, scan.geometry, _LEVEL
    )
