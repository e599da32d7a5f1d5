"""Read a DICOM Segmentation: binary, fractional or label map."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.pixels import iter_pixels

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io import limits
from tomolens.io.dicom.elements import Elements
from tomolens.io.dicom.header import decoded, flattened, read_header
from tomolens.io.dicom.origin import Origin, is_uid
from tomolens.io.placing import LabelCanvas
from tomolens.io.reading import is_dicom


def paint_seg(path: Path, scan: Scan, canvas: LabelCanvas) -> dict[int, str]:
    """Paint each frame where it lies. Returns the segments' names by label."""
    with path.open("rb") as file:
        header = read_header(file)
    if header is None or header.elements.text("Modality") != "SEG":
        raise TomolensError(f"{path.name} is not a DICOM SEG, NIfTI, NRRD or MetaImage file.")
    elements = header.elements
    limits.check_stack(1, elements.word("Rows") or 0, elements.word("Columns") or 0)
    if is_dicom(scan) and _is_of_another(elements, Origin(scan)):
        raise canvas.refusal("it belongs to another frame of reference")
    try:
        for index, labels in enumerate(_frames(path, elements)):
            canvas.paint(labels[None], _grid(flattened(elements, index), labels.shape))
        names = {}
        for segment in elements.items("SegmentSequence"):
            if number := segment.word("SegmentNumber"):
                names[number] = decoded(Elements(elements.by_tag | segment.by_tag), "SegmentLabel")
    except TomolensError:
        raise
    except Exception as error:  # pydicom and each codec have their own kinds
        raise TomolensError(
            f"{path.name} is truncated, corrupt or in an encoding that cannot be read."
        ) from error
    return names


def _is_of_another(seg: Elements, origin: Origin) -> bool:
    theirs, ours = seg.text("FrameOfReferenceUID"), origin.first.text("FrameOfReferenceUID")
    series = {item.text("SeriesInstanceUID") for item in seg.items("ReferencedSeriesSequence")}
    return is_uid(theirs) and is_uid(ours) and theirs != ours and origin.frames[0].series.uid not in series


def _frames(path: Path, elements: Elements) -> Iterator[Array]:
    kind = elements.text("SegmentationType")
    groups = elements.items("PerFrameFunctionalGroupsSequence")
    dataset = dcmread(path, force=True)
    frames = (
        _unpacked(dataset.PixelData, elements, len(groups)) if _is_packed(dataset) else iter_pixels(dataset)
    )
    for index, frame in zip(range(len(groups)), frames, strict=True):
        if kind == "LABELMAP":
            yield frame
            continue
        label = flattened(elements, index).word("ReferencedSegmentNumber") or 1
        inside = frame > ((elements.word("MaximumFractionalValue") or 0) / 2 if kind == "FRACTIONAL" else 0)
        yield inside * np.min_scalar_type(label).type(label)


def _is_packed(dataset: Dataset) -> bool:
    return dataset.BitsAllocated == 1 and not dataset["PixelData"].is_undefined_length


def _unpacked(data: bytes, elements: Elements, count: int) -> Iterator[Array]:
    """One bit a pixel. Frames follow each other with no padding, so most start within a byte."""
    rows, columns = elements.word("Rows") or 0, elements.word("Columns") or 0
    packed = np.frombuffer(data, np.uint8)
    for index in range(count):
        byte, bit = divmod(index * rows * columns, 8)
        bits = np.unpackbits(packed[byte : byte + rows * columns // 8 + 2], bitorder="little")
        yield bits[bit : bit + rows * columns].reshape(rows, columns)


def _grid(frame: Elements, size: tuple[int, ...]) -> Geometry:
    along, down = np.reshape(frame.numbers("ImageOrientationPatient"), (2, 3))
    row_mm, column_mm = frame.numbers("PixelSpacing")
    position = np.array([frame.numbers("ImagePositionPatient")])
    return Geometry((size[0], size[1]), down * row_mm, along * column_mm, position)
