"""What a scan and a model must have before lesions can be detected."""

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.models.card import Decision
from tomolens.models.runtime import Model

_SHORTEST_MM = 12.0


def decision_of(detector: Model) -> Decision:
    if detector.decision is None:
        raise TomolensError(f"The card of {detector.name} has no threshold. Train it again.")
    return detector.decision


def require_searchable(scan: Scan, thickest_mm: float, task: str) -> None:
    """`task` is what needs depth, such as "Telling a nodule from a vessel"."""
    geometry = scan.geometry
    if (depth_mm := np.multiply(geometry.shape, geometry.spacing_mm).min()) < _SHORTEST_MM:
        raise TomolensError(f"The scan is {depth_mm:.3g} mm deep. {task} takes at least {_SHORTEST_MM:g} mm.")
    if scan.acquired_mm > thickest_mm:
        if scan.acquired_mm > geometry.coarsest_mm:
            slices = "The scanner's slices, which a finer grid cannot improve on, were"
        else:
            slices = "The slices are" if geometry.mixed_thickness_mm is None else "Some of the slices are"
        raise TomolensError(
            f"{slices} {scan.acquired_mm:.3g} mm thick or apart, and detection needs at most "
            f"{thickest_mm:g} mm. Use a thinner reconstruction of this scan."
        )
    require_hu(scan)
