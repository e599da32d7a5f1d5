"""Array types, and small operations on arrays that know nothing of geometry."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]
Hu = NDArray[np.float32]


Item = TypeVar("Item")


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items: the middle one of each of that many equal runs."""
    count = min(count, len(items))
    return [items[(2 * run + 1) * len(items) // (2 * count)] for run in range(count)]


def thicken(hu: Hu, step: float, phase: float) -> Hu:
    """As if scanned in slices `step` voxels thick, and interpolated back. `phase`, 0 to 1, places them."""
    count = len(hu)
    centres = (np.arange(-1, count / step + 1) + phase) * step
    apart = np.abs(centres[:, None] - np.arange(count))
    averaged = np.clip((step + 1) / 2 - np.abs(centres.clip(0, count - 1)[:, None] - np.arange(count)), 0, 1)
    matrix = np.maximum(1 - apart / step, 0).T @ (averaged / averaged.sum(1, keepdims=True))
    return np.tensordot(matrix.astype(np.float32), hu, 1)


def block_means(hu: Hu, factor: int) -> Hu:
    """The mean of each `factor` x `factor` block of the last two axes, whose sizes it must divide."""
    rows = np.mean([hu[..., offset::factor, :] for offset in range(factor)], axis=0)
    return np.mean([rows[..., offset::factor] for offset in range(factor)], axis=0)


def repeat_pixels(plane: Hu, factor: int) -> Hu:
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
