"""Changing a slice's pixel size by a whole factor, over the same extent."""

import numpy as np
from PIL import Image

from tomolens.core.arrays import Hu


def block_means(hu: Hu, factor: int) -> Hu:
    """The mean of each `factor` x `factor` block of the last two axes, whose sizes it must divide."""
    rows = np.mean([hu[..., offset::factor, :] for offset in range(factor)], axis=0)
    return np.mean([rows[..., offset::factor] for offset in range(factor)], axis=0)


def repeated(plane: Hu, factor: int) -> Hu:
    """Each pixel as a `factor` x `factor` block."""
    return plane.repeat(factor, -1).repeat(factor, -2)


def bicubic(hu: Hu, factor: int) -> Hu:
    """A (row, column) slice enlarged with Keys's cubic kernel."""
    size = (hu.shape[1] * factor, hu.shape[0] * factor)
    return np.asarray(Image.fromarray(np.ascontiguousarray(hu)).resize(size, Image.Resampling.BICUBIC))
