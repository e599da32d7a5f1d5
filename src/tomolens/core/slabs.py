"""Thick slices made from thin ones, on the thin ones' grid."""

import numpy as np

from tomolens.core.arrays import Hu


def thickened(hu: Hu, step: float, phase: float) -> Hu:
    """As if scanned in slices `step` voxels thick, and interpolated back. `phase`, 0 to 1, places them."""
    count = len(hu)
    centres = (np.arange(-1, count / step + 1) + phase) * step
    apart = np.abs(centres[:, None] - np.arange(count))
    averaged = np.clip((step + 1) / 2 - np.abs(centres.clip(0, count - 1)[:, None] - np.arange(count)), 0, 1)
    matrix = np.maximum(1 - apart / step, 0).T @ (averaged / averaged.sum(1, keepdims=True))
    return np.tensordot(matrix.astype(np.float32), hu, 1)
