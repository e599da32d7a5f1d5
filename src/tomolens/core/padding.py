"""Pixels outside the reconstructed field, which hold a marker value instead of a measurement."""

import numpy as np

from tomolens.core.arrays import Array, Hu

AIR_HU = -1000.0
# Vendors pad with -1500, -2000, -2048 or -3024; noise in real air does not reach this far.
PADDING_BELOW_HU = -1450.0
# What the reader and the resampler put where there is no measurement.
PADDING_HU = -2048.0
_SMEAR_BELOW_HU = -1030.0
_SMEAR_PIXELS = 3


def padding_mask(hu: Hu) -> Array:
    """Where a (row, column) slice is padding, judged by its values since the tag is often wrong."""
    mask = hu < PADDING_BELOW_HU
    if mask.any():
        # A lossy codec smears the step from padding to air over a few pixels.
        below_air = hu < _SMEAR_BELOW_HU
        if (below_air & ~mask).any():
            for _ in range(_SMEAR_PIXELS):
                mask = _grow(mask) & below_air
        return mask
    # Others fill the corners with a constant at the level of air. The field is convex, so along each
    # row that fill is one run from either edge.
    corners = hu[[0, 0, -1, -1], [0, -1, 0, -1]]
    fill = corners.min()
    if fill > AIR_HU or (corners == fill).sum() < 2:
        return mask
    return edge_runs(hu == fill)


def edge_runs(same: Array) -> Array:
    """The part of a (row, column) mask that reaches the left or right edge along its row."""
    from_right = np.logical_and.accumulate(same[:, ::-1], axis=1)[:, ::-1]
    return np.logical_and.accumulate(same, axis=1) | from_right


def without_padding(hu: Hu) -> tuple[Hu, Array]:
    """The slice with air in place of its padding, so that filters cannot spread it, and the mask."""
    mask = padding_mask(hu)
    return np.where(mask & (hu < _SMEAR_BELOW_HU), np.float32(AIR_HU), hu), mask


def _grow(mask: Array) -> Array:
    grown = mask.copy()
    grown[1:] |= mask[:-1]
    grown[:-1] |= mask[1:]
    grown[:, 1:] |= mask[:, :-1]
    grown[:, :-1] |= mask[:, 1:]
    return grown
