"""Changes of grid that keep every voxel's place in the patient."""

from itertools import pairwise

import numpy as np

from tomolens.core.geometry import Geometry

# One or two missing slices can be bridged; across more, anatomy would be invented.
_HOLE_GAPS = 3.5
_ALWAYS_A_HOLE_MM = 20.0


def runs(geometry: Geometry) -> list[range]:
    """The stretches of slices with no large hole between them, in order."""
    slices = geometry.shape[0]
    if slices == 1:
        return [range(1)]
    # Scattered slices have no usual gap, so their thickness says what neighbours would be.
    usual_mm = geometry.spacing_mm[0]
    if geometry.thickness_mm and not (geometry.is_regular and slices > 2):
        usual_mm = min(usual_mm, 2 * geometry.thickness_mm)
    holes = geometry.gaps_mm > min(_HOLE_GAPS * usual_mm, _ALWAYS_A_HOLE_MM)
    edges = [0, *(np.flatnonzero(holes) + 1).tolist(), slices]
    return [range(start, stop) for start, stop in pairwise(edges)]
