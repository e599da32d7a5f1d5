"""A scan as `tomolens info` lists it."""

import re
from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import ROUNDING_MM, Geometry
from tomolens.core.resample import runs
from tomolens.core.scan import Scan


@dataclass(frozen=True, eq=False)
class ListedScan:
    """One scan of an input.

    Attributes:
        name: Its file, or the folder of its first file, relative to the input.
        uid: Its series UID, if it has one.
        description: Its series description, and what tells it from other phases.
        problem: Why it cannot be used, such as a truncated slice.
        number: What `series` takes, from 1.
    """

    scan: Scan
    name: str
    uid: str | None = None
    description: str = ""
    problem: str | None = None
    number: int = 1

    def open(self) -> Scan:
        if self.problem:
            raise TomolensError(self.problem)
        return self.scan

    def summary(self) -> str:
        geometry = self.scan.geometry
        size = " x ".join(map(str, geometry.shape))
        spacing = " x ".join(f"{mm:.3g}" for mm in geometry.spacing_mm)
        parts = (f"{size} voxels of {spacing} mm", self.description, self.name and f"in {self.name}")
        return printable(", ".join(filter(None, parts)))


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey, or bytes that it cannot be sent."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def geometry_notes(geometry: Geometry) -> tuple[str, ...]:
    """What is unusual about where the slices lie."""
    notes = []
    gaps = geometry.gaps_mm
    is_hole = np.zeros(len(gaps), bool)
    is_hole[[run.stop - 1 for run in runs(geometry)[:-1]]] = True
    if is_hole.any():
        holes = "a hole" if is_hole.sum() == 1 else f"{is_hole.sum()} holes, the largest"
        notes.append(
            f"Slices are missing: the scan has {holes} of {gaps[is_hole].max():.4g} mm. "
            "Holes are never interpolated."
        )
    thick_mm = geometry.thicknesses_mm
    if np.ptp(thick_mm):
        notes.append(f"The slices differ in thickness, from {thick_mm.min():.3g} to {thick_mm.max():.3g} mm.")
    # Each thickness has its own usual gap. Where it changes, a gap counts only if it is not covered.
    counted = ~is_hole & ((thick_mm[:-1] == thick_mm[1:]) | (geometry.unscanned_mm > 0))
    for mm in () if geometry.is_regular else np.unique(thick_mm[:-1][counted]):
        before = np.flatnonzero(counted & (thick_mm[:-1] == mm))
        notes += _spacing_notes(gaps[before], before)
    if not geometry.is_regular and not notes:
        notes.append("The slices drift from an evenly spaced, straight stack. Each keeps its own position.")
    sideways_mm = np.linalg.norm(np.cross(geometry.slice_step_mm, geometry.normal)) * len(gaps)
    if geometry.tilt_deg > 0.1 and sideways_mm > 0.15:
        notes.append(f"The stack is tilted by {geometry.tilt_deg:.1f} degrees, going by its positions.")
    return tuple(notes)


def _spacing_notes(gaps_mm: Array, before: Array) -> list[str]:
    usual_mm = float(np.quantile(gaps_mm, 0.5, method="lower"))
    steps = np.round(gaps_mm / usual_mm)
    if steps.min() < 1 or (np.abs(gaps_mm - steps * usual_mm) > ROUNDING_MM * (steps + 1)).any():
        return [
            f"The slices are unevenly spaced, with gaps from {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm."
        ]
    missing = int((steps - 1).sum())
    if not missing:
        return []
    first = int(np.argmax(steps > 1))
    count = "1 slice is" if missing == 1 else f"{missing} slices are"
    return [
        f"{count} missing: there is a gap of {gaps_mm[first]:.3g} mm after slice {before[first] + 1}, "
        f"where {usual_mm:.3g} mm is usual."
    ]
