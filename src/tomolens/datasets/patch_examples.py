"""Axial patches whose class is known, by patient."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage

from tomolens.core.arrays import Array
from tomolens.core.axial_patches import AxialPatch
from tomolens.core.progress import tracked
from tomolens.datasets.cohort import Subject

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
    sets: Iterable[PatchSet] = tracked(cohort, "Reading patches", len(cohort))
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
