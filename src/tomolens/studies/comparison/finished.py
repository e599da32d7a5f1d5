"""Finished scans, ours or a vendor's, brought onto one grid and scored against a reference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError, several
from tomolens.core.geometry import Geometry
from tomolens.core.padding import PADDING_HU, without_padding
from tomolens.core.parallel import remember
from tomolens.core.resample import as_acquired, transpose
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.datasets.cohort import Case
from tomolens.datasets.pairs import align, require_same_anatomy
from tomolens.metrics.conventions import RED_CNN, Convention
from tomolens.studies.comparison.closeup import REFERENCE, Placement
from tomolens.studies.comparison.engine import Method, compare_methods
from tomolens.studies.comparison.results import Comparison

_SAME_SIZE_SHARE = 0.005
_PARALLEL_COSINE = 0.99999
# Positions are often rounded to 0.1 mm, so a voxel need not be quite covered.
_COVERED_SHARE = 0.9
_FEWEST_PIXELS = 16


def compare_scans(
    reference: Scan,
    others: Mapping[str, Scan],
    convention: Convention = RED_CNN,
    placement: Placement | None = None,
) -> Comparison:
    """Score each named scan, matched to the reference by position.

    Scans that differ in pixel size or in slices are averaged onto the coarsest grid, and the result says so.

    Raises:
        TomolensError: If a scan is not in HU, or does not line up with the reference.
    """
    reference = as_acquired(reference)
    scans, differing = {}, []
    for name, scan in {REFERENCE: reference, **others}.items():
        try:
            require_hu(scan)
            scans[name], same_grid = _line_up(reference, scan)
        except TomolensError as error:
            raise TomolensError(f"{name}: {error}") from error
        differing += [] if same_grid else [name]
    grid_note = ""
    if differing:
        grid = _coarsest_grid([scan.geometry for scan in scans.values()])
        scans = {name: _average_onto(scan, grid) for name, scan in scans.items()}
        for name in differing:
            try:
                require_same_anatomy(scans[REFERENCE], scans[name])
            except TomolensError as error:
                raise TomolensError(f"{name}: {error}") from error
        scans[REFERENCE] = _within_every_field(list(scans.values()))
        grid_note = (
            "The scans differ in pixel size or in slices, so all were averaged onto the coarsest grid, where "
            f"they overlap: {several(grid.shape[0], 'slice')} of {_thickness_mm(grid):.3g} mm, with "
            f"{grid.size[0]}x{grid.size[1]} pixels of {max(grid.pixel_mm):.3g} mm. Averaging lowers noise."
        )
    reference = scans.pop(REFERENCE)
    methods = {name: _constant(scan) for name, scan in scans.items()}
    result = compare_methods([Case("1", "the scan", reference, reference)], methods, convention, placement, 0)
    return replace(result, grid_note=grid_note)


def _line_up(reference: Scan, scan: Scan) -> tuple[Scan, bool]:
    """The scan with its axes parallel to the reference's, and whether it is on the same grid."""
    try:
        return align(reference, scan)[1], True
    except TomolensError:
        scan = as_acquired(scan)
        ours = _axes(reference.geometry)
        if abs(ours[1] @ _axes(scan.geometry)[2]) > _PARALLEL_COSINE:
            scan = transpose(scan, (0, 2, 1))
        parallel = (np.abs((ours * _axes(scan.geometry)).sum(axis=1)) > _PARALLEL_COSINE).all()
        sizes = [(*one.geometry.spacing_mm, _thickness_mm(one.geometry)) for one in (reference, scan)]
        # Between grids of one size, averaging would be interpolation, which blurs only the scan that moves.
        if not parallel or np.allclose(sizes[0], sizes[1], rtol=_SAME_SIZE_SHARE):
            raise
        return scan, False


def _coarsest_grid(geometries: Sequence[Geometry]) -> Geometry:
    """The largest pixels at the thickest slices' depths, cut to what all the scans cover."""
    plane = max(geometries, key=lambda one: np.prod(one.pixel_mm))
    stack = max(geometries, key=lambda one: (round(_thickness_mm(one), 2), one.spacing_mm[0]))
    # Along the pixels' own stack, which a tilted gantry shears.
    steps = (stack.positions_mm - plane.positions_mm[0]) @ plane.normal / (plane.slice_step_mm @ plane.normal)
    positions_mm = plane.positions_mm[0] + steps[:, None] * plane.slice_step_mm
    grid = replace(plane, positions_mm=positions_mm, thickness_mm=_thickness_mm(stack), lone_step_mm=None)

    def covered(weights: Sequence[Array]) -> Array:
        return np.flatnonzero(np.min([one.sum(axis=1) for one in weights], axis=0) >= _COVERED_SHARE)

    slices = covered([_slice_weights(one, grid) for one in geometries])
    rows, columns = (
        covered(
            [_pixel_weights(one, one.positions_mm[0], grid, _beside(one, grid), axis) for one in geometries]
        )
        for axis in (0, 1)
    )
    if not slices.size or min(len(rows), len(columns)) < _FEWEST_PIXELS:
        raise TomolensError(
            "The scans do not line up: no slice of the thickest is covered by all the others."
        )
    corner_mm = rows[0] * grid.row_step_mm + columns[0] * grid.column_step_mm
    return replace(grid, size=(len(rows), len(columns)), positions_mm=positions_mm[slices] + corner_mm)


def _beside(source: Geometry, grid: Geometry) -> Array:
    """Where the grid's first pixel would lie at the depth of the source's first slice."""
    return grid.to_patient([grid.to_index(source.positions_mm[0])[0], 0, 0])


def _average_onto(scan: Scan, grid: Geometry) -> Scan:
    source, by_slice = scan.geometry, _slice_weights(scan.geometry, grid)

    def compute(index: int) -> Hu:
        total = np.zeros((2, *grid.size))
        for at in np.flatnonzero(by_slice[index] > 1e-3):
            weights = (
                _pixel_weights(source, source.positions_mm[at], grid, grid.positions_mm[index], axis)
                for axis in (0, 1)
            )
            down, across = (
                sparse.csr_array(one / one.sum(axis=1, keepdims=True).clip(1e-9)) for one in weights
            )
            for layer, image in zip(total, without_padding(scan.slice(int(at))), strict=True):
                layer += by_slice[index, at] * (across @ (down @ image.astype(np.float64)).T).T
        hu, padded = total / by_slice[index][by_slice[index] > 1e-3].sum()
        return np.where(padded > 1e-3, PADDING_HU, hu).astype(np.float32)

    return replace(scan, geometry=grid, voxels=remember(compute))


def _within_every_field(scans: Sequence[Scan]) -> Scan:
    """The first scan, padded wherever any is, so that a smaller field of view does not count as error."""

    def compute(index: int) -> Hu:
        outside = np.any([scan.slice(index) == PADDING_HU for scan in scans], axis=0)
        return np.where(outside, np.float32(PADDING_HU), scans[0].slice(index))

    return replace(scans[0], voxels=compute)


def _slice_weights(source: Geometry, grid: Geometry) -> Array:
    step_mm = min(source.spacing_mm[0], _thickness_mm(source))
    # Overlapping slices already reach beyond their step, so fewer of them make up a thickness.
    width_mm = max(step_mm, _thickness_mm(grid) - _thickness_mm(source) + step_mm)
    return _overlaps(grid.positions_mm @ grid.normal, width_mm, source.positions_mm @ grid.normal, step_mm)


def _pixel_weights(source: Geometry, source_mm: Array, grid: Geometry, grid_mm: Array, axis: int) -> Array:
    """Along the rows or the columns, between two slices whose first pixels lie at these points."""
    direction = _axes(grid)[axis + 1]
    wanted_mm, given_mm = (
        (first_mm + np.arange(one.size[axis])[:, None] * (one.row_step_mm, one.column_step_mm)[axis])
        @ direction
        for one, first_mm in ((grid, grid_mm), (source, source_mm))
    )
    return _overlaps(wanted_mm, grid.pixel_mm[axis], given_mm, source.pixel_mm[axis])


def _overlaps(wanted_mm: Array, wanted_width_mm: float, given_mm: Array, given_width_mm: float) -> Array:
    """(wanted, given): the share of each wanted interval that each given one covers, from their centres."""
    reach_mm = (wanted_width_mm + given_width_mm) / 2
    shared_mm = reach_mm - np.abs(wanted_mm[:, None] - given_mm)
    return shared_mm.clip(0, min(wanted_width_mm, given_width_mm)) / wanted_width_mm


def _axes(geometry: Geometry) -> Array:
    steps = np.stack([geometry.normal, geometry.row_step_mm, geometry.column_step_mm])
    return steps / np.linalg.norm(steps, axis=1, keepdims=True)


def _thickness_mm(geometry: Geometry) -> float:
    return geometry.thickness_mm or geometry.spacing_mm[0]


def _constant(scan: Scan) -> Method:
    return lambda _: scan
