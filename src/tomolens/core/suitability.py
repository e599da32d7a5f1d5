"""Whether a scan is the kind of input that a model learned from, and that can be measured."""

import numpy as np

from tomolens.core.arrays import Array, Hu, spread
from tomolens.core.concepts import Window
from tomolens.core.errors import TomolensError
from tomolens.core.padding import PADDING_BELOW_HU
from tomolens.core.regions import erode, reach
from tomolens.core.resample import slice_axis
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu

_SAMPLED_SLICES = 5
_SAMPLED_SIDE = 128
# Scanners themselves clip at air and at the top of a 12-bit scale.
_LOWEST_WINDOW_HU, _HIGHEST_WINDOW_HU = -950.0, 2900.0
_BESIDE_THE_END_HU = 50.0
_FEWEST_PILED = 20
_TIMES_USUAL_COUNT = 10
_TISSUE_ABOVE_HU = -500.0
_COUCH_THINNER_THAN_MM = 10.0
# An adult's trunk is wider than this range, and anything narrower is a specimen or a crop.
_SMALL_BODY_MM = (70.0, 220.0)
_CHANGES_TEXTURE = ("denoised", "sharpened", "upscaled")
_LEARNED_FROM = "The shipped models learned from the chests and abdomens of adults"


def check_input(scan: Scan, measured_in: Window | None = None, for_model: bool = True) -> Scan:
    """The scan, with a note on each way in which it is unlike what a task expects.

    Args:
        measured_in: For a task that finds or measures lesions, the window in which they are seen.
        for_model: Whether a trained model takes part.

    Raises:
        TomolensError: If the values are not HU, or have been clipped inside `measured_in`.
    """
    require_hu(scan)
    stride = max(1, min(scan.geometry.size) // _SAMPLED_SIDE)
    planes = np.stack([scan.slice(i)[::stride, ::stride] for i in spread(range(len(scan)), _SAMPLED_SLICES)])
    notes = _clipping_notes(planes, measured_in)
    if for_model:
        notes += _patient_notes(scan, planes, stride) + _processing_notes(scan)
    return scan.with_notes(notes)


def _clipping_notes(planes: Hu, window: Window | None) -> list[str]:
    values = planes[planes >= PADDING_BELOW_HU]
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    cut_below = low > _LOWEST_WINDOW_HU and _is_piled(values - low)
    cut_above = high < _HIGHEST_WINDOW_HU and _is_piled(high - values)
    if not (cut_below or cut_above):
        return []
    ends = [f"below {low:.0f} HU"] * cut_below + [f"above {high:.0f} HU"] * cut_above
    finding = f"The values have been clipped {' and '.join(ends)}"
    if window and (
        (cut_below and low > window.level_hu - window.width_hu / 2)
        or (cut_above and high < window.level_hu + window.width_hu / 2)
    ):
        raise TomolensError(
            f"{finding}, inside the {window.name.lower()} window, so findings and their measures would be "
            "wrong. Use the scan as it was before a window was applied."
        )
    return [f"{finding}. The models expect the whole range, and what lay beyond it cannot be measured."]


def _is_piled(from_end_hu: Array) -> bool:
    """Whether a spread of values runs up to the end of the range and piles up there, as no tissue does."""
    piled = np.count_nonzero(from_end_hu == 0)
    beside = from_end_hu[(from_end_hu > 0) & (from_end_hu <= _BESIDE_THE_END_HU)]
    levels, counts = np.unique(np.ceil(beside), return_counts=True)
    # An insert of one value in a noiseless phantom has next to nothing beside it.
    is_spread = len(levels) >= _BESIDE_THE_END_HU / 5
    return bool(is_spread and piled >= max(_FEWEST_PILED, _TIMES_USUAL_COUNT * np.median(counts)))


def _patient_notes(scan: Scan, planes: Hu, stride: int) -> list[str]:
    facts = scan.facts
    if facts.is_head or facts.is_child:
        whom = {(True, True): "a child's head", (True, False): "a head", (False, True): "a child"}
        evidence = f"The header says that this is a scan of {whom[facts.is_head, facts.is_child]}"
    elif _SMALL_BODY_MM[0] < (width_mm := _body_width_mm(scan, planes, stride)) < _SMALL_BODY_MM[1]:
        evidence = (
            f"The body is only about {round(width_mm, -1):.0f} mm across, like a head, a limb or a child"
        )
    else:
        return []
    return [f"{evidence}. {_LEARNED_FROM}, and their accuracy here is unknown."]


def _body_width_mm(scan: Scan, planes: Hu, stride: int) -> float:
    """Its greatest extent in the sampled slices. Infinite if they are not axial or do not hold all of it."""
    if abs(scan.geometry.normal[2]) < np.sqrt(0.5) or slice_axis(scan.geometry):
        return np.inf
    pixel_mm = np.multiply(scan.geometry.pixel_mm, stride)
    radii = reach(_COUCH_THINNER_THAN_MM / 2, pixel_mm)
    body = erode(planes > _TISSUE_ABOVE_HU, np.array([0, *radii])).any(axis=0)
    # A scanner's round field cuts the body off before the image's edge does.
    across = np.meshgrid(*(np.linspace(-1, 1, side) for side in body.shape), indexing="ij")
    margin = 2 * (radii + 1).max() / min(body.shape)
    if not body.any() or np.hypot(*across)[body].max() > 1 - 2 * margin:
        return np.inf
    return float(((np.ptp(np.argwhere(body), axis=0) + 2 * radii) * pixel_mm).max())


def _processing_notes(scan: Scan) -> list[str]:
    labels = " ".join([scan.facts.processing, *(step.label for step in scan.history)]).split()
    notes = []
    if done := [label for label in _CHANGES_TEXTURE if label in labels]:
        notes.append(
            f"Tomolens has already {' and '.join(done)} this scan. The models learned from, and were scored "
            "on, images as scanners make them."
        )
    if scan.acquired_mm > 1.5 * scan.geometry.coarsest_mm:
        notes.append(
            f"The scanner's slices were {scan.acquired_mm:.3g} mm thick or apart. A finer grid does not "
            "bring back the detail that they lack."
        )
    elif "thin" in labels and not scan.facts.acquired_mm:  # 0.2.0 did not record the thickness
        notes.append(
            "Tomolens interpolated these slices from thicker ones, whose detail is all that they hold."
        )
    return notes
