"""Source slices in the form that highdicom accepts, and the way back to the real ones.

highdicom fails on Korean or empty character sets, absent type 2 tags and empty UIDs. So it is shown clean
stand-ins, each a classic image with a placeholder UID, and the real patient and references go in afterwards.
"""

import io
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, config
from pydicom import uid as uids
from pydicom.dataelem import DataElement

from tomolens.core.errors import TomolensError
from tomolens.core.findings import Finding, Mask
from tomolens.core.scan import Scan
from tomolens.io.dicom.elements import standard_vr, tag_of
from tomolens.io.dicom.encoding import decimal, new_uid
from tomolens.io.dicom.header import decode_text
from tomolens.io.dicom.origin import Origin, is_uid
from tomolens.io.output import write_atomically
from tomolens.version import __version__

_log = logging.getLogger(__name__)
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_OPTIONAL = (
    *("IssuerOfPatientID", "PatientAge", "StudyDescription", "PatientIdentityRemoved"),
    *("DeidentificationMethod", "TimezoneOffsetFromUTC"),
)
_NAMING_FRAMES = ("PerFrameFunctionalGroupsSequence", "ContentSequence", "ContourImageSequence")
EQUIPMENT: dict[str, Any] = {
    "manufacturer": "Tomolens",
    "manufacturer_model_name": "Tomolens",
    "software_versions": __version__,
    "device_serial_number": "0",
}


class Evidence:
    """The slices of `scan` that a segmentation or report refers to."""

    def __init__(self, scan: Scan, mask: Mask) -> None:
        self.origin = Origin(scan)
        if not self.origin.has_grid(mask.geometry):
            raise TomolensError("The mask is not on the grid of the source DICOM series.")
        self._stand_ins: dict[int, Dataset] = {}
        self._series_uid, self._study_uid, self.frame_uid = new_uid(), new_uid(), new_uid()

    def series_number(self, offset: int) -> int:
        number = self.origin.first.number("SeriesNumber") or 0
        return offset + (int(number) if 0 <= number < 2**30 else 0)

    def slices(self, indices: Sequence[int]) -> list[Dataset]:
        for index in indices:
            if index not in self._stand_ins:
                self._stand_ins[index] = self._stand_in(index)
        return [self._stand_ins[index] for index in indices]

    def save(self, derived: Dataset, path: Path) -> None:
        """Write `derived` with the real patient, study and references in place of the stand-ins'."""
        first = self.origin.first
        derived.SpecificCharacterSet = "ISO_IR 192"
        for keyword in (*_REQUIRED, *filter(first.raw, _OPTIONAL)):
            _put(derived, keyword, decode_text(first, keyword))
        if derived.get("PatientIdentityRemoved") == "YES" and not derived.get("DeidentificationMethod"):
            derived.DeidentificationMethod = "As in the source images"
        real = {
            self._series_uid: self.origin.uid("SeriesInstanceUID"),
            self._study_uid: self.origin.uid("StudyInstanceUID"),
            self.frame_uid: self.origin.uid("FrameOfReferenceUID"),
        }
        self._restore(derived, real, {one.SOPInstanceUID: index for index, one in self._stand_ins.items()})
        if not all(is_uid(self.origin.frames[index].sop_uid) for index in self._stand_ins):
            _log.warning("Note: The source has blank UIDs, so a viewer cannot link %s to it.", path.name)
        data = io.BytesIO()
        derived.save_as(data, enforce_file_format=True)
        write_atomically(path, data.getvalue())

    def _restore(
        self, dataset: Dataset, real: dict[str, str], indices: dict[str, int], framed: bool = False
    ) -> None:
        index = indices.get(dataset.get("ReferencedSOPInstanceUID", ""))
        if index is not None:
            frame = self.origin.frames[index]
            _put(dataset, "ReferencedSOPClassUID", self.origin.sop_class)
            _put(dataset, "ReferencedSOPInstanceUID", self.origin.sop_uid(index))
            if framed and frame.encoding.frame_count > 1:
                dataset.ReferencedFrameNumber = frame.index + 1
        for element in list(dataset):
            if element.VR == "UI" and element.value in real:
                _put(dataset, element.keyword, real[element.value])
            elif element.VR == "SQ":
                # Lists of evidence name whole files, once each; frames and content items name frames.
                within = framed or element.keyword in _NAMING_FRAMES
                for item in element.value:
                    self._restore(item, real, indices, within)
                if not within and element.value and "ReferencedSOPInstanceUID" in element.value[0]:
                    element.value = list(
                        {item.ReferencedSOPInstanceUID: item for item in element.value}.values()
                    )

    def _stand_in(self, index: int) -> Dataset:
        image = Dataset(dict(self._common.items()))
        image.file_meta = self._common.file_meta
        image.SOPInstanceUID = new_uid()
        image.ImagePositionPatient = list(map(decimal, self.origin.frames[index].position_mm))
        return image

    @cached_property
    def _common(self) -> Dataset:
        """The elements that every stand-in shares, since pydicom is slow to make one."""
        geometry, image = self.origin.geometry, Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uids.ExplicitVRLittleEndian
        for keyword in _REQUIRED:
            _put(image, keyword, "")
        image.SOPClassUID, image.Modality = uids.CTImageStorage, "CT"
        image.StudyInstanceUID, image.SeriesInstanceUID = self._study_uid, self._series_uid
        image.FrameOfReferenceUID, image.PositionReferenceIndicator = self.frame_uid, ""
        if any(frame.encoding.lossy for frame in self.origin.frames):
            image.LossyImageCompression = "01"
        image.Rows, image.Columns = geometry.size
        image.ImageOrientationPatient = list(map(decimal, _squared(self.origin.frames[0].orientation)))
        image.PixelSpacing = list(map(decimal, self.origin.frames[0].pixel_mm))
        image.SliceThickness = decimal(geometry.thickness_mm or geometry.spacing_mm[0])
        return image


def generation_of(finding: Finding | None) -> str:
    """DICOM's word for how its outline was made."""
    return "SEMIAUTOMATIC" if finding and {"added", "outline"} & {*finding.edits} else "AUTOMATIC"


def _squared(orientation: tuple[float, ...]) -> list[float]:
    """highdicom refuses directions that rounding has left a little off square."""
    axes = np.reshape(orientation, (2, 3))
    if np.abs(axes @ axes.T - np.eye(2)).max() < 1e-6:
        return list(orientation)
    left, _, right = np.linalg.svd(axes, full_matrices=False)
    return (left @ right).ravel().tolist()


def _put(dataset: Dataset, keyword: str, value: str) -> None:
    """Unchecked, since a patient's details must stay as the archive knows them."""
    tag = tag_of(keyword)
    dataset[tag] = DataElement(tag, standard_vr(tag).decode(), value, validation_mode=config.IGNORE)
