"""Data elements to bytes, in Explicit VR Little Endian."""

import struct
import uuid
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from pydicom import uid as uids
from pydicom.datadict import dictionary_VR

from tomolens.io.dicom.elements import LONG_VRS, PIXEL_DATA, Elements, items_of, standard_vr, tag_of
from tomolens.io.dicom.repairs import TEXT_VRS, decimal, repair
from tomolens.version import __version__

# Text beyond ASCII comes as bytes in the file's character set, and a sequence as its joined items.
Value: TypeAlias = bytes | str | int | float | Sequence[float]

_BINARY = {b"US": "<H", b"FD": "<d"}
_WORD_BYTES = {
    b"US": 2,
    b"SS": 2,
    b"OW": 2,
    b"AT": 2,
    b"UL": 4,
    b"SL": 4,
    b"FL": 4,
    b"OF": 4,
    b"FD": 8,
    b"OD": 8,
}


def new_uid() -> str:
    return f"2.25.{uuid.uuid4().int}"


def uid_from_name(name: str) -> str:
    """The same UID whenever and wherever it is made from the same name."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"


IMPLEMENTATION_UID = uid_from_name("Tomolens")


def clean_text(text: str, limit_bytes: int = 64) -> str:
    """As one DICOM string: one line with no backslash, cut between characters to fit in UTF-8."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    line = " ".join(printable.replace("\\", "/").split())
    return line.encode()[:limit_bytes].decode(errors="ignore").strip()


def element(tag: int, vr: bytes, value: bytes) -> bytes:
    if len(value) % 2:
        value += b"\0" if vr in (b"UI", b"OB", b"UN") else b" "
    return _head(tag, vr, len(value)) + value


def _head(tag: int, vr: bytes, length: int) -> bytes:
    if vr in LONG_VRS or length > 0xFFFF:
        return struct.pack("<HH2s2xI", tag >> 16, tag & 0xFFFF, vr if vr in LONG_VRS else b"UN", length)
    return struct.pack("<HH2sH", tag >> 16, tag & 0xFFFF, vr, length)


def item(elements: Mapping[int, bytes]) -> bytes:
    content = join_elements(elements)
    return struct.pack("<HHI", 0xFFFE, 0xE000, len(content)) + content


def join_elements(elements: Mapping[int, bytes]) -> bytes:
    return b"".join(elements[tag] for tag in sorted(elements))


def encode_values(values: Mapping[str, Value]) -> dict[int, bytes]:
    """Each value as a whole element, by tag."""
    elements = {}
    for keyword, value in values.items():
        tag = tag_of(keyword)
        vr = standard_vr(tag)
        elements[tag] = element(tag, vr, _value_bytes(vr, value))
    return elements


def _value_bytes(vr: bytes, value: Value) -> bytes:
    if isinstance(value, bytes | str):
        return value if isinstance(value, bytes) else value.encode("latin-1")
    if isinstance(value, int | float):
        return struct.pack(_BINARY[vr], value) if vr in _BINARY else decimal(value).encode()
    return "\\".join(map(decimal, value)).encode()


def public_copy(source: Elements) -> dict[int, bytes]:
    """The standard's elements, at every depth, in any encoding. Malformed ones are mended or left out."""
    copies = {}
    for tag, (vr, value) in source.by_tag.items():
        if tag & 0x10000:
            continue
        if isinstance(value, bytes) and len(value) < 2**12:
            copy = _copy_once(tag, vr, value, source.little)
        else:
            copy = _copy(tag, vr, value, source.little)
        if copy:
            copies[tag] = copy
    return copies


def _copy(tag: int, vr: bytes, value: bytes | list[Elements], little: bool) -> bytes:
    known = standard_vr(tag)
    # Group lengths would be stale, and overlays and curves are not in the dictionary under their own tags.
    if not known or not tag & 0xFFFF or tag >> 16 < 8 or tag == PIXEL_DATA:
        return b""
    if known == b"SQ":
        try:
            items = items_of(vr, value, little)
        except (EOFError, ValueError):
            return b""
        return element(tag, known, b"".join(item(public_copy(one)) for one in items))
    if not isinstance(value, bytes):
        return b""
    if known in TEXT_VRS and vr not in _WORD_BYTES:
        text = repair(tag, known, value)
        return b"" if text is None else element(tag, known, text)
    if vr in (b"", b"UN"):
        vr, little = known, little or vr == b"UN"
    size = _WORD_BYTES.get(vr, 1)
    if len(value) % size or vr.decode() not in dictionary_VR(tag):
        return b""
    if not little:
        value = np.frombuffer(value, f">u{size}").astype(f"<u{size}").tobytes()
    return element(tag, vr, value)


# Most of a header is the same in every slice.
_copy_once = lru_cache(maxsize=2048)(_copy)


def file_start(sop_class: str, sop_uid: str, elements: Mapping[int, bytes], pixel_bytes: int) -> bytes:
    """All of a file that comes before its 16-bit pixel values."""
    meta = join_elements(
        encode_values(
            {
                "FileMetaInformationVersion": b"\0\1",
                "MediaStorageSOPClassUID": sop_class,
                "MediaStorageSOPInstanceUID": sop_uid,
                "TransferSyntaxUID": uids.ExplicitVRLittleEndian,
                "ImplementationClassUID": IMPLEMENTATION_UID,
                "ImplementationVersionName": f"TOMOLENS {__version__}"[:16],
            }
        )
    )
    length = element(tag_of("FileMetaInformationGroupLength"), b"UL", struct.pack("<I", len(meta)))
    return (
        bytes(128) + b"DICM" + length + meta + join_elements(elements) + _head(PIXEL_DATA, b"OW", pixel_bytes)
    )
