"""Each kind of DICOM SEG that other tools write."""

import zlib

import highdicom
import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid as uids
from pydicom.encaps import encapsulate
from pydicom.sr.coding import Code

from tests.dicom_factory import body_hu, ct_slices, save
from tomolens.core.errors import TomolensError
from tomolens.core.resample import transpose
from tomolens.io.masks import read_mask
from tomolens.io.reading import read

HU = body_hu((3, 33, 35))
LABELS = np.zeros(HU.shape, np.uint8)
LABELS[0, 2:4, 6:9], LABELS[1:, 5, 1] = 1, 2
TISSUE = Code("85756007", "SCT", "Tissue")
DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
ENCODERS = {
    uids.JPEGLSLossless: imagecodecs.jpegls_encode,
    uids.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", reversible=True),
    uids.HTJ2KLossless: lambda a: imagecodecs.htj2k_encode(a, reversible=True),
    DEFLATED_FRAMES: lambda a: zlib.compress(a.tobytes(), wbits=-15),
}


def made(folder, kind, syntax=uids.ExplicitVRLittleEndian):
    """A scan, and the path of a SEG of it."""
    sources, values = ct_slices(HU), LABELS
    if kind == "FRACTIONAL":
        values = np.stack([np.where(label == LABELS, 0.7, 0.2) for label in (1, 2)], -1)
    segments = [highdicom.seg.SegmentDescription(n, f"s{n}", TISSUE, TISSUE, "MANUAL") for n in (1, 2)]
    seg = highdicom.seg.Segmentation(sources, values, kind, segments, "1.2", 1, "1.3", 1, "a", "b", "c", "d")
    if syntax in ENCODERS:
        frames = seg.pixel_array
        if kind == "BINARY" and syntax == DEFLATED_FRAMES:
            frames = [np.packbits(frame, bitorder="little") for frame in frames]
        seg.add_new("PixelData", "OB", encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames]))
        seg["PixelData"].is_undefined_length = True
    elif syntax == uids.RLELossless:
        seg.compress(syntax)
    seg.file_meta.TransferSyntaxUID, seg.preamble = syntax, bytes(128)
    forced = {"implicit_vr": False, "little_endian": True, "force_encoding": True}
    pydicom.dcmwrite(folder / "seg.dcm", seg, **(forced if syntax in ENCODERS else {}))
    return read(save(sources, folder / "in")), folder / "seg.dcm"


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uids.DeflatedExplicitVRLittleEndian),
        ("BINARY", uids.JPEG2000Lossless),
        ("BINARY", DEFLATED_FRAMES),
        ("FRACTIONAL", uids.ImplicitVRLittleEndian),
        ("FRACTIONAL", uids.RLELossless),
        ("FRACTIONAL", uids.JPEGLSLossless),
        ("LABELMAP", uids.ExplicitVRLittleEndian),
        ("LABELMAP", uids.HTJ2KLossless),
        ("LABELMAP", DEFLATED_FRAMES),
    ],
)
def test_each_type_and_compression(tmp_path, kind, syntax):
    scan, path = made(tmp_path, kind, syntax)
    mask = read_mask(path, scan)
    np.testing.assert_array_equal(mask.labels, LABELS)
    assert mask.names == {1: "s1", 2: "s2"}
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(TomolensError, match="truncated"):
        read_mask(path, scan)


def test_a_seg_lands_on_a_scan_that_is_stored_in_another_plane(tmp_path):
    scan, path = made(tmp_path, "BINARY")
    np.testing.assert_array_equal(read_mask(path, transpose(scan, (2, 1, 0))).labels, LABELS.T)


def test_a_label_maps_background_may_have_any_number(tmp_path):
    scan, _ = made(tmp_path, "LABELMAP")
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    seg.PixelData = np.where(seg.pixel_array, seg.pixel_array, 5).astype(np.uint8).tobytes()
    seg.SegmentSequence[0].SegmentNumber = 5
    seg.add_new("PixelPaddingValue", "US", 5)
    seg.save_as(tmp_path / "seg.dcm")
    mask = read_mask(tmp_path / "seg.dcm", scan)
    np.testing.assert_array_equal(mask.labels, LABELS)
    assert mask.names == {1: "s1", 2: "s2"}
