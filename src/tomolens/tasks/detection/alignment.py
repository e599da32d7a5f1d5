"""Aligning two scans of one patient by block matching, from coarse to fine.

Only edges are compared, scaled to their own surroundings, so contrast, kernel and dose matter little. What a
scan does not cover holds no edge, and so pulls in no direction.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.change import Alignment
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.grids import with_pixels
from tomolens.core.padding import padding_mask
from tomolens.core.parallel import ordered_map
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid
from tomolens.tasks.anatomy.anatomy import Anatomy, Tissue

Range = tuple[float, float]

_ALL_TISSUE_HU = (-1000.0, 600.0)
_VOXEL_MM = 3.0
# Voxels along a block's side, and along the side of the surroundings that an edge is measured against.
_BLOCK, _SURROUNDINGS = 4, 5
# An edge fainter than this is mostly noise, and is not scaled up.
_FAINT_HU = 30.0
# The correlation that a shift of one voxel must gain, so that a block with nothing to match stays put.
_SHIFT_COST = 0.004
_LEAST_SHARED_ML = 20.0


class _Fit(NamedTuple):
    """How one tissue is aligned and judged.

    Attributes:
        rim: The voxels at its surface that are not judged. Any two lungs can be made to fit there.
        least_agreement: Between the correlations of one patient's scans and of two patients', in the
            training scans.
    """

    within_hu: Range
    rim: int
    least_agreement: float


_FITS = {"lung": _Fit((-1000, -250), 2, 0.2), "bone": _Fit((100, 700), 0, 0.6)}


class _Level(NamedTuple):
    """One pass, with voxels `factor` times the finest. It shifts each block by up to `reach` of them."""

    factor: int
    reach: int
    own_tissue: bool


# The lung slides along the ribs with each breath, so the last passes see only the tissue that is of interest.
_LEVELS = (
    _Level(4, 2, False),
    _Level(2, 2, False),
    _Level(2, 3, True),
    _Level(1, 2, True),
    _Level(1, 1, True),
)


@dataclass(frozen=True)
class _Picture:
    """Values on a regular grid, and where the scan has any (1) or none (0)."""

    values: Hu
    seen: Hu
    affine: Array

    @classmethod
    def of(cls, scan: Scan) -> Self:
        scan, voxel_mm = as_acquired(scan), (_VOXEL_MM,) * 3
        grid = on_grid(scan, voxel_mm)
        # The edge of a small field is the strongest in the image, and belongs to no patient.
        thinned = np.stack([~padding_mask(plane[2::4, 2::4]) for plane in scan.hu]).astype(np.float32)
        seen = on_grid(Scan(with_pixels(scan.geometry, thinned.shape[1:]), thinned), voxel_mm).hu > 0.99
        return cls(grid.hu, ndimage.minimum_filter(seen, (1, 3, 3)).astype(np.float32), grid.geometry.affine)

    def edges(self, factor: int, tissue_hu: Range) -> Self:
        """Each coarser voxel's difference from its surroundings, in units of their own variation."""
        seen = _block_means(self.seen, factor)
        values = _block_means(np.clip(self.values, *tissue_hu) * self.seen, factor) / np.maximum(seen, 1e-3)
        seen = (seen > 0.5).astype(np.float32)
        share = np.maximum(ndimage.uniform_filter(seen, _SURROUNDINGS), 1e-3)
        detail = (values - ndimage.uniform_filter(values * seen, _SURROUNDINGS) / share) * seen
        variance = ndimage.uniform_filter(detail**2, _SURROUNDINGS) / share
        return type(self)(detail / np.sqrt(variance + _FAINT_HU**2), seen, _coarser(self.affine, factor))

    def move_onto(self, other: "_Picture", alignment: Alignment, channel: Hu | None = None) -> Hu:
        """These values, or `channel`, at the places that `alignment` gives for the voxels of `other`."""
        to_own = np.linalg.inv(self.affine)
        shape, nodes = other.values.shape, alignment.grid.shape
        # Places are linear between the alignment's nodes, so they are worked out there and then spread.
        node_mm = alignment.grid.to_patient(np.moveaxis(np.indices(nodes), 0, -1))
        places = (node_mm + np.moveaxis(alignment.shifts_mm, 0, -1)) @ to_own[:3, :3].T + to_own[:3, 3]
        places = _spread(np.moveaxis(places, -1, 0), alignment.grid.affine, other.affine, shape)
        values = self.values if channel is None else channel
        return ndimage.map_coordinates(values, places, order=1, mode="constant")


def align(scan: Scan, prior: Scan, anatomy: Anatomy, tissue: Tissue) -> Alignment:
    """Find where each place of `scan` lay in `prior`.

    Args:
        anatomy: That of `scan`.
        tissue: What must fit, since the lungs and the ribs cannot both.

    Raises:
        TomolensError: The scans share too little of that tissue, or it is not the same patient's.
    """
    fit = _FITS[tissue]
    later, earlier = ordered_map(_Picture.of, (scan.load(), prior.load()))
    alignment = _search(later, earlier, fit.within_hu)
    inside = anatomy.mask(Geometry.from_affine(later.values.shape, later.affine), tissue).labels > 0
    inside = ndimage.binary_erosion(inside, iterations=fit.rim) if fit.rim else inside
    agreement, shared_ml = _agreement(later, earlier, alignment, inside, fit.within_hu)
    if shared_ml < _LEAST_SHARED_ML:
        raise TomolensError(
            f"The two scans could not be aligned: they have only {shared_ml:.0f} ml of {tissue} in common. "
            "They may show different parts of the body."
        )
    if agreement < fit.least_agreement:
        raise TomolensError(
            f"The two scans could not be aligned: at best, the detail of their {tissue}s correlates at "
            f"{max(agreement, 0):.2f}, and {fit.least_agreement} is needed. They may show different "
            "patients, or different parts of the body."
        )
    return alignment


def _search(later: _Picture, earlier: _Picture, tissue_hu: Range) -> Alignment:
    # One node for each of the finest blocks, and a margin, so that no voxel lies beyond them.
    margin = _LEVELS[0].factor // 2
    nodes = tuple(-(-size // _BLOCK) + 2 * margin for size in later.values.shape)
    affine = _coarser(later.affine, _BLOCK)
    affine[:3, 3] -= margin * affine[:3, :3].sum(1)
    shifts_mm = np.zeros((3, *nodes), np.float32)
    alignment = Alignment(Geometry.from_affine(nodes, affine), shifts_mm)
    shifts_mm += _table_shift_mm(later.edges(2, _ALL_TISSUE_HU), earlier.edges(2, _ALL_TISSUE_HU)).reshape(
        3, 1, 1, 1
    )
    for level in _LEVELS:
        within_hu = tissue_hu if level.own_tissue else _ALL_TISSUE_HU
        fixed, moving = later.edges(level.factor, within_hu), earlier.edges(level.factor, within_hu)
        steps = _block_shifts(fixed.values, moving.move_onto(fixed, alignment), level.reach)
        steps_mm = np.tensordot(fixed.affine[:3, :3], steps, 1)
        shifts_mm += _spread(steps_mm, _coarser(fixed.affine, _BLOCK), affine, nodes)
    return alignment


def _table_shift_mm(later: _Picture, earlier: _Picture) -> Array:
    """The one LPS shift at which the edges agree most surely, however little of the scans then overlaps."""
    # The earlier scan, in the later one's axes, since either may be tilted.
    turn = np.linalg.solve(earlier.affine[:3, :3], later.affine[:3, :3])
    shape = np.array(earlier.values.shape)
    offset = (shape - 1) / 2 - turn @ (shape - 1) / 2
    moving = ndimage.affine_transform(earlier.values, turn, offset, order=1)
    sizes = [fft.next_fast_len(int(size), real=True) for size in shape + later.values.shape]

    def correlation(one: Hu, other: Hu) -> Hu:
        return fft.irfftn(fft.rfftn(one, sizes).conj() * fft.rfftn(other, sizes), sizes)

    # A breath moves parts by different amounts, which spreads the peak.
    agreement = ndimage.gaussian_filter(correlation(later.values, moving), 1.0, mode="wrap")
    chance = correlation(later.values**2, moving**2)
    sureness = agreement / np.sqrt(np.maximum(chance, 0.05 * chance.max()) + 1e-6)
    peak = np.array(np.unravel_index(sureness.argmax(), sizes))
    peak = np.where(peak < shape, peak, peak - sizes)
    return (earlier.affine @ [*(turn @ peak + offset), 1])[:3] - later.affine[:3, 3]


def _block_shifts(fixed: Hu, moving: Hu, reach: int) -> Array:
    """(3, *blocks): the shift, in voxels, at which each block and its neighbours correlate best."""
    padding = [(0, -size % _BLOCK) for size in fixed.shape]
    blocks = _blocks(np.pad(fixed, padding), _BLOCK)
    around = _blocks(np.pad(moving, np.add(padding, reach)), _BLOCK + 2 * reach)
    side = 2 * reach + 1
    shifts = np.array(list(product(range(side), repeat=3)))
    windows = (around[tuple(map(slice, shift, shift + _BLOCK))] for shift in shifts)
    agreement = np.stack([np.einsum("ijk...,ijk...->...", blocks, window) for window in windows])
    agreement = ndimage.gaussian_filter(agreement / _BLOCK**3, (0, 1, 1, 1), mode="constant", truncate=2)
    costs = _SHIFT_COST * np.square(shifts - reach).sum(1).reshape(-1, 1, 1, 1) * agreement.max(0)
    best = (agreement - costs).argmax(0)

    def at(numbers: Array) -> Array:
        return np.take_along_axis(agreement, numbers.clip(0, len(shifts) - 1)[None], 0)[0]

    peak, steps = at(best), np.moveaxis(shifts[best] - reach, -1, 0).astype(np.float32)
    for axis, stride in enumerate((side**2, side, 1)):
        # The top of the parabola through the peak and its two neighbours.
        below, above = at(best - stride), at(best + stride)
        fraction = (above - below) / np.maximum(2 * (2 * peak - below - above), 1e-6)
        steps[axis] += np.where(np.abs(steps[axis]) < reach, fraction.clip(-0.5, 0.5), 0)
    # A block counts by how far its peak stands out, and takes its neighbours' shift if it has none.
    weights = np.maximum(peak - np.maximum(agreement.mean(0), 0), 0) ** 2
    total = ndimage.gaussian_filter(weights, 1.0) + 1e-3 * weights.max() + 1e-12
    return ndimage.gaussian_filter(steps * weights, (0, 1, 1, 1)) / total


def _agreement(
    later: _Picture, earlier: _Picture, alignment: Alignment, inside: Array, within_hu: Range
) -> tuple[float, float]:
    """The correlation of the aligned scans where both show `inside`, and the ml of that.

    Only fine detail counts, such as small vessels, which no smooth mapping can fit to another body's.
    """
    fixed, moving = later.edges(1, within_hu), earlier.edges(1, within_hu)
    shared = inside & (fixed.seen * moving.move_onto(fixed, alignment, moving.seen) > 0.99)
    aligned = fixed.values, moving.move_onto(fixed, alignment)
    one, other = ((values - ndimage.uniform_filter(values, 3))[shared] for values in aligned)
    correlation = one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6)
    return float(correlation), float(shared.sum() * abs(np.linalg.det(later.affine)) / 1000)


def _blocks(values: Hu, side: int) -> Hu:
    """(side, side, side, *blocks): the cube that starts at each block."""
    cubes = sliding_window_view(values, (side,) * 3)[::_BLOCK, ::_BLOCK, ::_BLOCK]
    return np.ascontiguousarray(cubes.transpose(3, 4, 5, 0, 1, 2))


def _block_means(values: Hu, factor: int) -> Hu:
    for axis in range(3 if factor > 1 else 0):
        sums = np.add.reduceat(values, np.arange(0, values.shape[axis], factor), axis)
        values = (sums / factor).astype(np.float32)
    return values


def _coarser(affine: Array, factor: int) -> Array:
    """Of the grid whose voxels are blocks of `factor` voxels a side."""
    scaling = np.diag([factor, factor, factor, 1.0])
    scaling[:3, 3] = (factor - 1) / 2
    return affine @ scaling


def _spread(vectors: Array, source: Array, target: Array, shape: tuple[int, ...]) -> Hu:
    """(3, ...) vectors interpolated linearly onto a parallel grid. `source` and `target` are affines."""
    matrix, vectors = np.linalg.solve(source, target), vectors.astype(np.float32)
    for axis, size in enumerate(shape):
        count = vectors.shape[1]
        places = (matrix[axis, axis] * np.arange(size) + matrix[axis, 3]).clip(0, count - 1)
        weights = np.maximum(1 - np.abs(np.arange(count)[:, None] - places), 0).astype(np.float32)
        vectors = np.tensordot(vectors, weights, (1, 0))
    return vectors
