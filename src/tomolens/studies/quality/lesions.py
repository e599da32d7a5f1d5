"""Discs inserted at many sites in each slice, and how much of their contrast a process keeps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.metrics.regions import SOFT_TISSUE_HU
from tomolens.simulate.phantom import disc
from tomolens.studies.quality.process import Process, on_grid_of

Tissue = Literal["soft", "lung"]
_TISSUE_HU = {"soft": SOFT_TISSUE_HU, "lung": (-970.0, -600.0)}
_BODY_ABOVE_HU = -300.0
_MARGIN_MM = 2.0
_GAP_MM = 11.0
_SCATTERED_TRIES = 500


@dataclass(frozen=True)
class Lesions:
    """Discs of unit contrast in a stack of slices.

    Attributes:
        layer: (slice, row, column), to be scaled and added to the slices.
        kinds: Of that shape: within each disc, 1 + the index of its diameter; elsewhere 0.
        sites: For each slice, the (site, 2) whole row and column of the centres.
        reach: Each site has to itself a square of 2 reach + 1 pixels, which lies within the slice.
    """

    diameters_mm: Sequence[float]
    layer: Hu
    kinds: Array
    sites: list[Array]
    reach: int

    def added_to(self, scan: Scan, contrast_hu: float) -> Scan:
        return replace(scan, voxels=scan.hu + np.float32(contrast_hu) * self.layer)

    def patches(self, images: Hu) -> list[Array]:
        """For each image, the (site, pixel) values of its sites' squares."""
        side = 2 * self.reach + 1
        return [
            sliding_window_view(hu, (side, side))[tuple((sites - self.reach).T)].reshape(-1, side * side)
            for hu, sites in zip(images, self.sites, strict=True)
        ]

    def radius_mm(self, pixel_mm: float) -> Array:
        """(pixel,): the distance of each pixel of a site's square from its centre."""
        offsets_mm = np.arange(-self.reach, self.reach + 1) * pixel_mm
        return np.hypot(offsets_mm[:, None], offsets_mm).ravel()

    def kept(self, change_hu: Hu, contrast_hu: float) -> dict[float, float]:
        """By diameter: the mean change over the whole of the discs, as a share of what was inserted."""
        masks = (self.kinds == kind + 1 for kind in range(len(self.diameters_mm)))
        return {
            mm: float(change_hu[mask].mean() / self.layer[mask].mean() / contrast_hu)
            if mask.any()
            else math.nan
            for mm, mask in zip(self.diameters_mm, masks, strict=True)
        }


def contrast_kept(
    process: Process,
    scan: Scan,
    diameter_mm: float,
    contrast_hu: float,
    tissue: Tissue = "soft",
    processed: Scan | None = None,
) -> float:
    """The share of their contrast that sharp discs keep, inserted all over one tissue of `scan`.

    It is the mean of process(scan + discs) - process(scan) over the whole of the discs, divided by the
    same for the input. `scan` is a slice or a few. Pass `processed` if you already have process(scan).
    """
    pixel_mm = square_pixel_mm(scan)
    room = [room_for(diameter_mm, hu, pixel_mm, tissue) for hu in scan.hu]
    lesions = scatter(room, [diameter_mm], pixel_mm, np.random.default_rng(0))
    if not lesions.kinds.any():
        raise TomolensError(f"The scan has no {tissue} tissue with room for a {diameter_mm:g} mm lesion.")
    without = on_grid_of(scan, process(scan) if processed is None else processed)
    change_hu = on_grid_of(scan, process(lesions.added_to(scan, contrast_hu))) - without
    return lesions.kept(change_hu, contrast_hu)[diameter_mm]


def square_pixel_mm(scan: Scan) -> float:
    down_mm, across_mm = scan.geometry.pixel_mm
    if not math.isclose(down_mm, across_mm, rel_tol=0.02):
        raise TomolensError(
            f"Lesions are inserted into slices with square pixels, not {down_mm:.3g} x {across_mm:.3g} mm."
        )
    return down_mm


def room_for(diameter_mm: float, hu: Hu, pixel_mm: float, tissue: Tissue = "soft") -> Array:
    """Where in a (row, column) slice a lesion can be centred and lie wholly within the tissue."""
    smooth = ndimage.gaussian_filter(hu, 1.5 / pixel_mm)
    inside = (smooth > _TISSUE_HU[tissue][0]) & (smooth < _TISSUE_HU[tissue][1])
    if tissue == "lung":
        # The table's foam and clothing are as dense as lung, so only what the body encloses counts.
        parts, _ = ndimage.label(smooth > _BODY_ABOVE_HU)
        largest = 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax()
        inside &= ndimage.binary_fill_holes(parts == largest)
    side = 2 * round((diameter_mm / 2 + _MARGIN_MM) / pixel_mm) + 1
    return ndimage.minimum_filter(inside, side, mode="constant")


def scatter(
    room: Sequence[Array],
    diameters_mm: Sequence[float],
    pixel_mm: float,
    rng: np.random.Generator,
    blur_mm: float = 0.0,
) -> Lesions:
    """Fill each slice's `room` with well-separated discs, of each diameter in turn, blurred by a Gaussian."""
    reach = math.ceil((max(diameters_mm) + _GAP_MM) / 2 / pixel_mm)
    side = 2 * reach + 1
    sharp = [disc((side, side), (reach, reach), mm, pixel_mm) for mm in diameters_mm]
    blurred = [ndimage.gaussian_filter(shape, blur_mm / pixel_mm) for shape in sharp]
    layer = np.zeros((len(room), *room[0].shape), np.float32)
    kinds = np.zeros(layer.shape, np.uint8)
    sites = [_spaced_sites(allowed, reach, rng) for allowed in room]
    turns = cycle(range(len(diameters_mm)))
    for index, centres in enumerate(sites):
        for (row, column), kind in zip(centres - reach, turns, strict=False):
            square = np.s_[index, row : row + side, column : column + side]
            layer[square], kinds[square] = blurred[kind], (sharp[kind] >= 0.5) * (kind + 1)
    return Lesions(diameters_mm, layer, kinds, sites, reach)


def _spaced_sites(allowed: Array, reach: int, rng: np.random.Generator) -> Array:
    """Centres of squares that do not overlap: a shifted grid, which packs best, then any that still fit."""
    side = 2 * reach + 1
    free = allowed[reach:-reach, reach:-reach].copy()
    places = np.argwhere(free)
    offset = rng.integers(side, size=2)
    on_grid = np.argwhere(free[offset[0] :: side, offset[1] :: side]) * side + offset
    scattered = places[rng.choice(len(places), min(len(places), _SCATTERED_TRIES), replace=False)]
    chosen = []
    for row, column in np.concatenate([on_grid, scattered]).tolist():
        if free[row, column]:
            chosen.append((row + reach, column + reach))
            free[max(row - side + 1, 0) : row + side, max(column - side + 1, 0) : column + side] = False
    return np.array(chosen, int).reshape(-1, 2)
