"""Write findings as a DICOM RT Structure Set, for radiotherapy planning."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from highdicom import SOPClass
from pydicom import Dataset
from pydicom import uid as uids

from tomolens.core.findings import Finding, Mask, name_of
from tomolens.core.regions import Region
from tomolens.core.scan import Scan
from tomolens.io.dicom.encoding import clean_text, new_uid
from tomolens.io.itk_snap import label_colour
from tomolens.io.results.contours import trace
from tomolens.io.results.evidence import EQUIPMENT, Evidence, generation_of

# Retired, but what planning systems expect a referenced study's class to be.
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_SERIES_OFFSET = 4000
_SHORT_TEXT_BYTES = 1024


def write_rtstruct(
    scan: Scan, mask: Mask, findings: Sequence[Finding], path: Path, algorithm: str, comment: str = ""
) -> Path:
    """One ROI a finding, numbered by its label. With none there is one empty ROI, as the format needs one.

    Args:
        scan: Read from DICOM; `mask` must be on its grid.
        algorithm: The model's name.
        comment: What must be said with the result. It goes in the Structure Set Description.
    """
    evidence = Evidence(scan, mask)
    images = evidence.slices(range(len(evidence.origin.frames)))
    structures = SOPClass(
        study_instance_uid=images[0].StudyInstanceUID,
        series_instance_uid=new_uid(),
        series_number=evidence.series_number(_SERIES_OFFSET),
        sop_instance_uid=new_uid(),
        sop_class_uid=uids.RTStructureSetStorage,
        instance_number=1,
        modality="RTSTRUCT",
        # With explicit VR, a contour could not be longer than 64 kB.
        transfer_syntax_uid=uids.ImplicitVRLittleEndian,
        series_description=clean_text(f"Tomolens {algorithm} contours (research only)"),
        **EQUIPMENT,
    )
    now = datetime.now()
    structures.update(
        _item(
            OperatorsName="",
            FrameOfReferenceUID=evidence.frame_uid,
            PositionReferenceIndicator="",
            StructureSetLabel="Tomolens",
            StructureSetDescription=clean_text(comment, _SHORT_TEXT_BYTES),
            StructureSetDate=f"{now:%Y%m%d}",
            StructureSetTime=f"{now:%H%M%S}",
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[_frame_of_reference(images)],
        )
    )
    rois = [_roi(one, mask.regions.get(one.label), evidence) for one in findings]
    listed, drawn, observed = zip(*rois or [_roi(None, None, evidence)], strict=True)
    structures.StructureSetROISequence = list(listed)
    structures.ROIContourSequence = list(drawn)
    structures.RTROIObservationsSequence = list(observed)
    evidence.save(structures, path)
    return path


def _item(**values: Any) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def _reference(image: Dataset) -> Dataset:
    return _item(ReferencedSOPClassUID=image.SOPClassUID, ReferencedSOPInstanceUID=image.SOPInstanceUID)


def _frame_of_reference(images: Sequence[Dataset]) -> Dataset:
    first = images[0]
    series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=[*map(_reference, images)])
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    return _item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _roi(finding: Finding | None, region: Region | None, evidence: Evidence) -> tuple[Dataset, ...]:
    """Its item in each of the three sequences that describe an ROI."""
    number = finding.label if finding else 1
    listed = _item(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=evidence.frame_uid,
        ROIName=clean_text(name_of(finding)) if finding else "No findings",
        ROIGenerationAlgorithm=generation_of(finding),
    )
    drawn = _item(ReferencedROINumber=number, ROIDisplayColor=list(label_colour(number)))
    if region:
        drawn.ContourSequence = list(_contours(region, evidence))
    # No type such as GTV: that a finding is a target is for a clinician to say.
    observed = _item(
        ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter=""
    )
    return listed, drawn, observed


def _contours(region: Region, evidence: Evidence) -> Iterator[Dataset]:
    for index, plane in enumerate(region.inside, region.corner[0]):
        for points in trace(plane):
            indices = np.insert(points + region.corner[1:], 0, index, axis=1)
            yield _item(
                ContourImageSequence=[*map(_reference, evidence.slices([index]))],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
                ContourData=[f"{mm:z.4f}" for mm in evidence.origin.geometry.to_patient(indices).flat],
            )
