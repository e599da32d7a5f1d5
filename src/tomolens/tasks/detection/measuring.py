"""From outlined regions to findings, measured in the patient's millimetres."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.concepts import LesionKind
from tomolens.core.findings import Detection, Finding, Mask, Proposal
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region
from tomolens.core.resample import axial_axis, voxel_mm3
from tomolens.core.scan import Scan
from tomolens.io.numbering import Numbering
from tomolens.models.runtime import Model

_ANGLES = np.radians(np.arange(180))


def measure_proposals(
    scan: Scan,
    kind: LesionKind,
    proposals: Iterable[Proposal],
    statement: str,
    min_score: float,
    notes: Sequence[str] = (),
    not_assessed: Array | None = None,
    models: Sequence[Model] = (),
) -> Detection:
    """The proposals that score `min_score` or more, best first. A shared voxel goes to the better one.

    Only the slices that hold a finding are read.

    Args:
        notes: The detector's own. The scan's are added.
        not_assessed: Boolean, on the scan's grid.
        models: Those that took part, the detector first, for the outputs to name and describe.
    """
    kept = _apart(sorted((one for one in proposals if one.score >= min_score), key=lambda one: -one.score))
    regions = tuple(proposal.region for proposal in kept)
    volumes_mm3, numbering = voxel_mm3(scan.geometry), Numbering(scan)
    findings = []
    for label, (proposal, sums_hu) in enumerate(zip(kept, _slice_sums_hu(scan, regions), strict=True), 1):
        region = proposal.region
        indices = region.indices
        weights = volumes_mm3[indices[:, 0]]
        x, y, z = np.average(scan.geometry.to_patient(indices), axis=0, weights=weights).tolist()
        long_mm, short_mm = diameters_mm(region, scan.geometry)
        slice_number, instance_uid = numbering.at((x, y, z))
        findings.append(
            Finding(
                label=label,
                kind=kind.name,
                position_mm=(x, y, z),
                diameter_mm=long_mm,
                score=float(proposal.score),
                volume_mm3=float(weights.sum()),
                mean_hu=float(sums_hu @ volumes_mm3[region.box[0]] / weights.sum()),
                short_diameter_mm=short_mm,
                type=proposal.type,
                side=proposal.side,
                slice_number=slice_number,
                instance_uid=instance_uid,
                mean_diameter_mm=(long_mm + short_mm) / 2,
            )
        )
        findings[-1] = replace(findings[-1], **proposal.measures)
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
        findings=tuple(findings),
        regions=regions,
        statement=statement,
        min_score=float(min_score),
        slice_numbering=numbering.meaning,
        notes=tuple(dict.fromkeys((*scan.notes, *notes))),
        not_assessed=unjudged,
        cards=tuple(model.card for model in models if model.card),
    )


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
