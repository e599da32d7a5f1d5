"""The one slice of each case that is looked at closely: its ROI, its profile and its pictures."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.padding import without_padding
from tomolens.core.scan import Scan
from tomolens.metrics.profiles import Line, Profile, fwhm_mm, line_across_peak, line_profile
from tomolens.metrics.regions import Roi, roi_statistics, soft_tissue_roi, uniform_roi
from tomolens.report.blocks import Figure

REFERENCE = "Reference"
_ZOOM_MM = 70.0
# The scale of a difference picture covers this percentile of the differences within the body.
_SCALE_PERCENTILE = 99
_BODY_ABOVE_HU = -300.0


@dataclass(frozen=True)
class Placement:
    """Where to look, with slices counted from 1. What is left out is chosen from the reference alone."""

    slice: int | None = None
    roi: Roi | None = None
    profile: Line | None = None


@dataclass(frozen=True)
class Closeup:
    """A placement settled for one case. `line` is None where the slice has no peak to measure."""

    geometry: Geometry
    index: int
    roi: Roi
    zoom: Roi
    line: Line | None

    @classmethod
    def choose(cls, reference: Scan, placement: Placement) -> Self:
        index = len(reference) // 2 if placement.slice is None else placement.slice - 1
        if not 0 <= index < len(reference):
            raise TomolensError(f"There is no slice {index + 1}: the reference has 1..{len(reference)}.")
        hu, pixel_mm = without_padding(reference.slice(index))[0], reference.geometry.pixel_mm
        roi = placement.roi or uniform_roi(hu, pixel_mm)
        line = placement.profile or line_across_peak(hu)
        # Refuses a user's bad places before any arithmetic on them, and before any method has run.
        cls(reference.geometry, index, roi, roi, line).measure(hu)
        size = round(_ZOOM_MM / max(pixel_mm))
        if placement.roi:
            zoom = Roi.around(
                (roi.row + roi.size / 2, roi.column + roi.size / 2), max(size, roi.size), hu.shape
            )
        elif placement.profile:
            ends = np.reshape(placement.profile, (2, 2))
            zoom = Roi.around(tuple(ends.mean(axis=0)), max(size, math.ceil(math.dist(*ends))), hu.shape)
        else:
            zoom = soft_tissue_roi(hu, size)
        return cls(reference.geometry, index, roi, zoom, line)

    def measure(self, hu: Hu) -> dict[str, float]:
        hu = without_padding(hu)[0]
        mean_hu, sd_hu = roi_statistics(hu, self.roi)
        width_mm = fwhm_mm(self._profile(hu, self.line)) if self.line else math.nan
        return {"roi_mean_hu": mean_hu, "roi_sd_hu": sd_hu, "fwhm_mm": width_mm}

    def figures(self, slices: dict[str, Hu], window_hu: tuple[float, float], where: str) -> list[Figure]:
        """`slices` holds each method's slice and `REFERENCE`'s; `where` names the slice in the captions."""
        from tomolens.report.figures import Curve, Plot, line_plot, slice_panels

        filled = {name: without_padding(hu)[0] for name, hu in slices.items()}
        reference, padding = without_padding(slices[REFERENCE])
        errors = {
            name: np.where(padding, 0, hu - reference) for name, hu in filled.items() if name != REFERENCE
        }
        body = reference >= min(_BODY_ABOVE_HU, reference.max())
        largest_hu = max(np.percentile(np.abs(error[body]), _SCALE_PERCENTILE) for error in errors.values())
        limit_hu = max(1, math.ceil(largest_hu))
        annotations = f"{where}. Yellow: the ROI." + (" Blue: the profile's line." if self.line else "")
        whole, zoomed = (
            slice_panels(filled, self.geometry, window_hu, zoom, self.roi, self.line)
            for zoom in (None, self.zoom)
        )
        figures = [
            Figure("side-by-side", "Side by side", whole, annotations),
            Figure("zoom", "Zoomed", zoomed, f"{where}, enlarged without interpolation."),
            Figure(
                "difference",
                "Difference from the reference",
                slice_panels(errors, self.geometry, (-limit_hu, limit_hu), differences=True),
                f"{where}: each image less the reference, in HU, with no window applied. Noise shows as "
                "grain. The outline of an organ or a bone means that it was blurred, moved or changed.",
            ),
        ]
        if self.line:
            curves = [
                Curve(name, *self._profile(hu, self.line), baseline=name == REFERENCE)
                for name, hu in filled.items()
            ]
            png = line_plot(Plot(curves, "Distance along the line (mm)", "HU"))
            figures.append(Figure("profile", "Profile", png, f"{where}, without clipping."))
        return figures

    def _profile(self, hu: Hu, line: Line) -> Profile:
        return line_profile(hu, line, self.geometry.pixel_mm)
