"""Patches cut from labelled scans, such as LIDC-IDRI as it is downloaded."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.core.axial_patches import AxialPatch
from tomolens.core.marks import Mark
from tomolens.core.scan import Scan
from tomolens.core.spread import spread
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.patch_examples import SOLID_HU, Example, PatchSet, bright_spots

_REACH_MM = 32.0
_SPOT_SLICES, _SPOTS_PER_SLICE, _CLEAR_MM = 8, 5, 10.0


def patch_set(series: Labelled) -> PatchSet:
    subject = (series.patient, series.name, series.split, series.keys, series.fingerprint)
    return PatchSet(*subject, series.voxel_mm, partial(_examples, series))


def _examples(series: Labelled) -> list[Example]:
    """As in the nodule CNN's paper: each slice of each outlined nodule, and each mark of a non-nodule.

    Labels that name no non-nodules get bright spots of the lungs in their place.
    """
    scan, marks = series.loaded(), series.marks or []
    nodules = [mark for mark in marks if mark.counts or mark.region]
    others_mm = _clear_of(nodules, series.non_nodules_mm, 0)
    if not (series.labels and series.labels.form == "LIDC"):
        others_mm = _clear_of(marks, _lung_spots_mm(scan), _CLEAR_MM)

    def cut(position_mm: Array) -> AxialPatch:
        patch = AxialPatch.cut(scan, position_mm, _REACH_MM)
        # All of LIDC-IDRI's patches are held at once.
        return replace(patch, hu=np.rint(patch.hu.clip(max=np.iinfo(np.int16).max)).astype(np.int16))

    sections = [section for mark in nodules for section in _sections(mark, scan)]
    return [
        *(Example(cut(centre_mm), True, weight=share) for centre_mm, share in sections),
        *(Example(cut(position_mm), False) for position_mm in others_mm),
    ]


def _sections(mark: Mark, scan: Scan) -> Iterator[tuple[Array, float]]:
    """The centre of a nodule in each slice, and the share of its volume there."""
    if mark.region is None:
        yield np.array(mark.position_mm), 1.0
        return
    voxels = mark.region.indices
    for number in np.unique(voxels[:, 0]):
        own = voxels[voxels[:, 0] == number]
        yield scan.geometry.to_patient(own.mean(0)), len(own) / len(voxels)


def _clear_of(marks: list[Mark], positions_mm: Array, gap_mm: float) -> Array:
    for mark in marks:
        distances_mm = np.linalg.norm(positions_mm - mark.position_mm, axis=1)
        positions_mm = positions_mm[distances_mm > mark.diameter_mm / 2 + gap_mm]
    return positions_mm


def _lung_spots_mm(scan: Scan) -> Array:
    """(n, 3) LPS: the brightest small things amid air that the body encloses, which are mostly vessels."""
    pixel_mm, places = min(scan.geometry.pixel_mm), []
    for number in spread(range(len(scan)), min(_SPOT_SLICES, len(scan))):
        hu = scan.slice(number)
        solid = ndimage.uniform_filter(hu, round(12 / pixel_mm)) > SOLID_HU
        lungs = ndimage.binary_fill_holes(solid) & ~solid
        spots = bright_spots(hu, pixel_mm)
        places += [(number, *spot) for spot in spots[lungs[tuple(spots.T)]][:_SPOTS_PER_SLICE]]
    return scan.geometry.to_patient(np.reshape(places, (-1, 3)))
