"""The little that is kept of each CT slice's header: where it lies, and how to get its values."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, NamedTuple, TypeVar

from pydicom import Dataset
from pydicom import uid as uids
from pydicom.encaps import parse_basic_offsets, parse_fragments

from tomolens.io import limits
from tomolens.io.dicom.header import (
    UNDEFINED_LENGTH,
    Header,
    looks_like_dicom,
    number,
    numbers,
    read_header,
    text,
    word,
)
from tomolens.io.entries import Entry, Skipped

Value = TypeVar("Value")
_CT_CLASSES = (uids.CTImageStorage, uids.EnhancedCTImageStorage, uids.LegacyConvertedEnhancedCTImageStorage)
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")
# The functional groups that hold what a classic image has at its top level.
_GROUPS = (
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CTImageFrameTypeSequence",
    "CTReconstructionSequence",
    "CardiacSynchronizationSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)


class Series(NamedTuple):
    """What slices must share to be one scan. Without a UID, the number and folder stand in for it."""

    patient_id: str
    study_uid: str
    uid: str
    stand_in: str


class Encoding(NamedTuple):
    """How a file's pixels are stored."""

    syntax: str
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    padding: int | None
    frame_count: int


class Phase(NamedTuple):
    """What may tell apart slices at one position, in the order in which it is tried."""

    image_type: str
    kernel: str
    time_point: str
    acquisition: float
    stack: str
    folder: str


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice.

    Attributes:
        index: Its place in its file, from 0.
        offset: Where its pixels start; if encapsulated, its first fragment.
        fragments: How many fragments it has. 0 if native, or if the file has to be searched.
        order: Its instance number, then its place in the file.
        units: What the header says the values are, if not HU.
    """

    entry: Entry
    index: int
    series: Series
    sop_uid: str
    encoding: Encoding
    offset: int
    fragments: int
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    thickness_mm: float | None
    slope: float
    intercept: float
    units: str | None
    phase: Phase
    order: tuple[float, int]


@dataclass(frozen=True, slots=True)
class Damaged:
    """A file that is, or may be, a CT slice but cannot be used. Its series is None if unreadable."""

    entry: Entry
    series: Series | None
    reason: str


class _UnusableError(Exception):
    """A CT slice lacks something. The message completes "the file is ..."."""


def read_frames(entry: Entry) -> list[Frame] | Skipped | Damaged:
    """The CT slices in a file, or why it has none."""
    series = None
    try:
        with entry.open() as file:
            start = file.read(132)
            if not looks_like_dicom(start):
                if entry.name.lower().endswith(_DICOM_SUFFIXES):
                    return Damaged(entry, None, "named as DICOM, but empty or not DICOM")
                return Skipped(entry.name, "not DICOM or a known image format")
            file.seek(0)
            header = read_header(file)
            if reason := _why_not_ct(header):
                return Skipped(entry.name, reason)
            if header.pixels or "InstanceNumber" in header.dataset:
                series = _series(header.dataset, entry)
            return _frames(entry, header, _series(header.dataset, entry), file)
    except _UnusableError as error:
        return Damaged(entry, series, str(error))
    except PermissionError:
        return Damaged(entry, None, "not readable (permission denied)")
    except Exception:  # pydicom raises many kinds, with messages that may quote the header
        return Damaged(entry, series, "truncated or corrupt")


def flattened(dataset: Dataset, index: int, groups: tuple[str, ...] = _GROUPS) -> Dataset:
    """One frame's attributes from the functional `groups`, over those of the whole file."""
    if "PerFrameFunctionalGroupsSequence" not in dataset:
        return dataset
    elements = dict(dataset.items())
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    for macros in (*shared, dataset.PerFrameFunctionalGroupsSequence[index]):
        for keyword in reversed(groups):
            if items := macros.get(keyword):
                elements.update(items[0].items())
    flat = Dataset(elements)
    flat.set_original_encoding(*dataset.original_encoding, dataset.original_character_set)
    return flat


@lru_cache(maxsize=256)
def _shared(value: Value) -> Value:
    """One object for the equal values of many slices."""
    return value


def _sop_class(dataset: Dataset) -> str:
    return text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")


def _why_not_ct(header: Header) -> str | None:
    dataset = header.dataset
    sop_class, modality = _sop_class(dataset), text(dataset, "Modality").upper()
    if sop_class == uids.MediaStorageDirectoryStorage:
        return "a DICOMDIR index (the files that it lists are read directly)"
    if modality in ("SR", "KO", "DOC"):
        return f"a report ({modality})"
    if modality in ("SEG", "RTSTRUCT"):
        return f"a segmentation ({modality})"
    if modality not in ("CT", "") and not (modality == "OT" and sop_class in _CT_CLASSES):
        return f"not CT (modality {modality[:16]!r})".replace("'", "")
    if _is_localizer(text(dataset, "ImageType")):
        return "a localizer"
    if sop_class.startswith(_SECONDARY_CAPTURE):
        # Some converters store real slices under this class; a dose screen has no place in the patient.
        if not (modality and text(dataset, "ImagePositionPatient") and text(dataset, "RescaleIntercept")):
            return "a screen capture, such as a dose screen"
    elif sop_class not in _CT_CLASSES and uids.UID(sop_class).type == "SOP Class":
        return f"not a CT image ({uids.UID(sop_class).name})"
    if any(kind in text(dataset, "ImageType") for kind in ("SCREEN SAVE", "DOSE_INFO", "CT_SOM5 PROT")):
        return "a screen capture, such as a dose screen"
    if header.pixels and (word(dataset, "SamplesPerPixel") or 1) > 1:
        return "a colour picture, not HU"
    return None


def _is_localizer(image_type: str) -> bool:
    return any(kind in image_type.upper() for kind in ("LOCALIZER", "SCOUT", "TOPOGRAM"))


def _series(dataset: Dataset, entry: Entry) -> Series:
    uid = text(dataset, "SeriesInstanceUID")
    stand_in = text(dataset, "SeriesNumber") + ("" if uid else f"/{entry.folder}")
    return _shared(Series(text(dataset, "PatientID"), text(dataset, "StudyInstanceUID"), uid, stand_in))


def _frames(entry: Entry, header: Header, series: Series, file: IO[bytes]) -> list[Frame] | Skipped:
    dataset = header.dataset
    if header.pixels is None:
        raise _UnusableError("truncated, or has no pixel data")
    encoding = _encoding(header)
    if encoding.frame_count > 1 and "PerFrameFunctionalGroupsSequence" not in dataset:
        return Skipped(entry.name, "several frames with no position for each")
    if "ModalityLUTSequence" in dataset and not text(dataset, "RescaleSlope"):
        return Skipped(entry.name, "values given by a look-up table, not HU")
    enhanced = _sop_class(dataset) == uids.EnhancedCTImageStorage
    sop_uid, instance = text(dataset, "SOPInstanceUID"), number(dataset, "InstanceNumber") or 0.0
    frames = []
    for index, (offset, fragments) in enumerate(_locate(entry, header.pixels, encoding, file)):
        flat = flattened(dataset, index)
        position, orientation, pixel_mm = _plane(flat)
        slope, intercept = _rescale(flat)
        thickness = number(flat, "SliceThickness")
        phase = _phase(flat, entry)
        if not _is_localizer(phase.image_type):
            frames.append(
                Frame(
                    *(entry, index, series, sop_uid, encoding, offset, fragments),
                    *(position, _shared(orientation), _shared(pixel_mm)),
                    thickness_mm=thickness if thickness and 0 < thickness < math.inf else None,
                    slope=slope,
                    intercept=intercept,
                    units=_units(flat, enhanced),
                    phase=phase,
                    order=(instance, index),
                )
            )
    return frames or Skipped(entry.name, "a localizer")


def _encoding(header: Header) -> Encoding:
    dataset = header.dataset
    rows, columns, bits = (word(dataset, keyword) for keyword in ("Rows", "Columns", "BitsAllocated"))
    if not rows or not columns or bits not in (8, 16, 32):
        raise _UnusableError("without a valid image size or bit depth")
    count = int(number(dataset, "NumberOfFrames") or 1)
    if not 0 < count <= limits.MAX_SLICES:
        raise _UnusableError(f"said to hold {count:,} slices; the limit is {limits.MAX_SLICES:,}")
    if max(rows, columns) > limits.MAX_SIDE_PIXELS:
        raise _UnusableError(f"{rows:,} x {columns:,} pixels; the limit is {limits.MAX_SIDE_PIXELS:,} a side")
    stored = min(word(dataset, "BitsStored") or bits, bits)
    signed, padding = bool(word(dataset, "PixelRepresentation")), word(dataset, "PixelPaddingValue")
    return _shared(Encoding(str(header.syntax), rows, columns, bits, stored, signed, padding, count))


def _locate(
    entry: Entry, pixels: tuple[int, int], encoding: Encoding, file: IO[bytes]
) -> list[tuple[int, int]]:
    """Each frame's offset and fragment count."""
    start, length = pixels
    count = encoding.frame_count
    if length != UNDEFINED_LENGTH:
        size = encoding.rows * encoding.columns * encoding.bits_allocated // 8
        deflated = encoding.syntax == uids.DeflatedExplicitVRLittleEndian
        if length < size * count or (not deflated and entry.size < start + size * count):
            raise _UnusableError("truncated")
        if length >= size * count + max(2, encoding.columns * encoding.bits_allocated // 8):
            raise _UnusableError("corrupt: it has more pixels than its rows and columns allow")
        return [(start + index * size, 0) for index in range(count)]
    if count > 1:
        # Noting each frame's place now keeps the time to read them all linear.
        file.seek(start)
        parse_basic_offsets(file)  # type: ignore[arg-type]
        found, offsets = parse_fragments(file)  # type: ignore[arg-type]
        if found < count:
            raise _UnusableError("truncated")
        if found == count:
            return [(offset, 1) for offset in offsets]
    return [(start, 0)] * count


def _plane(dataset: Dataset) -> tuple[tuple[float, ...], ...]:
    values = []
    for keyword, count in (("ImagePositionPatient", 3), ("ImageOrientationPatient", 6), ("PixelSpacing", 2)):
        values.append(numbers(dataset, keyword))
        if len(values[-1]) != count or not math.isfinite(sum(values[-1])):
            raise _UnusableError(f"without a valid {keyword}, so its place in the patient is unknown")
    along, down = values[1][:3], values[1][3:]
    skew = sum(a * b for a, b in zip(along, down, strict=True))
    if max(abs(math.hypot(*along) - 1), abs(math.hypot(*down) - 1), abs(skew)) > 0.02 or min(values[2]) <= 0:
        raise _UnusableError("without a valid orientation or pixel spacing")
    return tuple(values)


def _rescale(dataset: Dataset) -> tuple[float, float]:
    slope = number(dataset, "RescaleSlope") if text(dataset, "RescaleSlope") else 1.0
    intercept = number(dataset, "RescaleIntercept") if text(dataset, "RescaleIntercept") else 0.0
    if not slope or intercept is None or not abs(slope) + abs(intercept) < 1e9:
        raise _UnusableError("without a valid rescale slope and intercept")
    return slope, intercept


def _units(dataset: Dataset, enhanced: bool) -> str | None:
    kind = text(dataset, "RescaleType").upper()
    # Common converters label true HU "US" (unspecified); only in Enhanced CT is that a statement.
    if not kind or kind.startswith(("HU", "HOUN", "H.U")) or (kind == "US" and not enhanced):
        return None
    return f"Rescale Type {kind[:16]}"


def _phase(dataset: Dataset, entry: Entry) -> Phase:
    time_point = text(dataset, "TemporalPositionIdentifier")
    image_type, stack, acquisition = text(dataset, "ImageType"), "", number(dataset, "AcquisitionNumber")
    if "PerFrameFunctionalGroupsSequence" in dataset:
        keywords = ("TemporalPositionIndex", "NominalPercentageOfCardiacPhase")
        time_point += "".join(f"/{dataset.get(keyword, '')}" for keyword in keywords)
        image_type, stack = text(dataset, "FrameType") or image_type, text(dataset, "StackID") + entry.name
        acquisition = word(dataset, "FrameAcquisitionNumber") or acquisition
    kernel = text(dataset, "ConvolutionKernel")
    return _shared(Phase(image_type, kernel, time_point, acquisition or 0.0, stack, entry.folder))
