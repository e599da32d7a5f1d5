"""DICOM data elements as raw bytes (PS3.5, section 7).

A pydicom dataset costs over a millisecond a file to parse and more to write, all of it holding the
interpreter lock, which was most of the time of reading and writing a study. Raw bytes also carry names
in any character set through unchanged.
"""

import struct
from functools import cache
from typing import TypeAlias

from pydicom.datadict import DicomDictionary, tag_for_keyword

PIXEL_DATA = 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_LAYOUTS = {
    little: (struct.Struct(f"{order}HH2sH").unpack_from, struct.Struct(f"{order}I").unpack_from)
    for little, order in ((True, "<"), (False, ">"))
}

# The VR is b"" if implicit. A sequence is left as bytes unless it had to be walked to find its end.
Element: TypeAlias = "tuple[bytes, bytes | list[Elements]]"


@cache
def tag_of(keyword: str) -> int:
    tag = tag_for_keyword(keyword)
    if tag is None:
        raise KeyError(keyword)
    return tag


def standard_vr(tag: int) -> bytes:
    """The dictionary's VR, or its first if there are several; b"" for an unknown tag."""
    return DicomDictionary[tag][0][:2].encode() if tag in DicomDictionary else b""


class Elements:
    """A data set or sequence item. Values are looked up by keyword and converted on demand."""

    __slots__ = ("by_tag", "little")

    def __init__(self, by_tag: dict[int, Element] | None = None, little: bool = True) -> None:
        self.by_tag = by_tag or {}
        self.little = little

    def __contains__(self, keyword: str) -> bool:
        return tag_of(keyword) in self.by_tag

    def raw(self, keyword: str) -> bytes:
        """The value's bytes, or none."""
        element = self.by_tag.get(tag_of(keyword))
        return element[1] if element and isinstance(element[1], bytes) else b""

    def text(self, keyword: str) -> str:
        """A code, UID or number as written, or ""."""
        return self.raw(keyword).decode("latin-1").strip(" \0")

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """A decimal or integer string's values; none if absent or unreadable."""
        try:
            return tuple(map(float, self.raw(keyword).rstrip(b"\0").replace(b",", b".").split(b"\\")))
        except ValueError:
            return ()

    def number(self, keyword: str) -> float | None:
        values = self.numbers(keyword)
        return values[0] if values else None

    def word(self, keyword: str) -> int | None:
        """A US or SS value, as its unsigned 16 bits."""
        value = self.raw(keyword)[:2]
        return int.from_bytes(value, "little" if self.little else "big") if value else None

    def real(self, keyword: str) -> float | None:
        """An FL or FD value."""
        value = self.raw(keyword)
        code = {4: "f", 8: "d"}.get(len(value))
        return struct.unpack(f"{'<' if self.little else '>'}{code}", value)[0] if code else None

    def readable_items(self, keyword: str) -> list["Elements"]:
        """As `items`, but none if the sequence is damaged: for those that the pixels do not depend on."""
        try:
            return self.items(keyword)
        except (EOFError, ValueError):
            return []

    def items(self, keyword: str) -> list["Elements"]:
        """A sequence's items; none if absent."""
        tag = tag_of(keyword)
        if tag not in self.by_tag:
            return []
        vr, value = self.by_tag[tag]
        items = items_of(vr, value, self.little)
        self.by_tag[tag] = (vr, items)
        return items

    def parse(self, data: bytes, at: int, end: int | None, explicit: bool, stop: int = 2**32) -> int:
        """Add elements from `at` up to `end`, an item's delimiter, or the first tag not below `stop`.

        Returns where it stopped. Raises EOFError if `data` ends first, keeping the elements so far.
        """
        head, long = _LAYOUTS[self.little]
        by_tag, size = self.by_tag, len(data)
        try:
            while end is None or at < end:
                group, number, vr, length = head(data, at)
                tag = group << 16 | number
                if tag == _ITEM_END:
                    return at + 8
                if tag >= stop:
                    return at
                if explicit and vr in SHORT_VRS:
                    at += 8
                elif explicit and vr in LONG_VRS:
                    (length,), at = long(data, at + 8), at + 12
                else:
                    vr, (length,), at = b"", long(data, at + 4), at + 8
                if length == UNDEFINED_LENGTH:
                    items, at = _parse_items(data, at, None, vr, self.little)
                    by_tag[tag] = (vr, items)
                    continue
                start, at = at, at + length
                if at > size:
                    raise EOFError
                by_tag[tag] = (vr, data[start:at])
        except struct.error:
            raise EOFError from None
        return at


def items_of(vr: bytes, value: bytes | list[Elements], little: bool) -> list[Elements]:
    """The items of a sequence's value."""
    return _parse_items(value, 0, len(value), vr, little)[0] if isinstance(value, bytes) else value


def _parse_items(
    data: bytes, at: int, end: int | None, vr: bytes, little: bool
) -> tuple[list[Elements], int]:
    little = little or vr == b"UN"
    items = []
    while end is None or at < end:
        if at + 8 > len(data):
            raise EOFError
        group, number, length = struct.unpack_from("<HHI" if little else ">HHI", data, at)
        at += 8
        if group << 16 | number == _SEQUENCE_END:
            break
        if group << 16 | number != _ITEM:
            raise ValueError("a sequence holds something other than items")
        if vr in (b"OB", b"OW"):  # the fragments of a compressed icon
            at += length
            continue
        item = Elements(little=little)
        explicit = vr == b"SQ" or (vr == b"UN" and data[at + 4 : at + 6] in SHORT_VRS)
        at = item.parse(data, at, None if length == UNDEFINED_LENGTH else at + length, explicit)
        items.append(item)
    return items, at
