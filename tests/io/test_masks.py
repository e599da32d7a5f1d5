"""Masks in and out: image files, DICOM SEG and the measurement report."""

import itertools
from dataclasses import replace

import highdicom
import nrrd
import numpy as np
import pydicom
import pytest

from tests.detections import NODULE
from tests.dicom_factory import body_hu, ct_slices, multi_frame, save, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Finding, Mask
from tomolens.core.geometry import Geometry
from tomolens.io.masks import read_mask, write_mask
from tomolens.io.reading import read
from tomolens.io.results.seg import write_seg
from tomolens.io.results.sr import write_sr
from tomolens.io.writing import write

HU = body_hu((5, 9, 11))
LABELS = np.zeros(HU.shape, np.uint8)
LABELS[1, 2:4, 6:9], LABELS[3:, 5, 1] = 1, 2


@pytest.fixture
def scan(tmp_path):
    return read(write_series(tmp_path / "in", HU))


def saved(path, labels, affine):
    return write_mask(
        Mask(labels, Geometry.from_affine(labels.shape, affine, space="LPS")), path, overwrite=True
    )


def findings_in(scan):
    return [
        Finding(label, "nodule", tuple(scan.geometry.to_patient(index)), 10 / 3, 0.9, 12.0, -1 / 3)
        for label, index in ((1, (1, 2.5, 7)), (2, (3.4, 5, 1)))
    ]


def test_all_48_axis_orders_land_on_the_same_voxels(tmp_path, scan):
    for order, flips in itertools.product(
        itertools.permutations(range(3)), itertools.product((0, 1), repeat=3)
    ):
        axes = np.flatnonzero(flips)
        affine = scan.geometry.affine.copy()
        affine[:, 3] += affine[:, axes] @ (np.array(HU.shape)[axes] - 1)
        affine[:, axes] *= -1
        path = saved(
            tmp_path / "m.nii.gz", np.flip(LABELS, tuple(axes)).transpose(order), affine[:, [*order, 3]]
        )
        np.testing.assert_array_equal(read_mask(path, scan).labels, LABELS)


def test_slicer_layers_cropped_with_names(tmp_path, scan):
    crop = LABELS[1:, 2:, 1:]
    header = {
        "space": "right-anterior-superior",
        "space directions": [[np.nan] * 3, [-0.7, 0, 0], [0, -0.8, 0], [0, 0, 2]],
        "space origin": scan.geometry.to_patient((1, 2, 1)) * (-1, -1, 1),
    }
    for n in range(2):
        header |= {
            f"Segment{n}_{key}": str(value) for key, value in (("ID", n), ("Layer", n), ("Name", f"s{n}"))
        }
    nrrd.write(str(tmp_path / "m.seg.nrrd"), np.stack([crop.T == 1, crop.T == 2]).astype(np.uint8), header)
    mask = read_mask(tmp_path / "m.seg.nrrd", scan)
    np.testing.assert_array_equal(mask.labels, LABELS)
    assert mask.names == {1: "s0", 2: "s1"}


@pytest.mark.parametrize(
    ("where", "change"),
    [((0, 3), 0.35), ((0, 3), 2.8), ((2, 3), 2), ((2, 3), 0.8), ((2, 3), 500), ((0, 2), 0.05), ((2, 0), -1)],
)
def test_a_mask_on_another_grid_is_refused(tmp_path, scan, where, change):
    affine = scan.geometry.affine.copy()
    affine[where] += change
    with pytest.raises(TomolensError, match="not a mask of this scan"):
        read_mask(saved(tmp_path / "m.nrrd", LABELS, affine), scan)


def test_a_scan_is_not_a_mask(tmp_path, scan):
    with pytest.raises(TomolensError, match="not a label map"):
        read_mask(write(scan, tmp_path / "x.nii"), scan)
    with pytest.raises(TomolensError, match="not a DICOM SEG"):
        read_mask(tmp_path / "in/000.dcm", scan)


@pytest.mark.parametrize("depths", [(0, 2, 6, 8, 10), (0, 2, 4, 7.3, 10.6)])
def test_masks_of_uneven_scans_match_the_converted_scan_and_come_back(tmp_path, depths):
    scan = read(write_series(tmp_path / "in", HU, positions_mm=[(0, 0, z) for z in depths]))
    path = write_mask(Mask(LABELS.astype(int) * 200, scan.geometry), tmp_path / "m.nii.gz")
    assert read(path).geometry.matches(read(write(scan, tmp_path / "x.nii.gz")).geometry)
    np.testing.assert_array_equal(read_mask(path, scan).labels, LABELS.astype(int) * 200)


SOURCES = {
    "plain": lambda: ct_slices(HU),
    "korean": lambda: ct_slices(HU, SpecificCharacterSet=["", "ISO 2022 IR 149"], PatientName="김^시"),
    "blank": lambda: ct_slices(HU, SpecificCharacterSet="", StudyInstanceUID="", SeriesInstanceUID=""),
    "tilted": lambda: ct_slices(
        HU, orientation=(1, 0, 0, 0, 0.9483, -0.3173), positions_mm=[(0, 0, z) for z in (0, 2, 6, 8, 10)]
    ),
    "multi-frame": lambda: [multi_frame(ct_slices(HU))],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_seg_and_report_refer_to_their_source(tmp_path, kind, dicom_errors, program):
    sources = SOURCES[kind]()
    for one in sources:
        del one.AccessionNumber, one.PatientBirthDate
    scan = read(save(sources, tmp_path / "in"))
    mask = Mask(LABELS, scan.geometry)
    findings = [replace(one, tracking_uid=f"2.25.{one.label}") for one in findings_in(scan)]
    seg = highdicom.seg.segread(write_seg(scan, mask, NODULE, findings, tmp_path / "seg.dcm", "net"))
    report = highdicom.sr.srread(write_sr(scan, mask, NODULE, findings, tmp_path / "sr.dcm", "net"))
    np.testing.assert_array_equal(read_mask(tmp_path / "seg.dcm", scan).labels, LABELS)
    assert seg.PatientName == report.PatientName == sources[0].PatientName
    assert seg.StudyInstanceUID == report.StudyInstanceUID

    def index_of(reference):
        frame = int(reference.get("ReferencedFrameNumber", 1)) - 1
        return [one.SOPInstanceUID for one in sources].index(reference.ReferencedSOPInstanceUID) + frame

    for groups, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        index = index_of(groups.DerivationImageSequence[0].SourceImageSequence[0])
        label = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        np.testing.assert_array_equal(pixels, LABELS[index] == label)
    first, _ = report.content.get_planar_roi_measurement_groups()
    assert first.tracking_uid == seg.SegmentSequence[0].TrackingUID
    assert first.get_measurements()[1].value == 3.333
    assert index_of(first.roi.ContentSequence[0].ReferencedSOPSequence[0]) == 1
    assert dicom_errors(tmp_path / "seg.dcm") == dicom_errors(tmp_path / "sr.dcm") == set()
    assert program("dsrdump", tmp_path / "sr.dcm")[0] == 0


def test_no_findings_is_a_valid_result(tmp_path, scan, dicom_errors, program):
    mask = Mask(LABELS * 0, scan.geometry)
    assert not read_mask(write_seg(scan, mask, NODULE, [], tmp_path / "seg.dcm", "net"), scan).labels.any()
    write_sr(scan, mask, NODULE, [], tmp_path / "sr.dcm", "réseau\\" + "x" * 80)
    assert dicom_errors(tmp_path / "seg.dcm") == dicom_errors(tmp_path / "sr.dcm") == set()
    assert "No findings" in program("dsrdump", tmp_path / "sr.dcm")[1]


def test_a_seg_of_another_scan_on_the_same_grid_is_refused(tmp_path, scan):
    path = write_seg(scan, Mask(LABELS, scan.geometry, {1: "간"}), NODULE, [], tmp_path / "seg.dcm", "net")
    assert read_mask(path, scan).names == {1: "간", 2: "Segment 2"}
    assert pydicom.dcmread(path).SegmentationType == "BINARY"
    with pytest.raises(TomolensError, match="another frame of reference"):
        read_mask(path, read(write_series(tmp_path / "other", HU)))
    with pytest.raises(TomolensError, match="read from DICOM"):
        write_seg(replace(scan, source=None), Mask(LABELS, scan.geometry), NODULE, [], path, "net")


def test_an_empty_margin_may_lie_beyond_the_scan(tmp_path, scan):
    affine, padded = scan.geometry.affine.copy(), np.pad(LABELS, 2)
    affine[:3, 3] = scan.geometry.to_patient((-2, -2, -2))
    np.testing.assert_array_equal(read_mask(saved(tmp_path / "m.nii", padded, affine), scan).labels, LABELS)
    for outside in ((0, 5, 5), (4, 0, 5)):
        spilt = padded.copy()
        spilt[outside] = 1
        with pytest.raises(TomolensError, match="reaches beyond"):
            read_mask(saved(tmp_path / "m.nii", spilt, affine), scan)
