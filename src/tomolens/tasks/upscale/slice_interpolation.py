"""Thick slices to thin ones, at any ratio.

A model splits each slice into four parts. Those are then divided afresh among the new slices, by a matrix
that is built so that averaging the new slices over each old one gives that old slice back.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.grids import section, slice_edges_mm, with_slices
from tomolens.core.padding import without_padding
from tomolens.core.parallel import in_worker, remember, thread_count
from tomolens.core.resample import runs
from tomolens.core.scan import Derivation, Scan
from tomolens.models.runtime import Model

MAX_RATIO, MAX_SLICES = 16, 10_000
_CONTEXT, _PARTS = 5, 4
_CORRECTIONS = 6


def interpolate_slices(scan: Scan, slice_mm: float, model: Model) -> Scan:
    """Slices as near to `slice_mm` as fill the scan's extent exactly. Holes stay holes."""
    geometry = scan.geometry
    stretches = runs(geometry)
    grids = [section(geometry, stretch) for stretch in stretches]
    counts = [_count(grid, slice_mm) for grid in grids]
    if sum(counts) > MAX_SLICES:
        raise TomolensError(f"The result would have {sum(counts):,} slices; the limit is {MAX_SLICES:,}.")
    fine = [with_slices(grid, count) for grid, count in zip(grids, counts, strict=True)]
    weights = sparse.block_diag(
        [resampling_weights(slice_edges_mm(grid), count) for grid, count in zip(grids, counts, strict=True)],
        "csr",
    )
    stretch_of = {index: stretch for stretch in stretches for index in stretch}
    kept = 2 * (_CORRECTIONS + thread_count()) + _CONTEXT
    thick = remember(scan.slice, kept)

    def split(index: int) -> Hu:
        stretch = stretch_of[index]
        near = np.clip(index + np.arange(_CONTEXT) - _CONTEXT // 2, stretch[0], stretch[-1])
        return model.run(np.stack([without_padding(thick(int(other)))[0] for other in near]))

    parts = remember(split, kept)

    def compute(index: int) -> Hu:
        row = slice(weights.indptr[index], weights.indptr[index + 1])
        shares, sources = weights.data[row].astype(np.float32), weights.indices[row]
        if in_worker():
            # Neighbouring new slices share an old one, and every thread would wait for it. Each looks ahead.
            parts(min(int(sources.max()) // _PARTS + index % thread_count(), len(scan) - 1))
        result = np.zeros(geometry.size, np.float32)
        for share, source in zip(shares, sources, strict=True):
            result += share * parts(int(source) // _PARTS)[source % _PARTS]
        nearest = thick(int(sources[shares.argmax()]) // _PARTS)
        return np.where(without_padding(nearest)[1], nearest, result)

    longest = fine[int(np.argmax(counts))]
    whole = replace(longest, positions_mm=np.concatenate([grid.positions_mm for grid in fine]))
    notes = (*_notes(geometry, whole, slice_mm, len(stretches)), *model.notes_for(geometry))
    step = Derivation(
        "thin slices",
        f"Slices interpolated to {whole.thickness_mm:.4g} mm with model {model.identity}.",
    )
    return scan.derive(compute, step, whole, notes)


def resampling_weights(edges_mm: Array, count: int) -> sparse.csr_array:
    """(new slice, part) weights, for old slices between `edges_mm` and `count` equal new ones."""
    old = len(edges_mm) - 1
    parts_mm = np.interp(np.arange(old * _PARTS + 1) / _PARTS, np.arange(old + 1), edges_mm)
    new_mm = np.linspace(edges_mm[0], edges_mm[-1], count + 1)
    # Each part is given the slope between its neighbours, so that slices finer than a part show no steps.
    centres = (parts_mm[1:] + parts_mm[:-1]) / 2
    rises = sparse.diags_array(
        [-np.ones(len(centres) - 1), np.ones(len(centres) - 1)], offsets=[-1, 1]
    ).tolil()
    rises[0, 0], rises[-1, -1] = -1, 1
    slopes = sparse.diags_array(1 / (rises @ centres)) @ rises
    means, moments = _overlaps(new_mm, parts_mm)
    weights = means + moments @ slopes

    # A new slice that straddles two old ones mixes them. Back-projection takes that error out again.
    shrink, spread = _overlaps(edges_mm, new_mm)[0], _overlaps(new_mm, edges_mm)[0]
    wanted = _overlaps(edges_mm, parts_mm)[0]
    for _ in range(_CORRECTIONS):
        weights = weights + spread @ (wanted - shrink @ weights)
    weights = sparse.csr_array(weights)
    weights.data[np.abs(weights.data) < 1e-3] = 0
    weights.eliminate_zeros()
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


def _overlaps(edges: Array, others: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The share of each cell that each other cell covers, and that times its offset in the other cell."""
    cuts = np.union1d(edges, others)
    middles = (cuts[1:] + cuts[:-1]) / 2
    cells, other_cells = (np.clip(np.searchsorted(e, middles) - 1, 0, len(e) - 2) for e in (edges, others))
    shares = np.diff(cuts) / np.diff(edges)[cells]
    offsets = middles - (others[other_cells] + others[other_cells + 1]) / 2
    shape = (len(edges) - 1, len(others) - 1)
    return (
        sparse.csr_array((shares, (cells, other_cells)), shape=shape),
        sparse.csr_array((shares * offsets, (cells, other_cells)), shape=shape),
    )


def _count(grid: Geometry, slice_mm: float) -> int:
    gap_mm = grid.spacing_mm[0]
    if not (math.isfinite(slice_mm) and gap_mm / MAX_RATIO <= slice_mm < gap_mm - 1e-3):
        raise TomolensError(
            f"The slices are {gap_mm:.4g} mm apart, so `slice_mm` must be less than that, "
            f"and at least {gap_mm / MAX_RATIO:.3g}; it is {slice_mm:g}."
        )
    edges_mm = slice_edges_mm(grid)
    return max(round((edges_mm[-1] - edges_mm[0]) / slice_mm), grid.shape[0])


def _notes(old: Geometry, new: Geometry, slice_mm: float, stretches: int) -> tuple[str, ...]:
    notes = []
    if not math.isclose(new.thickness_mm or 0, slice_mm, rel_tol=1e-3):
        notes.append(
            f"The slices are {new.thickness_mm:.4g} mm, so that they fill the scan's extent exactly."
        )
    if stretches > 1:
        notes.append(
            f"The scan's {stretches} stretches were interpolated separately; the holes between stay empty."
        )
    if old.thickness_mm and old.thickness_mm > 1.05 * old.spacing_mm[0]:
        notes.append("The input's slices overlap, so the new ones are blurred over more than their spacing.")
    return tuple(notes)
