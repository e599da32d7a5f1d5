"""A DICOM file's header, up to its pixels, with fast access to single values."""

import struct
import warnings
from dataclasses import dataclass
from functools import cache
from typing import IO, Any, cast

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

# pydicom's remarks on other writers' mistakes quote header values, which may name a patient.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")

PIXEL_DATA = 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF


def looks_like_dicom(start: bytes) -> bool:
    """From a file's first 132 bytes: the magic word, or with no preamble a plausible first element."""
    if start[128:132] == b"DICM":
        return True
    if len(start) < 132 or start[:2] not in (b"\x02\x00", b"\x08\x00", b"\x00\x08"):
        return False
    return (start[4:6].isalpha() and start[4:6].isupper()) or 0 < int.from_bytes(start[4:8], "little") < 256


@dataclass(frozen=True, slots=True)
class Header:
    """A parsed header.

    Attributes:
        pixels: Where the pixel data's value starts (in the inflated stream, if deflated), and its length.
    """

    dataset: Dataset
    syntax: str
    pixels: tuple[int, int] | None


def read_header(file: IO[bytes]) -> Header:
    """Parse up to the pixel data. A damaged file raises whatever pydicom does."""
    found: list[tuple[str | None, int]] = []

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        if int.__ne__(tag, PIXEL_DATA):  # BaseTag's own comparison is several times slower
            return False
        found.append((vr, length))
        return True

    dataset = read_partial(cast(Any, file), at_pixels, force=True)
    implicit, little = dataset.original_encoding
    syntax = text(dataset.file_meta, "TransferSyntaxUID") or (
        ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian if little else ExplicitVRBigEndian
    )
    if not found:
        return Header(dataset, syntax, None)
    vr, length = found[-1]
    stream = dataset.buffer or file
    return Header(dataset, syntax, (stream.tell() + (12 if vr else 8), length))


@cache
def _tag(keyword: str) -> BaseTag:
    return BaseTag(cast(int, tag_for_keyword(keyword)))


def text(dataset: Dataset, keyword: str) -> str:
    """A code, UID or number as written, or "". Skips pydicom's conversion, which costs more than parsing."""
    element = dataset.get_item(_tag(keyword), keep_deferred=True)
    value = None if element is None else element.value
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    return "\\".join(map(str, value)) if cast(Any, element).VM > 1 else str(value)


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """A decimal or integer string's values; none if absent or unreadable."""
    try:
        return tuple(float(part) for part in text(dataset, keyword).replace(",", ".").split("\\"))
    except ValueError:
        return ()


def number(dataset: Dataset, keyword: str) -> float | None:
    values = numbers(dataset, keyword)
    return values[0] if values else None


def word(dataset: Dataset, keyword: str) -> int | None:
    """A US or SS value, as its unsigned 16 bits."""
    element = dataset.get_item(_tag(keyword), keep_deferred=True)
    if element is None or element.value in (None, b""):
        return None
    if isinstance(element, RawDataElement):
        order = "<H" if element.is_little_endian else ">H"
        return struct.unpack_from(order, cast(bytes, element.value))[0]
    return int(element.value) & 0xFFFF
