"""From outlined regions to findings, measured in the patient's millimetres."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.concepts import LesionKind
from tomolens.core.findings import Detection, Finding, Lesion, Mask, Point, Proposal
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region
from tomolens.core.resample import axial_axis, voxel_mm3
from tomolens.core.scan import Scan
from tomolens.io.dicom.encoding import uid_from_name
from tomolens.io.sources import Numbering
from tomolens.models.runtime import Model

_ANGLES = np.radians(np.arange(180))
_IDENTIFYING = ("position_mm", "volume_mm3", "mean_hu")
MOST_FAINT = 30


def measure_proposals(
    scan: Scan,
    kind: LesionKind,
    proposals: Iterable[Proposal | Point],
    statement: str,
    min_score: float,
    notes: Sequence[str] = (),
    not_assessed: Array | None = None,
    models: Sequence[Model] = (),
) -> Detection:
    """The proposals that score `min_score` or more, best first. A shared voxel goes to the better one.

    The best `MOST_FAINT` of the others, and of the points, are kept apart as faint candidates. Only the
    slices that hold an outline are read.

    Args:
        notes: The detector's own. The scan's are added.
        not_assessed: Boolean, on the scan's grid.
        models: Those that took part, the detector first, for the outputs to name and describe.
    """
    ranked = sorted(proposals, key=lambda one: -(one.score or 0))
    outlined = [one for one in ranked if isinstance(one, Proposal)]
    count = sum(one.score >= min_score for one in outlined)
    apart = _apart(outlined[: count + MOST_FAINT])
    kept = [one for one in apart if one.score >= min_score]
    points = [one for one in ranked if isinstance(one, Point) and not _lies_in(one, apart, scan.geometry)]
    faint: list[Proposal | Point] = [*apart[len(kept) :], *points]
    faint.sort(key=lambda one: -(one.score or 0))
    lesions = measure_lesions(scan, kind, dict(enumerate([*kept, *faint[:MOST_FAINT]], 1)))
    decision = next((model.decision for model in models if model.decision), None)
    if decision and decision.min_score != min_score:
        notes = [
            *notes,
            f"The stated sensitivity holds at the model's own threshold, {decision.min_score:.3g}.",
        ]
    unjudged = None
    if not_assessed is not None and not_assessed.any():
        unjudged = Mask(np.asarray(not_assessed, bool).view(np.uint8), scan.geometry, {1: "Not assessed"})
    return Detection(
        scan=scan,
        lesion=kind,
        findings=tuple(finding for finding, _ in lesions[: len(kept)]),
        regions=tuple(proposal.region for proposal in kept),
        statement=statement,
        min_score=float(min_score),
        slice_numbering=Numbering(scan).meaning,
        notes=tuple(dict.fromkeys((*scan.notes, *notes))),
        not_assessed=unjudged,
        cards=tuple(model.card for model in models if model.card),
        uncounted=tuple(lesions[len(kept) :]),
    )


def measure_lesions(scan: Scan, kind: LesionKind, proposals: Mapping[int, Proposal | Point]) -> list[Lesion]:
    """Each proposal as a finding with the label that it is listed under, and a tracking UID of its own."""
    regions = {label: one.region for label, one in proposals.items() if isinstance(one, Proposal)}
    sums_hu = dict(zip(regions, _slice_sums_hu(scan, list(regions.values())), strict=True))
    numbering, lesions = Numbering(scan), []
    for label, one in proposals.items():
        if isinstance(one, Proposal):
            measures = _measures(one.region, sums_hu[label], scan.geometry)
        else:
            x, y, z = map(float, one.position_mm)
            measures = {"position_mm": (x, y, z), "diameter_mm": float(one.diameter_mm or math.nan)}
            measures |= {"volume_mm3": math.nan, "mean_hu": math.nan}
        # From the voxels alone, so that the same outline on the same scan gets the same UID from anyone.
        name = repr([kind.name, *(measures[key] for key in _IDENTIFYING)])
        if isinstance(one, Proposal):
            measures |= {"type": one.type, "side": one.side, **one.measures}
            measures.setdefault(
                "mean_diameter_mm", (measures["diameter_mm"] + measures["short_diameter_mm"]) / 2
            )
            measures = {key: at.item() if isinstance(at, np.generic) else at for key, at in measures.items()}
        slice_number, instance_uid = numbering.at(measures["position_mm"])
        finding = Finding(
            label=label,
            kind=kind.name,
            score=None if one.score is None else float(one.score),
            slice_number=slice_number,
            instance_uid=instance_uid,
            tracking_uid=uid_from_name(f"{instance_uid}/{name}"),
            **measures,
        )
        lesions.append(Lesion(finding, regions.get(label)))
    return lesions


def _measures(region: Region, sums_hu: Array, geometry: Geometry) -> dict[str, Any]:
    indices, volumes_mm3 = region.indices, voxel_mm3(geometry)
    weights = volumes_mm3[indices[:, 0]]
    long_mm, short_mm = diameters_mm(region, geometry)
    return {
        "position_mm": tuple(np.average(geometry.to_patient(indices), axis=0, weights=weights).tolist()),
        "diameter_mm": long_mm,
        "short_diameter_mm": short_mm,
        "volume_mm3": float(weights.sum()),
        "mean_hu": float(sums_hu @ volumes_mm3[region.box[0]] / weights.sum()),
    }


def _lies_in(point: Point, proposals: Sequence[Proposal], geometry: Geometry) -> bool:
    voxel = Region.around(np.ones((1, 1, 1), bool), np.rint(geometry.to_index(point.position_mm)))
    return any(voxel.shared_with(one.region).any() for one in proposals)


def diameters_mm(region: Region, geometry: Geometry) -> tuple[float, float]:
    """The greatest caliper width on any axial slice, and the width at right angles to it on that slice.

    A width is the span of the voxels' centres plus half a pixel, which is unbiased for a digitised disc;
    the span of their corners would add a millimetre. It is never under one pixel.
    """
    axis = axial_axis(geometry)
    steps_mm = np.delete(geometry.affine[:3, :3].T, axis, axis=0)
    # The two steps in coordinates of their own plane, in which tilt may have left them off square.
    flat_mm = np.linalg.qr(steps_mm.T)[1].T
    reach_mm = flat_mm @ np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    pixel_mm = np.linalg.norm(reach_mm, axis=0)
    widths_mm = []
    for plane in np.moveaxis(region.inside, axis, 0):
        if (rows := np.flatnonzero(plane.any(axis=1))).size:
            # Only the two ends of a row can touch a caliper.
            ends = plane[rows].argmax(axis=1), plane.shape[1] - 1 - plane[rows, ::-1].argmax(axis=1)
            points = np.column_stack([np.tile(rows, 2), np.concatenate(ends)])
            spans_mm = np.ptp(points @ reach_mm, axis=0)
            longest = int(spans_mm.argmax())
            pair = [longest, (longest + len(_ANGLES) // 2) % len(_ANGLES)]
            widths = np.maximum(spans_mm[pair] + pixel_mm[pair] / 2, pixel_mm[pair])
            widths_mm.append((round(float(widths.max()), 6), round(float(widths.min()), 6)))
    return max(widths_mm)


def _apart(proposals: Sequence[Proposal]) -> list[Proposal]:
    """Each without the voxels of those before it, and none that is left empty."""
    kept: list[Proposal] = []
    for proposal in proposals:
        free = proposal.region.inside.astype(bool)
        for earlier in kept:
            free &= ~proposal.region.shared_with(earlier.region)
        if free.any():
            kept.append(replace(proposal, region=Region.around(free, proposal.region.corner)))
    return kept


def _slice_sums_hu(scan: Scan, regions: Sequence[Region]) -> list[Array]:
    """For each region, the sum of its values on each of its slices."""
    sums = [np.zeros(len(region.inside)) for region in regions]
    wanted = sorted({region.corner[0] + at for region in regions for at in range(len(region.inside))})
    for index, plane in zip(wanted, ordered_map(scan.slice, wanted), strict=True):
        for region, own in zip(regions, sums, strict=True):
            if 0 <= (at := index - region.corner[0]) < len(own):
                own[at] = plane[region.box[1:]][region.inside[at]].sum(dtype=np.float64)
    return sums
