"""Axial patches whose class is known, by patient."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from PIL import Image
from scipy import ndimage

from tomolens.core.arrays import Array, spread
from tomolens.core.parallel import track
from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Subject
from tomolens.datasets.labelled import Labelled
from tomolens.tasks.nodules.axial_patches import AxialPatch

SOLID_HU = -400
# How the JPEG candidates were stored: their window, quality, and where in an 8x8 block their centre lies.
_LOW_HU, _WIDTH_HU = -1000, 1400
_QUALITY, _BLOCK, _CENTRE_IN_BLOCK = 75, 8, 2


@dataclass(frozen=True)
class Example:
    """Attributes:
    lossy: Whether it has been a JPEG.
    extra: A further view of a nodule, which may teach but is never scored.
    weight: How often it is drawn, beside others of its class.
    """

    patch: AxialPatch
    nodule: bool
    lossy: bool = False
    extra: bool = False
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class PatchSet(Subject):
    """The examples of one scan, read when they are first asked for."""

    spacing_mm: tuple[float, float, float]
    read: Callable[[], list[Example]] = field(repr=False)

    @property
    def voxel_mm(self) -> tuple[float, float, float]:
        return self.spacing_mm

    @cached_property
    def examples(self) -> list[Example]:
        return self.read()


def examples_of(cohort: list[PatchSet], extras: bool = False) -> list[tuple[str, Example]]:
    """Each example, after its patient."""
    sets: Iterable[PatchSet] = track(cohort, "Reading patches", len(cohort))
    return [(one.patient, example) for one in sets for example in one.examples if extras or not example.extra]


def bright_spots(hu: Array, pixel_mm: float) -> Array:
    """(n, 2) rows and columns of the places that stand out as a small nodule does, the most first."""
    hu = np.clip(hu, -1000, 100).astype(np.float32)
    fine, coarse = (ndimage.gaussian_filter(hu, mm / pixel_mm, truncate=2.5) for mm in (1.2, 3.0))
    contrast = fine - coarse
    places = np.argwhere((contrast == ndimage.maximum_filter(contrast, 7)) & (contrast > 80))
    return places[np.argsort(-contrast[tuple(places.T)])]


def jpeg_hu(content: bytes) -> Array:
    """A candidate's file as whole HU."""
    grey = np.asarray(Image.open(io.BytesIO(content), formats=["JPEG"]).convert("L"))
    return np.rint(grey * (_WIDTH_HU / 255) + _LOW_HU).astype(np.int16)


def as_jpeg(patch: AxialPatch) -> AxialPatch:
    """A lossless patch, degraded exactly as the candidates were."""
    grey = (np.clip((patch.hu - np.float64(_LOW_HU)) / _WIDTH_HU, 0, 1) * 255).astype(np.uint8)
    top, left = (_CENTRE_IN_BLOCK - patch.centre.astype(int)) % _BLOCK
    file = io.BytesIO()
    Image.fromarray(np.pad(grey, ((top, 0), (left, 0)), "reflect")).save(file, "JPEG", quality=_QUALITY)
    return replace(patch, hu=jpeg_hu(file.getvalue())[top:, left:])


_REACH_MM = 32.0
_SPOT_SLICES, _SPOTS_PER_SLICE, _CLEAR_MM = 8, 5, 10.0


def patch_set(series: Labelled) -> PatchSet:
    subject = (series.patient, series.name, series.split, series.keys, series.fingerprint)
    return PatchSet(*subject, series.voxel_mm, partial(_examples, series))


def _examples(series: Labelled) -> list[Example]:
    """As in the nodule CNN's paper: each slice of each outlined nodule, and each annotated non-nodule.

    Labels that name no non-nodules get bright spots of the lungs in their place.
    """
    scan, annotations = series.load(), series.marks or []
    nodules = [annotation for annotation in annotations if annotation.counts or annotation.region]
    others_mm = _clear_of(nodules, series.non_nodules_mm, 0)
    if not (series.labels and series.labels.form == "LIDC"):
        others_mm = _clear_of(annotations, _lung_spots_mm(scan), _CLEAR_MM)

    def cut(position_mm: Array) -> AxialPatch:
        patch = AxialPatch.cut(scan, position_mm, _REACH_MM)
        # All of LIDC-IDRI's patches are held at once.
        return replace(patch, hu=np.rint(patch.hu.clip(max=np.iinfo(np.int16).max)).astype(np.int16))

    sections = [section for annotation in nodules for section in _sections(annotation, scan)]
    return [
        *(Example(cut(centre_mm), True, weight=share) for centre_mm, share in sections),
        *(Example(cut(position_mm), False) for position_mm in others_mm),
    ]


def _sections(annotation: Annotation, scan: Scan) -> Iterator[tuple[Array, float]]:
    """The centre of a nodule in each slice, and the share of its volume there."""
    if annotation.region is None:
        yield np.array(annotation.position_mm), 1.0
        return
    voxels = annotation.region.indices
    for number in np.unique(voxels[:, 0]):
        own = voxels[voxels[:, 0] == number]
        yield scan.geometry.to_patient(own.mean(0)), len(own) / len(voxels)


def _clear_of(annotations: list[Annotation], positions_mm: Array, gap_mm: float) -> Array:
    for annotation in annotations:
        distances_mm = np.linalg.norm(positions_mm - annotation.position_mm, axis=1)
        positions_mm = positions_mm[distances_mm > annotation.diameter_mm / 2 + gap_mm]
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
