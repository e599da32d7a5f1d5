"""The little that is kept of each CT slice's header: where it lies, and how to get its values."""

import math
import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, NamedTuple, TypeVar

from pydicom import uid as uids
from pydicom.encaps import parse_basic_offsets, parse_fragments

from tomolens.io import limits
from tomolens.io.dicom.elements import UNDEFINED_LENGTH, Elements, tag_of
from tomolens.io.dicom.header import Header, frame_elements, read_header
from tomolens.io.dicom.kinds import is_localizer, other_units, why_not_ct
from tomolens.io.dicom.phases import Phase, read_phase
from tomolens.io.entries import READ_ERRORS, Entry, SkipKind, Skipped

Value = TypeVar("Value")
_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")
_UNKNOWN = "not DICOM or a known image format"
_UNREAD_FORMATS = {
    **dict.fromkeys(("gz", "tgz", "tar", "bz2", "xz", "7z", "rar", "iso"), "unpack it first"),
    "hdr": "save Analyze or two-file NIfTI as .nii",
}
_LOSSY = tuple(f"1.2.840.10008.1.2.4.{n}" for n in (50, 51, 53, 55, 81, 111))


class Series(NamedTuple):
    """What slices must share to be one scan. Without a UID, the number and folder stand in for it."""

    patient_id: str
    study_uid: str
    uid: str
    stand_in: str


class Encoding(NamedTuple):
    """How a file's pixels are stored.

    Attributes:
        padding, padding_limit: The bits of Pixel Padding Value, and of the other end of its range.
        low_bit: Where the stored bits begin in each word.
    """

    syntax: str
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    padding: int | None
    frame_count: int
    lossy: bool = False
    low_bit: int = 0
    padding_limit: int | None = None

    def as_stored(self, word: int) -> int:
        """A padding tag's 16 bits as a stored value. Unsigned files of fewer bits also pad with negatives."""
        return word - 2**16 if word >= 2**15 and (self.signed or self.bits_stored < 16) else word


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice.

    Attributes:
        index: Its place in its file, from 0.
        offset: Where its pixels start; if encapsulated, its first fragment.
        fragments: How many fragments it has. 0 if native, or if the file has to be searched.
        order: Its instance number, then its place in the file.
        units: What the header says the values are, if not HU.
        trigger_ms: Its delay after the heartbeat, which may or may not be the same throughout a phase.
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
    states_rescale: bool
    units: str | None
    phase: Phase
    trigger_ms: float | None
    order: tuple[float, int]


@dataclass(frozen=True, slots=True)
class Damaged:
    """A file that is, or may be, a CT slice but cannot be used. Its series is None if unreadable."""

    entry: Entry
    series: Series | None
    sop_uid: str
    reason: str


class _UnusableError(Exception):
    """A CT slice lacks something. The message completes "the file is ..."."""


def read_frames(entry: Entry) -> list[Frame] | Skipped | Damaged:
    """The CT slices in a file, or why it has none."""
    series, sop_uid = None, ""
    try:
        with entry.open() as file:
            header = read_header(file)
            if header is None:
                if advice := _UNREAD_FORMATS.get(entry.name.rpartition(".")[2].lower()):
                    return Skipped(entry.name, f"{_UNKNOWN}: {advice}", SkipKind.UNKNOWN)
                file.seek(0)
                if not any(file.read(132)):
                    raise _UnusableError("empty, or cut off before its header")
                if entry.name.lower().endswith(_DICOM_SUFFIXES):
                    raise _UnusableError("not DICOM")
                return Skipped(entry.name, _UNKNOWN, SkipKind.UNKNOWN)
            if reason := why_not_ct(header):
                return Skipped(entry.name, reason, SkipKind.OTHER)
            if not header.pixels and max(header.elements.by_tag, default=0) < tag_of("SeriesNumber"):
                raise _UnusableError("truncated or corrupt")
            series, sop_uid = _series(header.elements, entry), header.elements.text("SOPInstanceUID")
            return _frames(entry, header, series, file)
    except _UnusableError as error:
        return Damaged(entry, series, sop_uid, str(error))
    except PermissionError:
        return Damaged(entry, series, sop_uid, "not readable (permission denied)")
    except (ValueError, IndexError, OverflowError, struct.error, *READ_ERRORS):
        return Damaged(entry, series, sop_uid, "truncated or corrupt")


@lru_cache(maxsize=256, typed=True)
def _intern(value: Value) -> Value:
    """One object for the equal values of many slices."""
    return value


def _series(elements: Elements, entry: Entry) -> Series:
    uid = elements.text("SeriesInstanceUID")
    stand_in = elements.text("SeriesNumber") + ("" if uid else f"/{entry.folder}")
    return _intern(Series(elements.text("PatientID"), elements.text("StudyInstanceUID"), uid, stand_in))


def _frames(entry: Entry, header: Header, series: Series, file: IO[bytes]) -> list[Frame] | Skipped:
    elements = header.elements
    if header.pixels is None:
        raise _UnusableError("truncated, or has no pixel data")
    encoding = _encoding(header)
    if encoding.frame_count > 1 and "PerFrameFunctionalGroupsSequence" not in elements:
        return Skipped(entry.name, "several frames with no position for each", SkipKind.UNUSABLE)
    if "ModalityLUTSequence" in elements and not elements.text("RescaleSlope"):
        return Skipped(entry.name, "values given by a look-up table, not HU", SkipKind.UNUSABLE)
    enhanced = header.sop_class == uids.EnhancedCTImageStorage
    sop_uid, instance = elements.text("SOPInstanceUID"), elements.number("InstanceNumber") or 0.0
    frames = []
    for index, (offset, fragments) in enumerate(_locate(entry, header.pixels, encoding, file)):
        flat = frame_elements(elements, index)
        position, orientation, pixel_mm = _plane(flat)
        slope, intercept = _rescale(flat)
        thickness = flat.number("SliceThickness")
        phase = _intern(read_phase(flat, entry))
        if not is_localizer(phase.image_type):
            frames.append(
                Frame(
                    entry=entry,
                    index=index,
                    series=series,
                    sop_uid=sop_uid,
                    encoding=encoding,
                    offset=offset,
                    fragments=fragments,
                    position_mm=position,
                    orientation=_intern(orientation),
                    pixel_mm=_intern(pixel_mm),
                    thickness_mm=thickness if thickness and 0 < thickness < math.inf else None,
                    slope=slope,
                    intercept=intercept,
                    states_rescale=bool(flat.text("RescaleIntercept")),
                    units=other_units(flat, enhanced),
                    phase=phase,
                    trigger_ms=flat.number("TriggerTime"),
                    order=(instance, index),
                )
            )
    return frames or Skipped(entry.name, "a localizer", SkipKind.OTHER)


def _encoding(header: Header) -> Encoding:
    elements = header.elements
    rows, columns, bits = (elements.word(keyword) for keyword in ("Rows", "Columns", "BitsAllocated"))
    if not rows or not columns or bits not in (8, 16, 32):
        raise _UnusableError("without a valid image size or bit depth")
    count = int(elements.number("NumberOfFrames") or 1)
    if not 0 < count <= limits.MAX_SLICES:
        raise _UnusableError(f"said to hold {count:,} slices; the limit is {limits.MAX_SLICES:,}")
    if max(rows, columns) > limits.MAX_SIDE_PIXELS:
        raise _UnusableError(f"{rows:,} x {columns:,} pixels; the limit is {limits.MAX_SIDE_PIXELS:,} a side")
    stored = min(elements.word("BitsStored") or bits, bits)
    signed, padding = bool(elements.word("PixelRepresentation")), elements.word("PixelPaddingValue")
    lossy = header.syntax in _LOSSY or elements.text("LossyImageCompression") == "01"
    high_bit = elements.word("HighBit") or 0
    # A codec's stream holds only the stored bits, wherever they were in the word.
    is_packed = header.syntax in (*uids.UncompressedTransferSyntaxes, uids.RLELossless)
    low_bit = high_bit + 1 - stored if is_packed and stored <= high_bit < bits else 0
    padding_limit = None if padding is None else elements.word("PixelPaddingRangeLimit")
    syntax = str(header.syntax)
    return _intern(
        Encoding(syntax, rows, columns, bits, stored, signed, padding, count, lossy, low_bit, padding_limit)
    )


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
    if encoding.syntax in uids.UncompressedTransferSyntaxes:
        raise _UnusableError("corrupt: its pixels are compressed, but its transfer syntax says not")
    if count > 1:
        # Noting each frame's place now keeps the time to read them all linear.
        file.seek(start)
        parse_basic_offsets(file)
        found, offsets = parse_fragments(file)
        if found < count:
            raise _UnusableError("truncated")
        if found == count:
            return [(offset, 1) for offset in offsets]
    return [(start, 0)] * count


def _plane(elements: Elements) -> tuple[tuple[float, ...], ...]:
    values = []
    for keyword, count in (("ImagePositionPatient", 3), ("ImageOrientationPatient", 6), ("PixelSpacing", 2)):
        values.append(elements.numbers(keyword))
        if len(values[-1]) != count or not math.isfinite(sum(values[-1])):
            raise _UnusableError(f"without a valid {keyword}, so its place in the patient is unknown")
    along, down = values[1][:3], values[1][3:]
    skew = sum(a * b for a, b in zip(along, down, strict=True))
    if max(abs(math.hypot(*along) - 1), abs(math.hypot(*down) - 1), abs(skew)) > 0.02 or min(values[2]) <= 0:
        raise _UnusableError("without a valid orientation or pixel spacing")
    return tuple(values)


def _rescale(elements: Elements) -> tuple[float, float]:
    slope = elements.number("RescaleSlope") if elements.text("RescaleSlope") else 1.0
    intercept = elements.number("RescaleIntercept") if elements.text("RescaleIntercept") else 0.0
    if not slope or intercept is None or not abs(slope) + abs(intercept) < 1e9:
        raise _UnusableError("without a valid rescale slope and intercept")
    return slope, intercept
