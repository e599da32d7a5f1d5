"""RT Structure Sets, written and read, beside rt-utils and dciodvfy."""

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import points_in_poly

import tomolens as tl
from tests.dicom_factory import body_hu, ct_slices, multi_frame, save, write_series
from tomolens.core.findings import Finding
from tomolens.io.label_canvas import LabelCanvas
from tomolens.io.results.contours import fill, trace
from tomolens.io.results.rtstruct import write_rtstruct
from tomolens.io.results.rtstruct_reader import paint_rtstruct

HU = body_hu((5, 24, 24))
FINDINGS = [Finding(label, "nodule", (0, 0, 0), 1, 0.9, 1, 0) for label in (1, 3)]


def ring_and_speckles():
    """Label 1 has a hole with an island in it. Label 3 has lone pixels, and touches the image's edge."""
    labels = np.zeros(HU.shape, np.uint8)
    labels[1:3, 4:17, 5:20], labels[1, 7:14, 8:16], labels[1, 10, 10:12] = 1, 0, 1
    labels[3:] = 3 * (np.random.default_rng(0).random((2, 24, 24)) < 0.7)
    return labels


LABELS = ring_and_speckles()


def write(scan, path):
    return write_rtstruct(scan, tl.Mask(LABELS, scan.geometry), FINDINGS, path, "net", "A caveat, µ.")


def read(path, scan):
    canvas = LabelCanvas(scan.geometry, path.name)
    names = paint_rtstruct(path, scan, canvas)
    return tl.Mask(canvas.labels, scan.geometry, names)


@given(st.integers(0, 2**32), st.floats(0.05, 0.95))
def test_any_slice_comes_back_from_its_contours_whatever_a_program_makes_of_inner_ones(seed, share):
    inside = np.random.default_rng(seed).random((13, 17)) < share
    contours = trace(inside)
    assert np.array_equal(fill(contours, inside.shape), inside)
    assert len(contours) == ndimage.label(inside, np.ones((3, 3)))[1]
    centres = np.argwhere(np.ones(inside.shape))
    union = sum((points_in_poly(centres, points) for points in contours), np.zeros(inside.size))
    assert np.array_equal(union, inside.ravel())


def test_a_contour_encloses_the_area_of_its_pixels():
    ring = LABELS[1] == 1
    areas = [(y @ np.roll(x, 1) - x @ np.roll(y, 1)) / 2 for y, x in (one.T for one in trace(ring))]
    assert np.abs(areas).sum() == pytest.approx(ring.sum(), rel=0.02)


SOURCES = {
    "plain": lambda: ct_slices(HU),
    "blank": lambda: ct_slices(HU, SpecificCharacterSet="", StudyInstanceUID="", SeriesInstanceUID=""),
    "tilted": lambda: ct_slices(
        HU, orientation=(1, 0, 0, 0, 0.9483, -0.3173), positions_mm=[(0, 0, z) for z in (0, 2, 6, 8, 10)]
    ),
    "multi-frame": lambda: [multi_frame(ct_slices(HU))],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_it_is_valid_refers_to_its_source_and_reads_back(tmp_path, kind, dicom_errors):
    sources = SOURCES[kind]()
    scan = tl.read(save(sources, tmp_path / "in"))
    path = write(scan, tmp_path / "rs.dcm")
    back = read(path, scan)
    assert np.array_equal(back.labels, LABELS) and back.names == {1: "Nodule 1", 3: "Nodule 3"}
    stored = pydicom.dcmread(path)
    (image,) = stored.ROIContourSequence[0].ContourSequence[0].ContourImageSequence
    first = [one.SOPInstanceUID for one in sources].index(image.ReferencedSOPInstanceUID)
    assert first + int(image.get("ReferencedFrameNumber", 1)) - 1 == 1
    (study,) = stored.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
    assert study.ReferencedSOPInstanceUID == stored.StudyInstanceUID
    assert stored.PatientName == sources[0].PatientName and dicom_errors(path) == set()


def test_rt_utils_reads_the_same_voxels_and_we_read_its_contours(tmp_path):
    builder = pytest.importorskip("rt_utils").RTStructBuilder
    folder = write_series(tmp_path / "in", HU, spacing_mm=(2, 0.75, 0.75), StudyID="1", StudyTime="12")
    scan = tl.read(folder)
    theirs = builder.create_from(str(folder), str(write(scan, tmp_path / "ours.dcm")))
    for label in (1, 3):
        assert np.array_equal(
            theirs.get_roi_mask_by_name(f"Nodule {label}").transpose(2, 0, 1), label == LABELS
        )

    block = np.zeros(HU.shape, bool)
    block[1:4, 4:17, 5:20] = True
    drawn = builder.create_new(str(folder))
    drawn.add_roi(block.transpose(1, 2, 0), name="GTV")
    drawn.save(str(tmp_path / "theirs.dcm"))
    # Its contours run through the centres of the outermost pixels, so they enclose half of those.
    inside = read(tmp_path / "theirs.dcm", scan).labels > 0
    assert inside[1:4, 5:16, 6:19].all() and not inside[~block].any()


def test_contours_of_another_scan_and_a_damaged_file_are_refused(tmp_path):
    scan = tl.read(write_series(tmp_path / "in", HU))
    path = write(scan, tmp_path / "rs.dcm")
    with pytest.raises(tl.TomolensError, match="another frame of reference"):
        read(path, tl.read(write_series(tmp_path / "other", HU)))
    for shift_mm, cause in (((0, 0, 0.9), "between"), ((0, 0, 40), "slices"), ((90, 0, 0), "field of view")):
        moved = tl.Scan.from_array(HU, scan.geometry.spacing_mm, scan.geometry.positions_mm[0] + shift_mm)
        with pytest.raises(tl.TomolensError, match=cause):
            read(path, moved)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(tl.TomolensError, match="truncated"):
        read(path, scan)
