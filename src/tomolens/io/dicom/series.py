"""Write a scan as a classic CT series, derived from the one that it was read from."""

import hashlib
import re
import struct
import unicodedata
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import uid as uids

from tomolens.core.parallel import ordered_map, track
from tomolens.core.scan import Derivation, Scan
from tomolens.io.dicom.elements import Elements, standard_vr, tag_of
from tomolens.io.dicom.encoding import (
    Value,
    clean_text,
    element,
    encode_values,
    file_start,
    item,
    new_uid,
    public_copy,
)
from tomolens.io.dicom.inheritance import inherit, tags_of
from tomolens.io.dicom.kinds import is_multi_energy, other_units
from tomolens.io.dicom.origin import Origin, is_uid
from tomolens.io.dicom.stored_values import Stored, quantise
from tomolens.io.images.provenance import Provenance
from tomolens.version import __version__

# The thousands of the series number. Lower ones are for conversions, segmentations and reports.
_PROCESSING_CODES = range(10, 1000)
# Present even when empty, as the standard's type 2 asks.
_REQUIRED = {
    tag: element(tag, standard_vr(tag), b"")
    for tag in tags_of("""
        PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime ReferringPhysicianName StudyID
        AccessionNumber PositionReferenceIndicator Manufacturer SliceThickness KVP AcquisitionNumber
        PatientPosition
    """)
}


def write_series(scan: Scan, folder: Path, label: str, provenance: Provenance) -> int:
    """Write one file a slice, asking for each slice once. Returns how many values had to be clipped."""
    series = _Series(scan, provenance)
    folder.mkdir()
    digits = max(4, len(str(len(scan))))

    def write(index: int) -> int:
        start, stored = series.instance(index)
        with (folder / f"{index + 1:0{digits}}.dcm").open("wb") as file:
            file.write(start)
            file.write(stored.values.data)
        return stored.clipped

    return sum(track(ordered_map(write, range(len(scan))), label, len(scan)))


class _Series:
    def __init__(self, scan: Scan, provenance: Provenance) -> None:
        self.scan, self.origin, self.provenance = scan, Origin(scan), provenance
        geometry, source = scan.geometry, self.origin.geometry
        self.same_grid = self.origin.has_grid(geometry)
        centres = [
            (index, (geometry.size[0] - 1) / 2, (geometry.size[1] - 1) / 2) for index in range(len(scan))
        ]
        self.source_index = source.to_index(geometry.to_patient(centres))[:, 0]
        self.same_slices = self.same_grid or (
            len(scan) == source.shape[0] and np.allclose(self.source_index, range(len(scan)), atol=0.02)
        )
        if self.same_slices:
            self.source_index = np.arange(len(scan))
        self.numbers = self._instance_numbers()
        self.common = encode_values(self._common())

    def instance(self, index: int) -> tuple[bytes, Stored]:
        """A slice's header and values."""
        last = len(self.origin.frames) - 1
        place = float(np.clip(self.source_index[index], 0, last))
        nearest = round(place)
        around = {nearest} if abs(place - nearest) < 0.02 else {int(place), int(place) + 1}
        frame, source = self.origin.frames[nearest], self.origin.elements(nearest)
        stored, sop_uid = quantise(self.scan.slice(index), frame), new_uid()
        own: dict[str, Value] = {
            "SOPInstanceUID": sop_uid,
            "InstanceNumber": self.numbers[index],
            "RescaleSlope": stored.slope,
            "RescaleIntercept": stored.intercept,
        }
        if references := [
            self._reference(i) for i in sorted(around) if is_uid(self.origin.frames[i].sop_uid)
        ]:
            own["SourceImageSequence"] = b"".join(item(encode_values(reference)) for reference in references)
        if not self.same_grid:
            own["ImagePositionPatient"] = self.scan.geometry.positions_mm[index].round(7).tolist()
        if frame.encoding.lossy:
            own["LossyImageCompression"] = "01"
        elements = (
            _REQUIRED | inherit(source, frame, stored, self.same_slices) | self.common | encode_values(own)
        )
        if stored.padding is not None:
            tag = tag_of("PixelPaddingValue")
            elements[tag] = element(tag, b"SS", struct.pack("<h", stored.padding))
        return file_start(uids.CTImageStorage, sop_uid, elements, stored.values.nbytes), stored

    def _reference(self, index: int) -> dict[str, Value]:
        frame = self.origin.frames[index]
        reference: dict[str, Value] = {
            "ReferencedSOPClassUID": self.origin.sop_class,
            "ReferencedSOPInstanceUID": frame.sop_uid,
            "SpatialLocationsPreserved": "YES" if self.same_grid else "NO",
            "PurposeOfReferenceCodeSequence": _code("121322", "Source image for image processing operation"),
        }
        if frame.encoding.frame_count > 1:
            reference["ReferencedFrameNumber"] = frame.index + 1
        return reference

    def _instance_numbers(self) -> list[int]:
        """Viewers sort by these. The source's are kept if in order, so that both series scroll alike."""
        theirs = np.array([frame.order[0] for frame in self.origin.frames])
        steps = np.diff(theirs)
        falling = len(steps) > 0 and bool((steps < 0).all())
        if self.same_slices and (falling or (steps > 0).all()) and 0 < theirs.min() <= theirs.max() < 2**31:
            return [int(number) for number in theirs]
        return list(range(1, len(self.scan) + 1))[:: -1 if falling else 1]

    def _common(self) -> dict[str, Value]:
        first, geometry, history = self.origin.first, self.scan.geometry, self.scan.history
        now = datetime.now()
        labels = " ".join(dict.fromkeys(step.label for step in history)) or "converted"
        steps = " ".join(step.description for step in history) or "Converted, with values unchanged."
        code = _processing_code(history)
        inverted = first.text("PhotometricInterpretation") == "MONOCHROME1"
        number = first.number("SeriesNumber") or 0
        equipment = {
            "Manufacturer": "Tomolens",
            "SoftwareVersions": __version__,
            "ContributionDescription": self.provenance.line,
            "PurposeOfReferenceCodeSequence": _code("109102", "Processing Equipment"),
        }
        earlier = b"".join(
            item(public_copy(one)) for one in first.readable_items("ContributingEquipmentSequence")
        )
        values: dict[str, Value] = {
            "SOPClassUID": uids.CTImageStorage,
            "Modality": "CT",
            "ImageType": _image_type(first),
            "InstanceCreationDate": f"{now:%Y%m%d}",
            "InstanceCreationTime": f"{now:%H%M%S}",
            "StudyInstanceUID": self.origin.uid("StudyInstanceUID"),
            "FrameOfReferenceUID": self.origin.uid("FrameOfReferenceUID"),
            "SeriesInstanceUID": new_uid(),
            "SeriesNumber": 1000 * code + (int(number) if 0 <= number < 2**30 else 0),
            "SeriesDescription": _append_text(
                first, "SeriesDescription", f"{labels} #{code}" if history else labels, 64
            ),
            "DerivationDescription": _append_text(
                first, "DerivationDescription", f"Tomolens {__version__}, for research only. {steps}", 1024
            ),
            "ContributingEquipmentSequence": earlier + item(encode_values(equipment)),
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME1" if inverted else "MONOCHROME2",
            "Rows": geometry.size[0],
            "Columns": geometry.size[1],
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 1,
        }
        if not self.scan.declared_units:
            values["RescaleType"] = "HU"
        elif not other_units(first, enhanced=False):  # as a classic image, it would be read as HU
            values["RescaleType"] = "NOT HU"
        if not self.same_grid:
            row_mm, column_mm = geometry.pixel_mm
            directions = np.concatenate([geometry.column_step_mm / column_mm, geometry.row_step_mm / row_mm])
            values["ImageOrientationPatient"] = directions.round(10).tolist()
            values["PixelSpacing"] = [round(row_mm, 10), round(column_mm, 10)]
        if not self.same_slices:
            values["SliceThickness"] = round(geometry.thickness_mm or geometry.spacing_mm[0], 6)
            values["SpacingBetweenSlices"] = round(geometry.spacing_mm[0], 6)
        return values


def _processing_code(history: tuple[Derivation, ...]) -> int:
    """Sets apart, in an archive's list, the series that other models or settings made of one scan."""
    if not history:
        return 1
    digest = hashlib.sha256(ascii([step.description for step in history]).encode()).digest()
    return _PROCESSING_CODES[int.from_bytes(digest[:4]) % len(_PROCESSING_CODES)]


def _image_type(source: Elements) -> str:
    values = (source.text("FrameType") or source.text("ImageType")).upper().split("\\")
    kept = [*values[2:3]] or [""]
    if is_multi_energy(source) or other_units(source, enhanced=False):
        # What the image shows is the fourth value, or in Enhanced CT the fifth.
        kept += values[4:5] if "PerFrameFunctionalGroupsSequence" in source else values[3:4]
    terms = [re.sub(r"[^A-Z0-9 _]", "_", value.strip())[:16] for value in kept]
    return "\\".join(["DERIVED", "SECONDARY", terms[0] or "AXIAL", *terms[1:]])


def _code(value: str, meaning: str) -> Value:
    return item(encode_values({"CodeValue": value, "CodingSchemeDesignator": "DCM", "CodeMeaning": meaning}))


def _append_text(source: Elements, keyword: str, addition: str, limit: int) -> bytes:
    """The source's text, shortened if need be, then ours in a form that its character set holds."""
    if source.text("SpecificCharacterSet") != "ISO_IR 192":
        letters = (c for c in unicodedata.normalize("NFKD", addition) if not unicodedata.combining(c))
        addition = "".join(letters).encode("ascii", "replace").decode()
    ours = clean_text(addition, limit).encode()
    theirs, room = source.raw(keyword).strip(b" \0"), max(limit - len(ours) - 1, 0)
    if len(theirs) > room:
        # Only plain ASCII can be cut anywhere.
        theirs = theirs[:room] if theirs.isascii() and b"\x1b" not in theirs else b""
    return (theirs + b" " + ours).strip()
