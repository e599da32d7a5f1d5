"""The files that a search leaves, read back by other people's programs."""

import csv
import json
from dataclasses import replace

import highdicom
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

import tomolens as tl
from tests.detections import SPOT_HU, STATEMENT, bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tomolens.core.change import Volume, change_between
from tomolens.core.columns import finding_record
from tomolens.core.concepts import Concept
from tomolens.tasks.detection.results import corrected_mask, read_detection

TILTED = {"orientation": (1, 0, 0, 0, 0.9483, -0.3173)}
EVEN, UNEVEN = (
    {"positions_mm": [(0, 0, z) for z in zs]} for zs in (range(0, 16, 2), (0, 2, 4, 6, *range(10, 18, 2)))
)
STACKS = {"plain": {}, "tilted": TILTED | EVEN, "uneven": UNEVEN, "tilted and uneven": TILTED | UNEVEN}


def record(out):
    return json.loads((out / "findings.json").read_text(encoding="utf-8"))


def rows(out):
    with (out / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def itk_series(folder):
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


@pytest.fixture
def scan(tmp_path):
    return tl.read(write_series(tmp_path / "in", spotted_hu()))


def test_every_file_tells_the_same_findings(scan, tmp_path, dicom_errors, program):
    unjudged = np.zeros(scan.hu.shape, bool)
    unjudged[7, :5, :5] = True
    found = bright_spots(scan, statement="=7 of 9, µ", notes=["A note."], not_assessed=unjudged)
    out = tl.write(found, tmp_path / "out")
    whole = record(out)
    first, second = whole["findings"]
    assert first["position_mm"] == pytest.approx([-11 + 19 * 0.7, 23 + 8.5 * 0.8, 103])
    assert (first["score"], first["mean_hu"], second["slice_number"]) == (0.9, 900, 6)
    assert (whole["total_volume_mm3"], whole["not_assessed_mm3"]) == pytest.approx((72 * 1.12, 25 * 1.12))
    assert (whole["statement"], whole["notes"]) == ("=7 of 9, µ", ["A note."])
    for row, one in zip(rows(out), whole["findings"], strict=True):
        assert [float(row[f"{axis}_mm"]) for axis in "xyz"] == one["position_mm"]
        assert (row["statement"], row["instance_uid"]) == ("'=7 of 9, µ", one["instance_uid"])
        assert (out / row["picture"]).read_bytes().startswith(b"\x89PNG")
    for name in ("mask.nii.gz", "mask.seg.nrrd", "dicom/seg.dcm"):
        assert np.array_equal(tl.read_mask(out / name, scan).labels, (scan.hu == 900) + 2 * (scan.hu == 600))
    assert np.array_equal(tl.read_mask(out / "not-assessed.nii.gz", scan).labels, unjudged)
    labels = [line.split(None, 7) for line in (out / "mask-labels.txt").read_text("utf-8").splitlines()]
    assert [(line[0], line[7]) for line in labels if line[0] != "#"][1:] == [
        ("1", '"Nodule 1"'),
        ("2", '"Nodule 2"'),
    ]

    assert "=7 of 9, µ" in highdicom.seg.segread(out / "dicom/seg.dcm").SegmentSequence[1].SegmentDescription
    group = highdicom.sr.srread(out / "dicom/sr.dcm").content.get_planar_roi_measurement_groups()[1]
    names = ("diameter_mm", "short_diameter_mm", "mean_diameter_mm", "volume_mm3", "mean_hu")
    values = [second[name] for name in names]
    assert [one.value for one in group.get_measurements()] == [0.6, *values]
    assert group.finding_sites[0].laterality.meaning == "Left"
    assert dicom_errors(out / "dicom/seg.dcm") == dicom_errors(out / "dicom/sr.dcm") == set()
    dumped = program("dsrdump", "+Pl", out / "dicom/sr.dcm")[1]
    assert all(text in dumped for text in ("=7 of 9", "A note.", "ground-glass"))


def test_slicers_mask_names_and_colours_each_finding(scan, tmp_path):
    path = tl.write(bright_spots(scan), tmp_path / "out") / "mask.seg.nrrd"
    labels, header = nrrd.read(str(path), index_order="C")
    assert np.array_equal(labels, SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)))
    assert (scan.hu[labels == int(header["Segment1_LabelValue"])] == 600).all()
    assert (header["Segment1_Name"], header["Segment1_Extent"]) == ("Nodule 2", "0 31 0 23 0 7")
    assert header["Segment0_Color"] != header["Segment1_Color"] and "^Nodule~" in header["Segment0_Tags"]


def test_the_report_has_the_kind_of_region_that_slicer_and_ohif_draw(scan, tmp_path):
    found = bright_spots(scan)
    out = tl.write(found, tmp_path / "out")
    report = highdicom.sr.srread(out / "dicom/sr.dcm")
    groups = report.content.get_planar_roi_measurement_groups(
        reference_type=codes.DCM.ImageRegion, graphic_type=highdicom.sr.GraphicTypeValues.POLYLINE
    )
    (purpose,) = groups[0].get_qualitative_evaluations(name=Code("130400", "DCM", "Geometric purpose"))
    assert purpose.value == Code("75958009", "SCT", "Bounded by")
    assert groups[0].roi.value.tolist() == [[18, 8], [21, 8], [21, 10], [18, 10], [18, 8]]
    assert groups[0].roi.ContentSequence[0].referenced_sop_instance_uid == found.findings[0].instance_uid
    assert [group.tracking_uid for group in groups] == [one.tracking_uid for one in found.findings]
    assert not groups[0].get_measurements(name=codes.DCM.CertaintyOfFinding)
    assert codes.DCM.ImageLibrary in [item.name for item in report.ContentSequence]


@pytest.mark.parametrize("lossy", ["00", "01"])
def test_a_segmentation_says_whether_its_source_was_lossy(tmp_path, lossy, dicom_errors):
    scan = tl.read(write_series(tmp_path / "in", spotted_hu(), LossyImageCompression=lossy))
    path = tl.write(bright_spots(scan), tmp_path / "out") / "dicom/seg.dcm"
    assert highdicom.seg.segread(path).LossyImageCompression == lossy and not dicom_errors(path)


def test_a_finding_with_every_field_reaches_each_format(scan, tmp_path, dicom_errors, program):
    found = bright_spots(scan)
    lobe = Concept("45653009", "SCT", "Upper lobe of lung")
    full = replace(
        found.findings[0],
        solid_diameter_mm=1.5,
        volume_uncertainty_mm3=4.0,
        location="left upper lobe",
        site=lobe,
        lung_rads="4A",
        lung_rads_rule="It grew.",
        change=replace(change_between(Volume(5, 1), Volume(10, 1), 100), prior_label=7),
        review_status="accepted",
        edits=("outline", "type"),
        note="=1+1\n<b>",
    )
    found = replace(found, findings=(full, found.findings[1]), conclusions=("Category 4A.",))
    out = tl.write(found, tmp_path / "out")
    row = rows(out)[0]
    assert [key for key, cell in row.items() if not cell] == []
    assert (row["note"], row["doubling_days"], row["edits"]) == ("'=1+1\n<b>", "100.0", "outline, type")
    assert finding_record(read_detection(out, scan).findings[0]) == finding_record(full)
    report = program("dsrdump", "+Pl", out / "dicom/sr.dcm")[1]
    for text in (str(found), found._repr_html_(), report):
        assert all(said in text for said in ("left upper lobe", "grown", "accepted", "Category 4A."))
    assert lobe.meaning in report and "&lt;b" in found._repr_html_()
    assert dicom_errors(out / "dicom/seg.dcm") == dicom_errors(out / "dicom/sr.dcm") == set()


def test_no_findings_still_come_with_the_sensitivity(scan, tmp_path, dicom_errors, program):
    found = bright_spots(scan, 0.95, "bone lesion")
    out = tl.write(found, tmp_path / "out")
    assert record(out)["findings"] == rows(out) == [] and record(out)["statement"] == STATEMENT
    assert not tl.read_mask(out / "mask.nii.gz", scan).labels.any()
    assert dicom_errors(out / "dicom/seg.dcm") == dicom_errors(out / "dicom/sr.dcm") == set()
    assert dicom_errors(out / "dicom/rtstruct.dcm") == set()
    page = (out / "report.html").read_text(encoding="utf-8")
    for text in (str(found), found._repr_html_(), page, program("dsrdump", "+Pl", out / "dicom/sr.dcm")[1]):
        assert "No bone lesion candidates" in text and "7 of 9" in text


@pytest.mark.parametrize("stack", STACKS)
def test_the_mask_lies_on_the_scan_in_itk_and_comes_back_corrected(tmp_path, stack):
    scan = tl.read(write_series(tmp_path / "in", spotted_hu(), **STACKS[stack]))
    found = bright_spots(scan)
    out = tl.write(found, tmp_path / "out")
    assert (out / "image.nii.gz").exists() == ("uneven" in stack)
    assert bool(record(out)["notes"]) == (stack != "plain")
    image = SimpleITK.ReadImage(out / "image.nii.gz") if "uneven" in stack else itk_series(tmp_path / "in")
    mask = SimpleITK.ReadImage(out / "mask.nii.gz")
    for name in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(mask, name)() == pytest.approx(getattr(image, name)(), abs=1e-3)
    assert (SimpleITK.GetArrayFromImage(image)[SimpleITK.GetArrayFromImage(mask) == 1] == 900).all()

    exact = nibabel.load(out / "mask.nii.gz")
    centre_mm = nibabel.affines.apply_affine(exact.affine, np.argwhere(exact.get_fdata() == 1).mean(0))
    assert centre_mm * (-1, -1, 1) == pytest.approx(found.findings[0].position_mm, abs=1e-3)

    assert corrected_mask(out, found) is None
    SimpleITK.WriteImage(mask == 2, out / "mask.nii.gz")
    assert np.array_equal(tl.read_mask(out / "mask.nii.gz", scan).labels, scan.hu == 600)
    SimpleITK.WriteImage(itk_series(tmp_path / "in") > SPOT_HU, tmp_path / "drawn.nii.gz")
    assert np.array_equal(tl.read_mask(tmp_path / "drawn.nii.gz", scan).labels, scan.hu > SPOT_HU)


def test_a_scan_with_no_file_is_written_beside_its_mask(tmp_path):
    found = bright_spots(tl.Scan.from_array(spotted_hu(), (2, 1, 1)))
    out = tl.write(found, tmp_path / "out")
    assert not (out / "dicom").exists() and record(out)["findings"][0]["instance_uid"] is None
    for path in (out / "mask.nii.gz", tl.write(found, tmp_path / "alone.nrrd")):
        assert np.array_equal(tl.read_mask(path, tl.read(out)).labels, found.mask.labels)


def test_findings_on_an_upscaled_scan_refer_to_the_source_series(scan, tmp_path):
    out = tl.write(bright_spots(tl.upscale(scan, model="bicubic")), tmp_path / "out")
    assert tl.read_mask(out / "mask.nii.gz", tl.read(out)).labels.shape == (8, 48, 64)
    assert np.array_equal(tl.read_mask(out / "dicom/seg.dcm", scan).labels > 0, scan.hu > SPOT_HU)


def test_the_input_is_never_written_into(scan, tmp_path):
    with pytest.raises(tl.TomolensError, match="inside the input"):
        tl.write(bright_spots(scan), tmp_path / "in" / "out")
