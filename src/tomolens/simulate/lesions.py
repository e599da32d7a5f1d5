"""Shapes to insert into a slice."""

import numpy as np

from tomolens.core.arrays import Hu


def disc(shape: tuple[int, ...], centre: tuple[float, float], diameter_mm: float, pixel_mm: float) -> Hu:
    """The share of each pixel, 0 to 1, that a disc at fractional (row, column) `centre` covers."""
    rows = np.arange(shape[0], dtype=np.float32)[:, None] - np.float32(centre[0])
    columns = np.arange(shape[1], dtype=np.float32) - np.float32(centre[1])
    return np.clip(np.float32(diameter_mm / pixel_mm / 2 + 0.5) - np.hypot(rows, columns), 0, 1)
