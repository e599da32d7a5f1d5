"""Changing a slice's pixel size by a whole factor, over the same extent."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomolens.core.arrays import Hu


def block_means(hu: Hu, factor: int) -> Hu:
    """The mean of each `factor` x `factor` block of the last two axes, whose sizes it must divide."""
    rows = np.mean([hu[..., offset::factor, :] for offset in range(factor)], axis=0)
    return np.mean([rows[..., offset::factor] for offset in range(factor)], axis=0)


def repeated(plane: Hu, factor: int) -> Hu:
    """Each pixel as a `factor` x `factor` block."""
    return plane.repeat(factor, -1).repeat(factor, -2)


def bicubic(hu: Hu, factor: int, a: float = -0.75) -> Hu:
    """A (row, column) slice enlarged with Keys's cubic kernel. The default `a` is PyTorch's and OpenCV's."""
    x = np.abs((np.arange(factor)[:, None] + 0.5) / factor - 0.5 - np.arange(-2, 3))
    weights = np.where(x < 1, ((a + 2) * x - a - 3) * x**2 + 1, a * (x - 1) * (x - 2) ** 2 * (x < 2))
    for _ in range(2):
        neighbours = sliding_window_view(np.pad(hu, [(0, 0), (2, 2)], mode="edge"), 5, axis=1)
        hu = (neighbours @ weights.T.astype(np.float32)).reshape(len(hu), -1).T
    return np.ascontiguousarray(hu)
