"""From a slice's stored bytes to HU."""

import io
import re
import struct
import zlib
from typing import Any, cast

import numpy as np
from pydicom import uid as uids
from pydicom.encaps import get_frame
from pydicom.pixels.utils import get_j2k_parameters

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.padding import AIR_HU, PADDING_BELOW_HU, PADDING_HU, edge_runs
from tomolens.io.dicom.frames import Encoding, Frame
from tomolens.io.dicom.header import Header, read_header
from tomolens.io.entries import refuse_unreadable

_NATIVE = (
    uids.ImplicitVRLittleEndian,
    uids.ExplicitVRLittleEndian,
    uids.ExplicitVRBigEndian,
    uids.DeflatedExplicitVRLittleEndian,
)
_ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"
DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
_JPEG = "1.2.840.10008.1.2.4."
_CODECS = {
    **{f"{_JPEG}{n}": "jpeg8_decode" for n in (50, 51, 53, 55, 57, 70)},
    **{f"{_JPEG}{n}": "jpegls_decode" for n in (80, 81)},
    **{f"{_JPEG}{n}": "jpeg2k_decode" for n in (90, 91, 92, 93, 201, 202, 203)},
    **{f"{_JPEG}{n}": "jpegxl_decode" for n in (110, 111, 112)},
}
READABLE_SYNTAXES: tuple[str, ...] = (
    *_NATIVE,
    *_CODECS,
    uids.RLELossless,
    _ENCAPSULATED_UNCOMPRESSED,
    DEFLATED_FRAMES,
)
# The marker and length of a one-component frame header, which its precision follows.
_JPEG_FRAME_HEADER = re.compile(rb"\xff[\xc0-\xc3\xf7]\x00\x0b(.)", re.DOTALL)
# No tissue fills the corners of a slice with one value this high.
_HIGH_FILL_HU = 3000.0
# More of a slice than an overlay covers.
_RARE_SHARE = 0.1


def read_hu(frame: Frame) -> Hu:
    """The slice as float32 (row, column). Padding that would pass for tissue becomes `PADDING_HU`."""
    words = _align_bits(read_words(frame), frame.encoding)
    stored = _within_bits_stored(words, frame.encoding)
    if frame.slope == 1 and frame.intercept.is_integer():
        hu = np.add(stored, np.float32(frame.intercept), dtype=np.float32)
    else:
        hu = (stored * frame.slope + frame.intercept).astype(np.float32)
    _lower_padding(hu, words, frame.encoding)
    _lower_padding_range(hu, stored, frame.encoding)
    return hu


def read_words(frame: Frame) -> Array:
    """The slice's stored values with all their allocated bits, in this machine's byte order."""
    encoding = frame.encoding
    if encoding.syntax not in READABLE_SYNTAXES:
        name = uids.UID(encoding.syntax).name
        raise TomolensError(f"{frame.entry.name} is in a transfer syntax that cannot be read: {name}.")
    try:
        return decode_words(read_bytes(frame), encoding)
    except (FileNotFoundError, PermissionError, MemoryError):
        with refuse_unreadable(frame.entry):
            raise
    except Exception as error:  # each codec has its own kinds
        raise TomolensError(
            f"{frame.entry.name} is truncated or corrupt: its pixels cannot be decoded ({error})."
        ) from error


def read_bytes(frame: Frame) -> bytes:
    """The slice's pixel data as the file holds it."""
    encoding = frame.encoding
    size = encoding.rows * encoding.columns * encoding.bits_allocated // 8
    with frame.entry.open(seeking=encoding.frame_count > 1) as opened:
        # A zip checks a member's checksum only if it is read from start to end, with no seek.
        file = io.BytesIO(opened.read()) if frame.entry.archive and encoding.frame_count == 1 else opened
        if encoding.syntax == uids.DeflatedExplicitVRLittleEndian:
            file.seek(cast(Header, read_header(file)).start)
            inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), frame.offset + size)
            return inflated[frame.offset :]
        file.seek(frame.offset)
        if encoding.syntax in _NATIVE:
            data = file.read(size)
        elif frame.fragments:
            data = file.read(struct.unpack("<4xI", file.read(8))[0])
        else:
            data = get_frame(cast(Any, file), frame.index, number_of_frames=encoding.frame_count)
        return data


def decode_words(data: bytes, encoding: Encoding) -> Array:
    """One frame's bytes as (row, column) stored values."""
    shape = (encoding.rows, encoding.columns)
    kind = np.dtype(f"{'i' if encoding.signed else 'u'}{encoding.bits_allocated // 8}")
    if encoding.syntax in (*_NATIVE, _ENCAPSULATED_UNCOMPRESSED):
        order = kind.newbyteorder(">" if encoding.syntax == uids.ExplicitVRBigEndian else "<")
        return np.frombuffer(data, order, shape[0] * shape[1]).reshape(shape).astype(kind, copy=False)
    import imagecodecs

    size = shape[0] * shape[1] * kind.itemsize
    if encoding.syntax == uids.RLELossless:
        return np.frombuffer(imagecodecs.dicomrle_decode(data, kind), kind).reshape(shape)
    if encoding.syntax == DEFLATED_FRAMES:
        return np.frombuffer(imagecodecs.deflate_decode(data, raw=True, out=size), kind).reshape(shape)
    codec = _CODECS[encoding.syntax]
    # libjpeg fills a stream that stops short with grey, and says nothing.
    if codec != "jpegxl_decode" and b"\xff\xd9" not in data.rstrip(b"\0")[-16:]:
        raise ValueError("the compressed data has no end marker")
    # With a buffer given, a corrupt stream cannot ask for more memory than the header did.
    values = getattr(imagecodecs, codec)(data, out=bytearray(2 * size))
    if values.shape != shape:
        raise ValueError(f"they have shape {values.shape}, but the header says {shape}")
    words = values.astype(kind, copy=False)
    if (
        encoding.signed
        and values.dtype.kind == "u"
        and 0 < (bits := _precision(data, codec)) < encoding.bits_stored
    ):
        return _with_sign(words, bits)
    return words


def _precision(data: bytes, codec: str) -> int:
    """The bits of each value in a compressed stream; 0 if it does not say."""
    if codec == "jpeg2k_decode":
        return cast(int, get_j2k_parameters(data).get("precision", 0))
    frame_header = _JPEG_FRAME_HEADER.search(data, 0, 1024) if codec != "jpegxl_decode" else None
    return frame_header[1][0] if frame_header else 0


def _with_sign(words: Array, bits: int) -> Array:
    """Signed pixels from an unsigned stream that is narrower than Bits Stored.

    Its top bit is the sign for some writers, and part of a positive value for others. The wrong reading
    wraps values round, which tears the image, so the smoother one is taken.
    """
    spare = 8 * words.itemsize - bits
    readings = ((words << spare) >> spare, words)
    return min(readings, key=lambda values: np.abs(np.diff(values.astype(np.int32))).sum())


def _align_bits(words: Array, encoding: Encoding) -> Array:
    """Moves down values that High Bit puts at the top of their words.

    Writers also leave High Bit at 15 by mistake. The bits below then vary, and those at the top are unused.
    """
    if not encoding.low_bit:
        return words
    top = words.view(f"i{words.itemsize}") >> encoding.bits_stored
    uses_top, uses_bottom = ((top != 0) & (top != -1)).mean(), (words % 2**encoding.low_bit != 0).mean()
    return words >> encoding.low_bit if uses_top > _RARE_SHARE or uses_bottom < _RARE_SHARE else words


def _within_bits_stored(words: Array, encoding: Encoding) -> Array:
    """Without the high bits, where old files keep overlays. The same array if there is nothing in them."""
    spare = encoding.bits_allocated - encoding.bits_stored
    low = -(2 ** (encoding.bits_stored - 1)) if encoding.signed else 0
    if not spare or (words.max() < low + 2**encoding.bits_stored and (not low or words.min() >= low)):
        return words
    stored = (words << spare) >> spare
    if encoding.signed:
        return stored
    # With every spare bit set, it is a negative number written as unsigned.
    negative = words.view(f"i{words.itemsize}")
    return np.where(negative >> encoding.bits_stored == -1, negative, stored) if spare > 1 else stored


def _lower_padding(hu: Hu, words: Array, encoding: Encoding) -> None:
    rows, columns = [0, 0, -1, -1], [0, -1, 0, -1]
    corners = words[rows, columns].tolist()
    fill = max(corners, key=corners.count)
    corner = corners.index(fill)
    at = rows[corner], columns[corner]
    if corners.count(fill) < 2 or hu[at] < PADDING_BELOW_HU:
        return
    limit = 2**encoding.bits_stored
    beyond = fill < -limit // 2 if encoding.signed else fill >= limit
    # The tag alone is not enough: it often names a value that is also water or air.
    suspect = hu[at] >= _HIGH_FILL_HU or (fill & 0xFFFF == encoding.padding and hu[at] > AIR_HU)
    if beyond or suspect:
        outside = edge_runs(words == fill)
        if beyond or not outside[hu.shape[0] // 2, hu.shape[1] // 2]:
            hu[outside] = PADDING_HU


def _lower_padding_range(hu: Hu, stored: Array, encoding: Encoding) -> None:
    if encoding.padding is None or encoding.padding_limit is None:
        return
    low, high = sorted(map(encoding.as_stored, (encoding.padding, encoding.padding_limit)))
    outside = edge_runs((stored >= low) & (stored <= high))
    if not outside[hu.shape[0] // 2, hu.shape[1] // 2]:
        hu[outside & (hu >= PADDING_BELOW_HU)] = PADDING_HU
