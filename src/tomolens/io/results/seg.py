"""Write a mask as a binary DICOM Segmentation."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from highdicom.seg import Segmentation, SegmentDescription
from pydicom.sr.coding import Code

from tomolens.core.concepts import LesionKind
from tomolens.core.findings import Finding, Mask, name_of
from tomolens.core.scan import Scan
from tomolens.io.dicom.encoding import clean_text, decimal, new_uid
from tomolens.io.itk_snap import label_colour
from tomolens.io.names import expand_path
from tomolens.io.results.evidence import EQUIPMENT, Evidence, generation_of
from tomolens.io.results.slicer import ABNORMAL_STRUCTURE
from tomolens.version import __version__

_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def write_seg(
    scan: Scan,
    mask: Mask,
    kind: LesionKind,
    findings: Sequence[Finding],
    path: str | PathLike[str],
    algorithm: str,
    comment: str = "",
) -> Path:
    """One segment a label, numbered from 1 in the labels' order, each frame referring to its source slice.

    An empty mask gives one empty segment, since the format needs one.

    Args:
        scan: Read from DICOM; `mask` must be on its grid.
        algorithm: The model's name.
        comment: What must be said with the result. It goes in Image Comments and each segment's description.
    """
    evidence = Evidence(scan, mask)
    # Only the slices in use: highdicom visits every slice that it is given, once for each segment.
    indices = np.flatnonzero(mask.labels.any(axis=(1, 2))).tolist() or [len(mask.labels) // 2]
    planes = mask.labels[indices]
    labels = np.unique(planes[planes > 0]).astype(int).tolist()
    numbers = np.zeros(planes.shape, np.min_scalar_type(len(labels)))
    numbers[planes > 0] = np.searchsorted(labels, planes[planes > 0]) + 1
    by_label = {finding.label: finding for finding in findings}
    segments = [
        _segment(number, mask.names.get(label), by_label.get(label), kind, algorithm)
        for number, label in enumerate(labels, 1)
    ]
    seg = Segmentation(
        source_images=evidence.slices(indices),
        pixel_array=numbers,
        segmentation_type="BINARY",
        segment_descriptions=segments or [_segment(1, "No findings", None, kind, algorithm)],
        series_instance_uid=new_uid(),
        series_number=evidence.series_number(2000),
        sop_instance_uid=new_uid(),
        instance_number=1,
        series_description=clean_text(f"Tomolens {algorithm} (research only)"),
        content_label="TOMOLENS",
        omit_empty_frames=bool(labels),
        **EQUIPMENT,
    )
    # highdicom saw only some slices, and viewers build their volume from this spacing.
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SpacingBetweenSlices = decimal(round(mask.geometry.spacing_mm[0], 6))
    seg.pop("DimensionOrganizationType", None)
    if comment:
        seg.ImageComments = clean_text(comment, 10240)
        for segment in seg.SegmentSequence:
            segment.SegmentDescription = clean_text(comment, 1024)
    evidence.save(seg, Path(path))
    return expand_path(path)


def _segment(
    number: int,
    name: str | None,
    finding: Finding | None,
    kind: LesionKind,
    algorithm: str,
) -> SegmentDescription:
    return SegmentDescription(
        segment_number=number,
        segment_label=clean_text(name or (name_of(finding) if finding else f"Segment {number}")),
        segmented_property_category=Code(*ABNORMAL_STRUCTURE),
        segmented_property_type=Code(*kind.code),
        anatomic_regions=[Code(*((finding and finding.site) or kind.site))],
        algorithm_type=generation_of(finding),
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            clean_text(algorithm), _ARTIFICIAL_INTELLIGENCE, __version__
        ),
        display_color=CIELabColor.from_rgb(*label_colour(finding.label if finding else number)),
        tracking_id=name_of(finding) if finding and finding.tracking_uid else None,
        tracking_uid=finding.tracking_uid if finding else None,
    )
