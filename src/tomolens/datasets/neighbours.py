"""Noise2Sim (Niu et al., IEEE TMI 2023): a neighbouring slice is a noisy target wherever it is similar."""

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan

_FARTHEST_MM = 5.5
_WINDOW = 7
# Neighbours count as similar where their local means differ by less than this many times the noise.
_SIMILAR = 1.0


def neighbour_slices(scan: Scan, indices: list[int], name: str) -> list[int]:
    """Those of `indices` that have a neighbour to learn from."""
    usable = [index for index in indices if _neighbours(scan, index)]
    if indices and not usable:
        raise TomolensError(
            f"Self-supervised training needs neighbouring slices within {_FARTHEST_MM} mm; {name} has none."
        )
    return usable


def neighbour_layers(scan: Scan, index: int, noise_hu: float) -> list[Hu]:
    """The slice; then for a neighbour on each side, its values and a 0 or 1 mask of where it is similar."""
    hu = without_padding(scan.slice(index))[0]
    layers = [hu]
    for other in (_neighbours(scan, index) * 2)[:2]:
        neighbour = without_padding(scan.slice(other))[0]
        distance = np.abs(ndimage.uniform_filter(neighbour - hu, _WINDOW))
        similar = ndimage.minimum_filter(distance < _SIMILAR * noise_hu, 3)
        layers += [neighbour, similar.astype(np.float32)]
    return layers


def _neighbours(scan: Scan, index: int) -> list[int]:
    """The nearest slice on each side that does not overlap this one, since overlap shares its noise."""
    geometry = scan.geometry
    depths_mm = geometry.positions_mm @ geometry.normal
    distances_mm = np.abs(depths_mm - depths_mm[index])
    apart = (distances_mm >= 0.95 * (geometry.thickness_mm or 1e-3)) & (distances_mm <= _FARTHEST_MM)
    others = np.flatnonzero(apart)
    return [int(other) for other in (*others[others < index][-1:], *others[others > index][:1])]
