"""A DICOM file's header, up to its pixels."""

import zlib
from dataclasses import dataclass
from typing import IO

from pydicom import uid as uids
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.valuerep import PN_DELIMS, TEXT_VR_DELIMS

from tomolens.io import limits
from tomolens.io.dicom.elements import LONG_VRS, PIXEL_DATA, SHORT_VRS, Elements, tag_of

_FIRST_READ_BYTES = 2**13
_AFTER_FILE_META = 0x00030000
# The functional groups that hold what a classic image has at its top level.
_GROUPS = (
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "SegmentIdentificationSequence",
    "FrameVOILUTSequence",
    "FrameAnatomySequence",
    "CTImageFrameTypeSequence",
    "CTXRayDetailsSequence",
    "CTReconstructionSequence",
    "CardiacSynchronizationSequence",
    "RespiratorySynchronizationSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)
# Those that a classic image has as they are.
_WHOLE_GROUPS = tuple(
    map(
        tag_of,
        (
            "RealWorldValueMappingSequence",
            "MultienergyCTCharacteristicsSequence",
            "MultienergyCTProcessingSequence",
        ),
    )
)


@dataclass(slots=True)
class Header:
    """As much of a header as could be parsed.

    Attributes:
        start: Where the data set starts in the file.
        pixels: Where the pixel data's value starts (after inflating, if deflated), and its length.
            None if the file ends or stops making sense before it.
    """

    meta: Elements
    elements: Elements
    syntax: str = ""
    start: int = 0
    pixels: tuple[int, int] | None = None

    @property
    def sop_class(self) -> str:
        return self.elements.text("SOPClassUID") or self.meta.text("MediaStorageSOPClassUID")


def looks_like_dicom(start: bytes) -> bool:
    """From a file's first 132 bytes: the magic word, or with no preamble a plausible first element."""
    if start[128:132] == b"DICM":
        return True
    if len(start) < 132 or start[:2] not in (b"\x02\x00", b"\x08\x00", b"\x00\x08"):
        return False
    return start[4:6] in SHORT_VRS or int.from_bytes(start[4:8], "little") < 256


def read_header(file: IO[bytes]) -> Header | None:
    """Parse from the file's start up to its pixel data. None if it is not DICOM."""
    data, wanted = file.read(_FIRST_READ_BYTES), _FIRST_READ_BYTES
    if not looks_like_dicom(data):
        return None
    while True:
        header = Header(Elements(), Elements())
        try:
            _parse(header, data)
        except EOFError:
            wanted *= 4
            if wanted <= limits.MAX_HEADER_BYTES and (more := file.read(wanted - len(data))):
                data += more
                continue
        except (ValueError, RecursionError, zlib.error):
            pass
        return header


def _parse(header: Header, data: bytes) -> None:
    at = 132 if data[128:132] == b"DICM" else 0
    header.start = at = header.meta.parse(data, at, _meta_end(data, at), True, _AFTER_FILE_META)
    header.syntax = header.meta.text("TransferSyntaxUID")
    if header.syntax == uids.DeflatedExplicitVRLittleEndian:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        data, at = inflater.decompress(data[at:], min(64 * len(data), limits.MAX_HEADER_BYTES)), 0
    # Judged from the first element, because some files state the wrong VR encoding or none.
    explicit = data[at + 4 : at + 6] in SHORT_VRS | LONG_VRS
    if not header.syntax:
        big = explicit and data[at : at + 2] == b"\x00\x08"
        header.syntax = str(uids.ExplicitVRBigEndian if big else uids.ExplicitVRLittleEndian)
    little = header.elements.little = header.syntax != uids.ExplicitVRBigEndian
    at = header.elements.parse(data, at, None, explicit, PIXEL_DATA)
    if len(data) < at + 12:
        raise EOFError
    if data[at : at + 4] == (b"\xe0\x7f\x10\x00" if little else b"\x7f\xe0\x00\x10"):
        at += 12 if explicit and data[at + 4 : at + 6] in LONG_VRS else 8
        header.pixels = (at, int.from_bytes(data[at - 4 : at], "little" if little else "big"))


def _meta_end(data: bytes, at: int) -> int | None:
    """Deflated bytes may look like any tag, so there the group's stated length has to be trusted."""
    if (
        data[at : at + 6] == b"\x02\x00\x00\x00UL"
        and uids.DeflatedExplicitVRLittleEndian.encode() in data[:1024]
    ):
        return at + 12 + int.from_bytes(data[at + 8 : at + 12], "little")
    return None


def decode_text(elements: Elements, keyword: str) -> str:
    """Free text or a name, in the file's own character set."""
    terms = [term.strip() for term in elements.text("SpecificCharacterSet").split("\\")]
    delimiters = PN_DELIMS if keyword.endswith("Name") else TEXT_VR_DELIMS
    return decode_bytes(elements.raw(keyword).rstrip(b" \0"), convert_encodings(terms), delimiters).strip()


def functional_groups(elements: Elements, index: int) -> Elements:
    """The sequences that describe one frame of a multi-frame file: the shared ones, and its own."""
    shared = elements.items("SharedFunctionalGroupsSequence")
    own = elements.items("PerFrameFunctionalGroupsSequence")[index]
    return Elements(
        {tag: value for one in (*shared, own) for tag, value in one.by_tag.items()}, elements.little
    )


def frame_elements(elements: Elements, index: int) -> Elements:
    """One frame's attributes from a multi-frame file's functional groups, over those of the whole file."""
    if "PerFrameFunctionalGroupsSequence" not in elements:
        return elements
    shared = elements.items("SharedFunctionalGroupsSequence")
    own = elements.items("PerFrameFunctionalGroupsSequence")[index]
    flat = Elements(dict(elements.by_tag), elements.little)
    for macros in (*shared, own):
        for keyword in reversed(_GROUPS):
            for item in macros.items(keyword)[:1]:
                flat.by_tag.update(item.by_tag)
        flat.by_tag.update({tag: macros.by_tag[tag] for tag in _WHOLE_GROUPS if tag in macros.by_tag})
    return flat
