"""Put labels on a scan's grid, refusing those that were drawn on another."""

from collections.abc import Iterable, Sequence

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry

# Covers rounded headers, and never a grid that is shifted by half a voxel.
_TOLERANCE_VOXELS = 0.2


class LabelCanvas:
    """Labels on `geometry`, painted from the file `name`. With `only`, other labels are left out."""

    def __init__(self, geometry: Geometry, name: str, only: Sequence[int] | None = None) -> None:
        self.geometry, self.name, self.only = geometry, name, only
        self.labels = np.zeros(geometry.shape, np.uint8)
        self.overlaps = 0

    def paint(self, labels: Array, grid: Geometry) -> None:
        """Add a (slice, row, column) block whose voxels are voxels of the scan, in any axis order."""
        labels, affine = self._orient(labels, grid)
        own = self.geometry
        origins = own.to_index(affine[:3, 3] + np.arange(len(labels))[:, None] * affine[:3, 0])
        slices = np.clip(np.rint(origins[:, 0]).astype(int), 0, own.shape[0] - 1)
        within = (origins[:, 0] >= -0.5) & (origins[:, 0] <= own.shape[0] - 0.5)
        # An empty margin may lie beyond the scan.
        if not within.any() or any(labels[index].any() for index in np.flatnonzero(~within)):
            raise self.refusal("it reaches beyond the scan's slices")
        off_mm = np.abs((own.to_patient(origins) - own.positions_mm[slices]) @ own.normal)
        landed = off_mm <= _TOLERANCE_VOXELS * own.gaps_mm.min(initial=own.spacing_mm[0])
        # Where the scan lacks a slice, the mask may have it.
        lacking = np.zeros_like(landed)
        if not own.is_regular:
            gaps = own.gaps_mm[np.clip(origins[:, 0].astype(int), 0, own.shape[0] - 2)]
            lacking = gaps > 1.5 * own.gaps_mm.min()
        if (
            not landed.any()
            or not (landed | lacking)[within].all()
            or (np.abs(np.diff(slices[landed])) != 1).any()
        ):
            raise self.refusal("its slices lie at other positions")
        corners = np.rint(origins[landed, 1:]).astype(int)
        if np.abs(origins[landed, 1:] - corners).max() > _TOLERANCE_VOXELS:
            raise self.refusal("its voxels lie between the scan's")
        for source, target, corner in zip(np.flatnonzero(landed), slices[landed], corners, strict=True):
            plane = labels[source]
            start, stop = np.maximum(corner, 0), np.minimum(corner + plane.shape, own.size)
            shared = plane[tuple(map(slice, start - corner, stop - corner))]
            is_cut = shared.shape != plane.shape and np.count_nonzero(shared) < np.count_nonzero(plane)
            if is_cut or (stop <= start).any():
                raise self.refusal("it reaches beyond the scan's field of view")
            self._paint(np.s_[target, start[0] : stop[0], start[1] : stop[1]], shared)

    def paint_slices(self, slices: Iterable[tuple[int, Array]]) -> None:
        """Add whole slices of the scan's own grid, by index."""
        for index, plane in slices:
            self._paint(np.s_[index, :, :], plane)

    def refusal(self, cause: str) -> TomolensError:
        return TomolensError(f"{self.name} is not a mask of this scan: {cause}.")

    def _paint(self, where: tuple[int, slice, slice], plane: Array) -> None:
        if not np.can_cast(plane.dtype, self.labels.dtype):
            self.labels = self.labels.astype(plane.dtype)
        region, inside = self.labels[where], plane > 0 if self.only is None else np.isin(plane, self.only)
        self.overlaps += int(np.count_nonzero(region[inside]))
        region[inside] = plane[inside]

    def _orient(self, labels: Array, grid: Geometry) -> tuple[Array, Array]:
        """The block and its affine, turned so that its rows and columns run as the scan's do."""
        affine, order, flipped = grid.affine.copy(), [], []
        steps = affine[:3, :3].T
        for wanted in (self.geometry.row_step_mm, self.geometry.column_step_mm):
            cosines = steps @ wanted / np.linalg.norm(steps, axis=1)
            axis = int(np.abs(cosines).argmax())
            if labels.shape[axis] == 1:  # a lone plane has no spacing of its own
                steps[axis] *= np.linalg.norm(wanted) / np.linalg.norm(steps[axis])
            error_mm = np.linalg.norm(np.sign(cosines[axis]) * steps[axis] - wanted) * labels.shape[axis]
            if axis in order or error_mm > _TOLERANCE_VOXELS * np.linalg.norm(wanted):
                raise self.refusal("its voxels have another size or orientation")
            order.append(axis)
            flipped += [axis] if cosines[axis] < 0 else []
        for axis in flipped:
            affine[:, 3] += (labels.shape[axis] - 1) * affine[:, axis]
            affine[:, axis] *= -1
        order.insert(0, 3 - sum(order))
        return np.flip(labels, tuple(flipped)).transpose(order), affine[:, [*order, 3]]
