"""Write findings as a DICOM measurement report (PS3.16, TID 1500)."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom.sr.coding import Code

from tomolens.core.columns import COLUMNS, HU, OWN_SCHEME, shown_record
from tomolens.core.concepts import LesionKind
from tomolens.core.findings import Finding, Mask, name_of
from tomolens.core.regions import Region
from tomolens.core.scan import Scan
from tomolens.io.dicom.encoding import IMPLEMENTATION_UID, clean_text, new_uid
from tomolens.io.names import expand_path
from tomolens.io.results.evidence import EQUIPMENT, Evidence
from tomolens.version import __version__

_DEVICE = sr.CodedConcept("121007", "DCM", "Device")
_CT = Code("25045-6", "LN", "CT unspecified body region")
_CENTRE = Code("111010", "DCM", "Center")
_COMMENT = Code("121106", "DCM", "Comment")
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
_MEAN = Code("373098007", "SCT", "Mean")
_BOUNDED_BY = Code("75958009", "SCT", "Bounded by")
_SIDES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}


def write_sr(
    scan: Scan,
    mask: Mask,
    kind: LesionKind,
    findings: Sequence[Finding],
    path: str | PathLike[str],
    algorithm: str,
    comments: Sequence[str] = (),
) -> Path:
    """One measurement group a finding, with a box on its source slice and its centre in the patient.

    The box is a closed polyline, the one kind of region that both 3D Slicer and OHIF draw.
    With no findings, the report says so in words.

    Args:
        scan: Read from DICOM; `mask` must be on its grid.
        algorithm: The model's name.
        comments: What must be said with the result, such as the model's sensitivity.
    """
    evidence = Evidence(scan, mask)
    identity = sr.AlgorithmIdentification(clean_text(algorithm), __version__)
    groups = [
        _group(finding, mask.regions.get(finding.label), kind, evidence, identity) for finding in findings
    ]
    device = sr.DeviceObserverIdentifyingAttributes(IMPLEMENTATION_UID, "Tomolens")
    images = evidence.slices(range(len(evidence.origin.frames)))
    # highdicom insists on a group; an empty report's is removed below.
    placeholder = sr.MeasurementsAndQualitativeEvaluations(sr.TrackingIdentifier(new_uid(), "none"))
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(_DEVICE, device)
        ),
        procedure_reported=_CT,
        imaging_measurements=groups or [placeholder],
        # OHIF shows the images of this library, and its older releases fail without one.
        referenced_images=evidence.slices(sorted({_slice_of(one, evidence) for one in findings}) or [0]),
    )
    if not groups:
        # The empty container stays, since OHIF fails without one.
        del next(item for item in report[0].ContentSequence if item.name == _MEASUREMENTS).ContentSequence
        comments = [f"No findings by {clean_text(algorithm)}.", *comments]
    if comments:
        outcome = sr.ContainerContentItem(_EVALUATIONS, relationship_type="CONTAINS")
        outcome.ContentSequence = sr.ContentSequence([_comment(text) for text in comments])
        report[0].ContentSequence.append(outcome)
    document = sr.Comprehensive3DSR(
        evidence=images,
        content=report[0],
        series_instance_uid=new_uid(),
        series_number=evidence.series_number(3000),
        sop_instance_uid=new_uid(),
        instance_number=1,
        is_complete=True,
        series_description=clean_text(f"Tomolens {algorithm} report (research only)"),
        **EQUIPMENT,
    )
    document.CodingSchemeIdentificationSequence = [CodingSchemeIdentificationItem(OWN_SCHEME, "Tomolens")]
    evidence.save(document, Path(path))
    return expand_path(path)


def _comment(text: str) -> sr.TextContentItem:
    return sr.TextContentItem(_COMMENT, " ".join(text.split()), "CONTAINS")


def _slice_of(finding: Finding, evidence: Evidence) -> int:
    geometry = evidence.origin.geometry
    return int(np.clip(round(geometry.to_index(finding.position_mm)[0]), 0, geometry.shape[0] - 1))


def _group(
    finding: Finding,
    region: Region | None,
    kind: LesionKind,
    evidence: Evidence,
    algorithm: sr.AlgorithmIdentification,
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    _, row, column = evidence.origin.geometry.to_index(finding.position_mm)
    (image,) = evidence.slices([_slice_of(finding, evidence)])
    # Image coordinates are (column, row) from the corner of the first pixel, not from its centre.
    top, left = region.corner[1:] if region else (row, column)
    bottom, right = np.add((top, left), region.inside.shape[1:] if region else 1)
    box = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], float)
    record = shown_record(finding)
    said = [(one, value) for one in COLUMNS if one.code and (value := one.value(record)) not in (None, "")]
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(finding.tracking_uid, name_of(finding)),
        referenced_region=sr.ImageRegion("POLYLINE", box, sr.SourceImageForRegion.from_source_image(image)),
        geometric_purpose=_BOUNDED_BY,
        finding_type=Code(*kind.code),
        finding_sites=[sr.FindingSite(Code(*(finding.site or kind.site)), _SIDES.get(finding.side or ""))],
        algorithm_id=algorithm,
        measurements=[
            sr.Measurement(
                Code(*column.code), value, Code(*column.unit), derivation=_MEAN if column.unit == HU else None
            )
            for column, value in said
            if column.code and column.unit
        ],
    )
    position = np.array([finding.position_mm], float)
    group[0].ContentSequence.append(
        sr.Scoord3DContentItem(_CENTRE, "POINT", position, evidence.frame_uid, relationship_type="CONTAINS")
    )
    for column, _ in said:
        if column.code and not column.unit:
            text = sr.TextContentItem(Code(*column.code), column.text(record), "CONTAINS")
            group[0].ContentSequence.append(text)
    return group
