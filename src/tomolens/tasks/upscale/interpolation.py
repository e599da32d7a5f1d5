"""Interpolation, as the baseline that an upscaler must beat."""

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Hu

# (part, neighbour) weights of a cubic spline through five slices, at the centres of the middle one's parts.
_SPLINE = ndimage.zoom(np.eye(5), (4, 1), order=3, mode="nearest", grid_mode=True)[8:12].astype(np.float32)


def identity(planes: Hu) -> Hu:
    """A same-size model is given the bicubic enlargement, so doing nothing to it is bicubic."""
    return planes


def cubic_slices(planes: Hu) -> Hu:
    return np.tensordot(_SPLINE, planes, 1)
