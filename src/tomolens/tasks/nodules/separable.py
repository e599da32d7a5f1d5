"""Resampling and blur as one small matrix for each axis, which is many times quicker than a 3D filter."""

from collections.abc import Sequence

import numpy as np

from tomolens.core.arrays import Array


def along_axes(matrices: Sequence[Array], volume: Array) -> Array:
    """The volume with each of its three axes multiplied by its own (new size, old size) matrix."""
    slices, rows, columns = matrices
    mixed = slices @ volume.reshape(len(volume), -1)
    return rows @ mixed.reshape(len(slices), *volume.shape[1:]) @ columns.T


def centred_places(count: int, step: float) -> Array:
    """The positions of `count` samples about zero."""
    return (np.arange(count) - (count - 1) / 2) * step


def linear(targets: Array, sources: Array, width: float) -> Array:
    """Linear interpolation, which also averages if `width` is more than the sources' step."""
    return _normalised(width - _distances(targets, sources))


def slabs(targets: Array, sources: Array, thickness: float, step: float) -> Array:
    """The mean over a slab about each target, of sources that are `step` wide."""
    return _normalised(
        np.minimum((thickness + step) / 2 - _distances(targets, sources), min(thickness, step))
    )


def gaussian(targets: Array, sources: Array, sigma: float) -> Array:
    squares = (_distances(targets, sources) / max(sigma, 1e-3)) ** 2
    return _normalised(np.exp((squares.min(1, keepdims=True) - squares) / 2) - 1e-4)


def _distances(targets: Array, sources: Array) -> Array:
    """Beyond the sources, their edge is repeated."""
    return np.abs(np.clip(targets, sources.min(), sources.max())[:, None] - sources)


def _normalised(weights: Array) -> Array:
    weights = np.maximum(weights, 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
