"""Simulated nodules and masses for training, of which the share of every voxel is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from tomolens.core.arrays import Array
from tomolens.tasks.nodules.separable import along_axes, gaussian
from tomolens.tasks.nodules.types import CALCIFIED, PART_SOLID, SOLID, TYPES

# How far a shape may reach from its centre, in radii of the ball of its nominal size.
REACH = 1.9
MASS_MM = 18.0

# Of each of `TYPES`.
_NODULE_SHARES, _MASS_SHARES = (0.54, 0.26, 0.14, 0.06), (0.72, 0.18, 0.08, 0.02)
# Ground glass fills this share of the lung's air, which makes it about -750 to -370 HU.
_HAZE = (0.13, 0.56)
_CALCIUM_HU, _CAVITY_HU = (300.0, 1600.0), -960.0


@dataclass(frozen=True)
class Lesion:
    """A lesion before a scanner blurs it. Each array holds a share of every voxel of one block.

    Attributes:
        occupancy: What lies within its outer surface, a cavity included.
        solid: The part of that which is not ground glass.
        calcified: The part of that which is calcium.
        cover: How much of the lung it hides. Vessels still show through ground glass.
        hu: What it shows in the place of that, already multiplied by `cover`.
    """

    occupancy: Array
    solid: Array
    calcified: Array
    cover: Array
    hu: Array


def random_lesion(rng: np.random.Generator, offsets_mm: Sequence[Array], diameter_mm: float) -> Lesion:
    """A lesion of any type and shape. `offsets_mm` are a block's positions from its centre, by axis."""
    axes = [(2 * axis / diameter_mm).astype(np.float32) for axis in offsets_mm]
    is_mass = diameter_mm > MASS_MM
    kind = TYPES[rng.choice(len(TYPES), p=_MASS_SHARES if is_mass else _NODULE_SHARES)]
    if kind == PART_SOLID and diameter_mm < 6:
        kind = SOLID
    roughness = 0.0 if rng.random() < 0.2 else rng.uniform(0.3, 1.0)
    depth = _depth(rng, axes, roughness, spiculated=diameter_mm > 7 and rng.random() < 0.35)
    occupancy, nothing = _inside(depth), np.zeros(depth.shape, np.float32)
    tissue_hu = np.float32(rng.triangular(-40, 35, 110))

    if kind == CALCIFIED:
        calcium = occupancy if rng.random() < 0.7 else _inside(depth - rng.uniform(0.05, 0.3))
        calcium_hu = np.float32(np.exp(rng.uniform(*np.log(_CALCIUM_HU))))
        return Lesion(occupancy, occupancy, calcium, occupancy, tissue_hu * occupancy + calcium_hu * calcium)
    if kind == SOLID:
        hu = tissue_hu * occupancy
        if is_mass:
            hu += occupancy * _waves(rng, axes, 0.4) * np.float32(rng.uniform(0, 18))
        if diameter_mm > 9 and rng.random() < (0.22 if is_mass else 0.06):
            cavity = _inside(depth - rng.uniform(0.15, 0.6) + 0.2 * rng.random() * _waves(rng, axes, 0.4))
            hu += (_CAVITY_HU - tissue_hu) * np.minimum(cavity, _inside(depth - 0.1))
        cover = occupancy
        if diameter_mm > 9 and rng.random() < 0.35:
            strands = _strands(rng, axes, depth) * (1 - occupancy)
            cover, hu = cover + strands, hu + tissue_hu * strands
        return Lesion(occupancy, occupancy, nothing, cover, hu)

    haze = rng.uniform(*_HAZE) * (1 + rng.uniform(0, 0.3) * _waves(rng, axes, rng.uniform(0.15, 0.5)))
    if rng.random() < 0.55:  # it thins towards its margin
        haze *= np.clip(0.55 + depth / rng.uniform(0.1, 0.7), 0.55, 1)
    haze = haze.clip(0.05, 0.65)
    core = nothing
    if kind == PART_SOLID:
        size = rng.uniform(0.22, 0.72)
        off_centre = rng.uniform(-0.5, 0.5, 3) * rng.random()
        shifted = [(axis - at * (1 - size)) / size for axis, at in zip(axes, off_centre, strict=True)]
        core = np.minimum(_inside(_depth(rng, shifted, 1.4 * roughness, spiculated=False)), occupancy)
    cover = (core + haze * (occupancy - core)).astype(np.float32)
    return Lesion(occupancy, core, nothing, cover, tissue_hu * cover)


def _depth(rng: np.random.Generator, axes: Sequence[Array], roughness: float, spiculated: bool) -> Array:
    """About 1 at the middle of a shape, 0 on its surface and negative outside. `axes` are in radii."""
    stretch = np.exp(rng.normal(0, 0.2 if roughness or rng.random() < 0.5 else 0, 3).clip(-0.35, 0.35))
    matrix = Rotation.random(random_state=rng).as_matrix() / stretch[:, None] * np.cbrt(stretch.prod())
    points = np.stack([_projected(axes, row) for row in matrix])
    radius = np.sqrt(np.square(points).sum(0)) + np.float32(1e-6)
    depth = 1 - radius
    if not roughness:
        return depth
    if rng.random() < 0.15:  # flat faces, as a lymph node has
        for normal in _directions(rng, 4):
            depth = np.minimum(depth, np.float32(rng.uniform(0.45, 0.9)) - _projected(axes, normal))
    elif rng.random() < 0.4:  # lobes
        depth -= np.float32(0.1)
        for centre in _directions(rng, rng.integers(1, 5)) * rng.uniform(0.45, 0.8):
            squares = sum(
                np.square(axis - np.float32(at)) for axis, at in zip(np.ix_(*axes), centre, strict=True)
            )
            depth = np.maximum(depth, np.float32(rng.uniform(0.35, 0.65)) - np.sqrt(squares))
    depth += np.float32(roughness * rng.uniform(0, 0.16)) * _waves(rng, axes, 0.6)
    depth += np.float32(roughness * rng.uniform(0, 0.07)) * _waves(rng, axes, 0.22)
    if spiculated:
        nearest = np.tensordot(_directions(rng, rng.integers(6, 30)), points, 1).max(0) / radius
        angle = np.sqrt(2 * np.maximum(1 - nearest, 0))
        depth += np.float32(rng.uniform(0.25, 0.6)) * np.exp(-angle / np.float32(rng.uniform(0.08, 0.2)))
    return depth


def _strands(rng: np.random.Generator, axes: Sequence[Array], depth: Array) -> Array:
    """Faint streaks that radiate into the lung, and are no part of the lesion's volume."""
    points = np.stack(np.broadcast_arrays(*np.ix_(*axes)))
    along = np.tensordot(_directions(rng, rng.integers(3, 40)), points, 1).max(0)
    across = np.square(points).sum(0) - np.square(along)
    streaks = np.exp(-np.maximum(across, 0) / np.float32(rng.uniform(0.04, 0.09) ** 2))
    halo = np.float32(0.2 * rng.random() ** 2) * np.clip(1 + depth / 0.35, 0, 1)
    return np.maximum(streaks * np.clip(1 + depth / 0.8, 0, 1) * np.float32(rng.uniform(0.3, 0.9)), halo)


def _inside(depth: Array) -> Array:
    """The share of each voxel where `depth` is positive, taking the surface to be flat within a voxel."""
    slope = np.sqrt(sum(np.square(change) for change in np.gradient(depth)))
    return np.clip(0.5 + depth / (slope + 1e-6), 0, 1).astype(np.float32)


def _waves(rng: np.random.Generator, axes: Sequence[Array], scale: float) -> Array:
    """Smooth noise with a standard deviation of about 1, and features `scale` radii wide."""
    knots = np.arange(-REACH, REACH + scale, scale)
    matrices = [gaussian(axis, knots, 0.6 * scale) for axis in axes]
    matrices = [matrix / np.linalg.norm(matrix, axis=1, keepdims=True) for matrix in matrices]
    return along_axes(matrices, rng.standard_normal((len(knots),) * 3, np.float32))


def _projected(axes: Sequence[Array], direction: Array) -> Array:
    slices, rows, columns = (
        axis * np.float32(part) for axis, part in zip(np.ix_(*axes), direction, strict=True)
    )
    return slices + rows + columns


def _directions(rng: np.random.Generator, count: int | np.integer) -> Array:
    vectors = rng.standard_normal((count, 3), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
