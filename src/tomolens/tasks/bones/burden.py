"""How much of the skeleton the lesions take up: in all, in each bone, and since an earlier visit."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from tomolens.core.change import Volume, change_between
from tomolens.core.findings import Detection, Finding
from tomolens.core.regions import Region
from tomolens.tasks.anatomy.anatomy import Anatomy
from tomolens.tasks.anatomy.inference import AnatomyChoice, anatomy_of
from tomolens.tasks.anatomy.structures import in_words


def with_burden(detection: Detection, anatomy: AnatomyChoice = None) -> Detection:
    """The detection with each finding's bone, and the burden in its `assessment` and `conclusions`.

    Bones' volumes that the detection already holds are kept, since they may be from a user's own labels.
    """
    scan, bones = detection.scan, detection.assessment.get("bones")
    findings = tuple(
        finding if finding.location else _locate(finding, region, detection, anatomy_of(scan, anatomy))
        for finding, region in zip(detection.findings, detection.regions, strict=True)
    )
    if bones is None:
        volumes_ml = anatomy_of(scan, anatomy).volumes_ml("bone")
        bones = {in_words(name): {"volume_ml": ml} for name, ml in volumes_ml.items()}
    burdens_ml = Counter[str | None]()
    for finding in findings:
        burdens_ml[finding.location] += finding.volume_mm3 / 1000  # type: ignore[assignment]
    skeleton_ml = sum(bone["volume_ml"] for bone in bones.values())
    assessment = {
        **_share(detection.total_volume_mm3 / 1000, skeleton_ml),
        "skeleton_ml": skeleton_ml,
        "bones": {
            name: {"volume_ml": bone["volume_ml"], **_share(burdens_ml[name], bone["volume_ml"])}
            for name, bone in bones.items()
        },
    }
    conclusions = [_sentence(assessment)]
    if change := _change(detection):
        assessment |= change[0]
        conclusions.append(change[1])
    return replace(detection, findings=findings, assessment=assessment, conclusions=tuple(conclusions))


def location_fields(anatomy: Anatomy, points_mm: np.ndarray) -> dict[str, Any]:
    """The fields of a finding that say which bone holds these (n, 3) LPS points."""
    location = anatomy.locate(points_mm, "bone")
    return {"location": location.text, "site": location.site, "side": location.side} if location else {}


def _locate(finding: Finding, region: Region, detection: Detection, anatomy: Anatomy) -> Finding:
    return replace(finding, **location_fields(anatomy, detection.scan.geometry.to_patient(region.indices)))


def _share(burden_ml: float, bone_ml: float) -> dict[str, float | None]:
    return {"burden_ml": float(burden_ml), "burden_percent": 100 * burden_ml / bone_ml if bone_ml else None}


def _sentence(assessment: dict[str, Any]) -> str:
    sentence = f"Burden: {assessment['burden_ml']:,.1f} ml"
    if skeleton_ml := assessment["skeleton_ml"]:
        sentence += (
            f", or {assessment['burden_percent']:.2f}% of the {skeleton_ml:,.0f} ml of skeleton in the scan"
        )
    each = [
        f"{name}: {bone['burden_ml']:,.2f} ml ({bone['burden_percent']:.2f}%)"
        for name, bone in assessment["bones"].items()
        if bone["burden_ml"]
    ]
    return f"{sentence}." + (f" In each bone, {'; '.join(each)}." if each else "")


def _change(detection: Detection) -> tuple[dict[str, Any], str] | None:
    """Its keys and its sentence. Only lesions whose place both scans show are counted."""
    if not detection.follow_up:
        return None
    gone = {one.prior_label for one in detection.follow_up.missing if one.status == "gone"}
    now = [one for one in detection.findings if one.change and one.change.status != "not covered"]
    before_mm3 = sum(one.change.prior_volume_mm3 or 0 for one in now if one.change)
    before_mm3 += sum(one.volume_mm3 for one in detection.follow_up.prior.findings if one.label in gone)
    before_ml, now_ml = before_mm3 / 1000, sum(one.volume_mm3 for one in now) / 1000
    keys: dict[str, Any] = {"prior_burden_ml": before_ml, "burden_change_ml": now_ml - before_ml}
    sentence = f"Where both scans show the skeleton, burden went from {before_ml:,.1f} to {now_ml:,.1f} ml"
    if before_ml and now_ml:
        # Each lesion's interval holds both visits' doubt. They are averaged as if all erred the same way.
        doubts = [(_doubt(one), one.volume_mm3) for one in now]
        doubt = sum(share * mm3 for share, mm3 in doubts) / (1000 * now_ml)
        change = change_between(Volume(before_ml, 0), Volume(now_ml, 0), None, least_doubt=doubt)
        assert change.volume_change_interval_percent
        low, high = change.volume_change_interval_percent
        keys |= {
            "burden_change_percent": change.volume_change_percent,
            "burden_change_interval_percent": [low, high],
        }
        sentence += (
            f": {change.volume_change_percent:+z.0f}%, with an interval of {low:+z.0f} to {high:+z.0f}%"
        )
    return keys, f"{sentence}."


def _doubt(finding: Finding) -> float:
    """Half the width of the interval of its change, on the logarithm; of its volume, if it is new."""
    if finding.change and (interval := finding.change.volume_change_interval_percent):
        return float(np.ptp(np.log1p(np.divide(interval, 100))) / 2)
    return (finding.volume_uncertainty_mm3 or 0) / finding.volume_mm3
