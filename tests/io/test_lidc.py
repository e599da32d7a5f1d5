import numpy as np
import pytest

import tomolens as tl
from tests.dicom_factory import ct_slices, save
from tests.label_factory import lidc_xml, nodule, non_nodule, place_mm, roi, small_scan, square
from tomolens.datasets.label_sources import merge_readers
from tomolens.datasets.label_tables import read_annotations
from tomolens.datasets.labelled import open_labelled
from tomolens.io.lidc import read_lidc


@pytest.fixture(scope="module")
def slices():
    return ct_slices(small_scan().hu)


@pytest.fixture
def marks_of(slices, tmp_path):
    scan = tl.read(save(slices, tmp_path / "scan"))

    def marks(*readers, text=None):
        (tmp_path / "1.xml").write_text(text or lidc_xml(slices, *readers))
        return read_lidc(tmp_path / "1.xml", scan)

    return marks


def test_the_three_kinds_of_mark(slices, marks_of):
    drawn = nodule(roi(slices[2], square(10, 20, 3)), roi(slices[3], square(10, 20, 3)))
    large, small, other = marks_of(drawn + nodule(roi(slices[5], [(4, 7)])), non_nodule(slices[1], 9, 30))
    assert [(one.reader, one.kind) for one in (large, small, other)] == [
        (0, "nodule"),
        (0, "small-nodule"),
        (1, "non-nodule"),
    ]
    assert large.region.corner == (2, 8, 18) and large.region.inside.sum() == 2 * 5 * 5
    assert np.pi / 6 * large.diameter_mm**3 == pytest.approx(50 * 2 * 0.8 * 0.7)
    expected = [place_mm(index) for index in ((2.5, 10, 20), (5, 4, 7), (1, 9, 30))]
    np.testing.assert_allclose([one.position_mm for one in (large, small, other)], expected)


def test_a_cavity_is_left_out(slices, marks_of):
    (mark,) = marks_of(nodule(roi(slices[2], square(10, 20, 4)), roi(slices[2], square(10, 20, 1), "FALSE")))
    assert mark.region.inside.sum() == 7 * 7 - 3 * 3


def test_three_readers_make_a_nodule_and_all_else_is_doubtful(slices, marks_of):
    first, second = ([nodule(roi(slices[2], square(10, at, half))) for half in (2, 3, 4)] for at in (8, 30))
    readers = first[0] + second[0], first[1] + second[1], first[2], non_nodule(slices[6], 1, 1)
    sure, disputed, other = merge_readers(marks_of(*readers))
    assert [one.counts for one in (sure, disputed, other)] == [True, False, False]
    assert sure.region.inside.sum() == 5 * 5 and sure.position_mm == pytest.approx(place_mm((2, 10, 8)))


def test_one_readers_touching_nodules_stay_apart(slices, marks_of):
    both = nodule(roi(slices[2], square(10, 10, 3))) + nodule(roi(slices[2], square(10, 14, 3)))
    assert [mark.counts for mark in merge_readers(marks_of(both, both, both))] == [True, True]


def test_slices_are_found_by_uid_and_then_by_height(slices, marks_of):
    text = lidc_xml(slices, non_nodule(slices[4], 9, 30))
    for old, new in ((">108.0<", ">-108.0<"), (slices[4].SOPInstanceUID, "1.2.3")):
        assert old in text
        assert marks_of(text=text.replace(old, new))[0].position_mm == pytest.approx(place_mm((4, 9, 30)))


def test_a_stray_click_is_dropped_but_a_stray_outline_is_refused(slices, marks_of):
    assert marks_of(non_nodule(slices[1], 9, 534)) == []
    with pytest.raises(tl.TomolensError, match="outside the scan"):
        marks_of(nodule(roi(slices[2], square(10, 39, 3))))


def test_the_wrong_file_is_refused(slices, marks_of):
    for text, cause in (
        (lidc_xml(ct_slices()), "another series"),
        ("<IdriReadMessage/>", "not LIDC"),
        (lidc_xml(slices, non_nodule(slices[1], 9, 30))[:-30], "cannot be read"),
    ):
        with pytest.raises(tl.TomolensError, match=cause):
            marks_of(text=text)


def test_a_real_scan_agrees_with_luna16(shared):
    (series,) = open_labelled(shared / "scans" / "chest-LIDC-IDRI-0001")
    (theirs,) = read_annotations(shared / "nodules" / "luna16" / "annotations.csv", True)[series.uid]
    (ours,) = [mark for mark in series.marks if mark.counts]
    assert ours.position_mm == pytest.approx(theirs.position_mm, abs=1)
    assert ours.diameter_mm == pytest.approx(theirs.diameter_mm, rel=0.06)
    index = ours.region.corner[0] + len(ours.region.inside) // 2
    inside = ours.region.inside[len(ours.region.inside) // 2]
    assert np.median(series.best.slice(index)[ours.region.box[1:]][inside]) > -200
