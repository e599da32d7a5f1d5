"""A detection's data files: tables, masks, and DICOM SEG, SR and RTSTRUCT."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from tomolens.core.findings import Detection, Mask
from tomolens.core.scan import Scan
from tomolens.io.images.nifti import is_sheared
from tomolens.io.itk_snap import label_descriptions
from tomolens.io.masks import save_mask
from tomolens.io.names import DICOM_FOLDER, IMAGE_FILE, MASK_FILE, NOT_ASSESSED_FILE, SEG_FILE
from tomolens.io.output import write_atomically
from tomolens.io.reading import is_dicom
from tomolens.io.results.slicer import SLICER_FILE, write_segmentation
from tomolens.io.results.snapshot import OUTLINES_FILE, outlines_record
from tomolens.io.results.tables import COLUMNS, CSV_FILE, JSON_FILE, KEPT_FILES, as_record, as_rows
from tomolens.io.results.visits import PRIOR_FOLDER, write_alignment
from tomolens.io.sources import Source
from tomolens.io.tables import write_csv
from tomolens.io.writing import even_stack, image_notes, provenance_of, save_scan


def write_mask_alone(detection: Detection, path: Path) -> Detection:
    """Write one image file. Returns the detection, with notes on what that changed."""
    scan = detection.scan
    save_mask(detection.mask, path, provenance_of(scan)._replace(processing=""))
    return _noting(detection, *image_notes(scan.geometry, path))


def write_data_files(detection: Detection, folder: Path) -> Detection:
    """Fill a folder. Returns the detection, with notes on what that changed."""
    if is_dicom(detection.scan):
        _write_dicom(detection, folder / DICOM_FOLDER)
    detection = _noting(detection, *_write_masks(detection, folder))
    write_tables(detection, folder)
    if detection.follow_up:
        (folder / PRIOR_FOLDER).mkdir()
        write_tables(detection.follow_up.prior, folder / PRIOR_FOLDER)
        write_alignment(detection.follow_up.alignment, folder)
    else:
        for name, content in detection.stored.get(KEPT_FILES, {}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            write_atomically(folder / name, content)
    return detection


def write_tables(detection: Detection, folder: Path) -> None:
    """The findings and their outlines, which are all that reading a result back needs."""
    record = as_record(detection)
    for name, content in ((JSON_FILE, record), (OUTLINES_FILE, outlines_record(detection))):
        write_atomically(folder / name, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")
    write_csv(folder / CSV_FILE, COLUMNS, as_rows(record))


def _noting(detection: Detection, *notes: str) -> Detection:
    return replace(detection, notes=tuple(dict.fromkeys((*detection.notes, *notes))))


def _write_masks(detection: Detection, folder: Path) -> list[str]:
    scan, notes = detection.scan, []
    grid, provenance = scan.geometry, provenance_of(scan)._replace(for_itk=True)
    for name, mask in ((MASK_FILE, detection.mask), (NOT_ASSESSED_FILE, detection.not_assessed)):
        if mask is not None:
            save_mask(mask, folder / name, provenance._replace(processing=""))
    write_segmentation(detection, folder / SLICER_FILE, provenance._replace(processing=""))
    labels = label_descriptions(detection.mask, detection.caveat)
    (folder / "mask-labels.txt").write_text(labels, encoding="utf-8")
    if not (grid.is_regular and _has_source_grid(scan)):
        # No file has the mask's grid, and a viewer needs one to show it over.
        save_scan(scan, folder / IMAGE_FILE, "Write", provenance)
    if not grid.is_regular:
        even = even_stack(grid)
        grid = even.geometry
        notes.append(
            f"An image file needs evenly spaced slices, so {MASK_FILE} lies over {IMAGE_FILE}, which is the "
            f"scan resampled: {even.summary()}. The findings were measured on the scan's own slices."
        )
    if is_sheared(grid):
        notes.append(
            f"{MASK_FILE} keeps the tilt in its sform. ITK-SNAP ignores the tilt of both scan and mask, so "
            "they lie over each other there, but the positions that it shows are not the patient's."
        )
    return notes


def _has_source_grid(scan: Scan) -> bool:
    return isinstance(scan.source, Source) and scan.source.has_grid(scan.geometry)


def _write_dicom(detection: Detection, folder: Path) -> None:
    from tomolens.io.results.rtstruct import write_rtstruct  # highdicom is slow to import
    from tomolens.io.results.seg import write_seg
    from tomolens.io.results.sr import write_sr

    scan, findings, mask = detection.scan, detection.findings, _on_source_grid(detection)
    write_seg(scan, mask, detection.lesion, findings, folder / SEG_FILE, detection.model, detection.caveat)
    write_rtstruct(scan, mask, findings, folder / "rtstruct.dcm", detection.model, detection.caveat)
    steps = [f"Before detection: {step.description}" for step in scan.steps]
    comments = [detection.headline, *detection.conclusions, detection.caveat, *steps, *detection.notes]
    write_sr(scan, mask, detection.lesion, findings, folder / "sr.dcm", detection.model, comments)


def _on_source_grid(detection: Detection) -> Mask:
    """The archive holds only the source's slices, though the scan may have been upscaled since."""
    scan, mask = detection.scan, detection.mask
    if _has_source_grid(scan):
        return mask
    from tomolens.core.volumes import carry_region

    assert isinstance(scan.source, Source)
    labels = np.zeros(scan.source.geometry.shape, mask.labels.dtype)
    for finding, own in zip(detection.findings[::-1], detection.regions[::-1], strict=True):
        if region := carry_region(own.inside, own.corner, scan.geometry, scan.source.geometry):
            labels[region.box][region.inside] = finding.label
    return Mask(labels, scan.source.geometry, mask.names)
