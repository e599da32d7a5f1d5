"""Read a DICOM Segmentation: binary, fractional or label map."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import dcmread
from pydicom.encaps import generate_frames

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io import limits
from tomolens.io.dicom.elements import Elements
from tomolens.io.dicom.frames import Encoding
from tomolens.io.dicom.header import Header, decode_text, frame_elements, read_header
from tomolens.io.dicom.origin import Origin, is_uid
from tomolens.io.dicom.pixels import DEFLATED_FRAMES, decode_words
from tomolens.io.label_canvas import LabelCanvas
from tomolens.io.reading import is_dicom


def paint_seg(path: Path, scan: Scan, canvas: LabelCanvas) -> dict[int, str]:
    """Paint each frame where it lies. Returns the segments' names by label."""
    with path.open("rb") as file:
        header = read_header(file)
    if header is None or header.elements.text("Modality") != "SEG":
        raise TomolensError(f"{path.name} is not a DICOM SEG, RTSTRUCT, NIfTI, NRRD or MetaImage file.")
    elements = header.elements
    limits.check_stack(1, elements.word("Rows") or 0, elements.word("Columns") or 0)
    if is_dicom(scan) and _is_of_another(elements, Origin(scan)):
        raise canvas.refusal("it belongs to another frame of reference")
    try:
        for index, labels in enumerate(_label_frames(path, header)):
            canvas.paint(labels[None], _grid(frame_elements(elements, index), labels.shape))
        names = {}
        for segment in elements.items("SegmentSequence"):
            if number := int(_zero_background(np.uint16(segment.word("SegmentNumber") or 0), elements)):
                names[number] = decode_text(Elements(elements.by_tag | segment.by_tag), "SegmentLabel")
    except TomolensError:
        raise
    except Exception as error:  # pydicom and each codec have their own kinds
        raise TomolensError(
            f"{path.name} is truncated, corrupt or in an encoding that cannot be read."
        ) from error
    return names


def _zero_background(labels: Any, seg: Elements) -> Array:
    """A label map names its background by Pixel Padding Value. That and segment 0 change places."""
    background = seg.word("PixelPaddingValue") if seg.text("SegmentationType") == "LABELMAP" else None
    if not background:
        return labels
    return np.where(labels == background, 0, np.where(labels == 0, background, labels))


def _is_of_another(seg: Elements, origin: Origin) -> bool:
    theirs, ours = seg.text("FrameOfReferenceUID"), origin.first.text("FrameOfReferenceUID")
    series = {item.text("SeriesInstanceUID") for item in seg.items("ReferencedSeriesSequence")}
    return is_uid(theirs) and is_uid(ours) and theirs != ours and origin.frames[0].series.uid not in series


def _label_frames(path: Path, header: Header) -> Iterator[Array]:
    elements = header.elements
    kind = elements.text("SegmentationType")
    count = len(elements.items("PerFrameFunctionalGroupsSequence"))
    if not count:
        raise EOFError
    for index, frame in zip(range(count), _read_frames(path, header, count), strict=True):
        if kind == "LABELMAP":
            yield _zero_background(frame, elements)
            continue
        label = frame_elements(elements, index).word("ReferencedSegmentNumber") or 1
        inside = frame > ((elements.word("MaximumFractionalValue") or 0) / 2 if kind == "FRACTIONAL" else 0)
        yield inside * np.min_scalar_type(label).type(label)


def _read_frames(path: Path, header: Header, count: int) -> Iterator[Array]:
    rows, columns, bits = (
        header.elements.word(keyword) or 0 for keyword in ("Rows", "Columns", "BitsAllocated")
    )
    encoding = Encoding(header.syntax, rows, columns, max(bits, 8), bits, False, None, count)
    pixels, size = dcmread(path, force=True)["PixelData"], rows * columns
    if pixels.is_undefined_length:
        for data in generate_frames(pixels.value, number_of_frames=count):
            if bits == 1 and header.syntax == DEFLATED_FRAMES:
                yield _unpack_bits(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size), 0, encoding)
            else:
                yield decode_words(data, encoding)
    elif bits == 1:
        yield from (_unpack_bits(pixels.value, index * size, encoding) for index in range(count))
    else:
        step = size * bits // 8
        yield from (decode_words(pixels.value[i * step : (i + 1) * step], encoding) for i in range(count))


def _unpack_bits(data: bytes, first_bit: int, encoding: Encoding) -> Array:
    """One bit a pixel. Plain frames follow each other with no padding, so most start within a byte."""
    size = encoding.rows * encoding.columns
    byte, bit = divmod(first_bit, 8)
    bits = np.unpackbits(np.frombuffer(data[byte : byte + size // 8 + 2], np.uint8), bitorder="little")
    return bits[bit : bit + size].reshape(encoding.rows, encoding.columns)


def _grid(frame: Elements, size: tuple[int, ...]) -> Geometry:
    along, down = np.reshape(frame.numbers("ImageOrientationPatient"), (2, 3))
    row_mm, column_mm = frame.numbers("PixelSpacing")
    position = np.array([frame.numbers("ImagePositionPatient")])
    return Geometry((size[0], size[1]), down * row_mm, along * column_mm, position)
