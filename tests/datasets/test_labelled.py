import zipfile
from types import SimpleNamespace

import nrrd
import numpy as np
import pytest

import tomolens as tl
from benchmarks.scans import listed_scans, public_patients
from tests.detections import NODULE
from tests.dicom_factory import ct_slices, save, write_series
from tests.label_factory import (
    UID_ROOT,
    blocks,
    lidc_xml,
    nodule,
    non_nodule,
    place_mm,
    roi,
    save_luna16_scan,
    save_mask,
    save_table,
    small_scan,
    square,
)
from tomolens.datasets.label_tables import read_annotations
from tomolens.datasets.labelled import open_labelled
from tomolens.datasets.patients import credit_for, patient_code
from tomolens.io.results.seg import write_seg

A, B = (2, 10, 12), (5, 20, 28)
ANNOTATIONS, BOXES = "seriesuid,coordX,coordY,coordZ,diameter_mm", "image_path,x,y,z,width,height,depth"


def centres(series):
    """The indices of the marks that count, or None if it has no labels."""
    if series.marks is None:
        return None
    places = [annotation.position_mm for annotation in series.marks if annotation.counts]
    return sorted(tuple(np.rint(series.best.geometry.to_index(at)).astype(int).tolist()) for at in places)


def opened(data, kind="bone lesion"):
    return [centres(series) for series in open_labelled(data, kind)]


@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("p{}.nii.gz", "p{}_mask.nii.gz"),
        ("p{}/ct.nii.gz", "p{}/Segmentation.seg.nrrd"),
        ("p{}/ct.nii.gz", "p{}/Untitled.nii.gz"),
        ("images/p{}.nii", "labels/p{}.nii"),
        ("imagesTr/case_{}_0000.nii.gz", "labelsTr/case_{}.nii.gz"),
        ("p{}/dicom", "p{}/mask.nii.gz"),
    ],
)
def test_each_mask_finds_its_scan(tmp_path, scan, mask):
    for number, lesions in ((1, [A, B]), (2, []), (3, None)):
        path = tmp_path / scan.format(number)
        tl.write(small_scan(number), path) if path.suffix else write_series(path, small_scan(number).hu)
        if lesions is not None:
            save_mask(tmp_path / mask.format(number), *lesions)
    assert opened(tmp_path) == [[A, B], [], None]


def test_a_seg_finds_its_series_wherever_it_lies(tmp_path):
    scans = [tl.read(write_series(tmp_path / f"p{n}", small_scan(n).hu, PatientID=f"id{n}")) for n in (1, 2)]
    (tmp_path / "exports").mkdir()
    write_seg(
        scans[1], tl.Mask(blocks(A, B), scans[1].geometry), NODULE, [], tmp_path / "exports" / "1.dcm", "test"
    )
    assert opened(tmp_path) == [None, [A, B]]


def test_slicers_overlapping_layers_are_one_lesion(tmp_path):
    tl.write(small_scan(), tmp_path / "p1.nrrd")
    header = {
        "space": "left-posterior-superior",
        "space directions": [[np.nan] * 3, [0.7, 0, 0], [0, 0.8, 0], [0, 0, 2]],
        "space origin": place_mm((0, 0, 0)),
    }
    for number, (layer, value) in enumerate([(0, 1), (0, 2), (1, 1)]):
        fields = {"ID": number, "Layer": layer, "LabelValue": value}
        header |= {f"Segment{number}_{key}": str(text) for key, text in fields.items()}
    nrrd.write(str(tmp_path / "p1.seg.nrrd"), np.stack([blocks(A, B).T, blocks((2, 10, 14)).T]), header)
    (series,) = open_labelled(tmp_path)
    assert centres(series) == [(2, 10, 13), B]
    assert [annotation.region.inside.sum() for annotation in series.marks] == [45, 27]


def test_doubt_about_a_mask_is_refused_and_a_list_settles_it(tmp_path):
    for number in (1, 2):
        tl.write(small_scan(number), tmp_path / f"p{number}.nii")
    save_mask(tmp_path / "mask.nii", A)
    with pytest.raises(tl.TomolensError, match="any of 2 scans"):
        opened(tmp_path)
    (tmp_path / "mask.nii").rename(tmp_path / "p1_seg.nii")
    save_mask(tmp_path / "p1_mask.nii", B)
    with pytest.raises(tl.TomolensError, match="more than one set of labels"):
        opened(tmp_path)
    save_table(tmp_path / "scans.csv", "patient,scan,mask", ("p1", "p1.nii", "p1_seg.nii"), ("p2", "p2.nii"))
    assert opened(tmp_path) == [[A], None]


def test_a_mask_of_another_grid_is_refused_by_name(tmp_path):
    tl.write(tl.Scan.from_array(small_scan().hu, (3, 1, 1)), tmp_path / "p1.nii")
    save_mask(tmp_path / "p1_mask.nii", A)
    with pytest.raises(tl.TomolensError, match=r"p1_mask\.nii, for p1"):
        opened(tmp_path)


def test_a_corrected_mask_changes_the_fingerprint(tmp_path):
    tl.write(small_scan(), tmp_path / "p1.nii")
    fingerprints = set()
    for centre in (A, B):
        mask = save_mask(tmp_path / "p1_mask.nii", centre)
        fingerprints.add(open_labelled(tmp_path)[0].fingerprint)
        mask.unlink()
    assert len(fingerprints) == 2


def test_boxes(tmp_path):
    for number in (1, 2, 3):
        tl.write(small_scan(number), tmp_path / f"{number}.nii")
    save_table(tmp_path / "boxes.csv", BOXES, ("1.nii", *place_mm(A), 2, 4, 8), ("2.nii",))
    assert opened(tmp_path) == [[A], [], None]
    assert open_labelled(tmp_path)[0].marks[0].diameter_mm == pytest.approx(4)
    save_table(tmp_path / "boxes.csv", BOXES, ("1.nii", *A, 2, 4, 8))
    with pytest.raises(tl.TomolensError, match="LPS mm, not RAS or voxels"):
        opened(tmp_path)


def test_the_real_boxes(shared):
    cohort = open_labelled(shared / "bone" / "lesions", "bone lesion")
    assert [len(series.marks) for series in cohort] == [1, 2, 3, 3]


@pytest.mark.parametrize("zipped", [False, True])
def test_lidc_as_downloaded(tmp_path, zipped):
    study = tmp_path / "manifest-1" / "LIDC-IDRI" / "LIDC-IDRI-0901" / "01-01-2000-NA-1"
    slices = ct_slices(small_scan().hu, PatientID="LIDC-IDRI-0901")
    save(slices, study / "3000.0-NA-1")
    save(ct_slices(small_scan().hu[:1], Modality="DX"), study / "3001.0-NA-2")
    (study / "3001.0-NA-2" / "068.xml").write_text("<IdriReadMessage/>")
    drawn = nodule(roi(slices[A[0]], square(*A[1:], 3)))
    text = lidc_xml(slices, drawn, drawn, drawn, non_nodule(slices[B[0]], *B[1:]))
    if zipped:
        with zipfile.ZipFile(tmp_path / "LIDC-XML-only.zip", "w") as archive:
            archive.writestr("157/158.xml", text)
            archive.writestr("185/069.xml", text)
    else:
        (study / "3000.0-NA-1" / "069.xml").write_text(text)
    (series,) = open_labelled(tmp_path)
    assert series.patient == "LIDC-IDRI-0901" and centres(series) == [A]
    np.testing.assert_allclose(series.non_nodules_mm, [place_mm(B)])
    assert opened(tmp_path, "bone lesion") == [None]


def test_a_scan_that_is_no_volume_does_not_drop_out_silently(tmp_path, caplog):
    write_series(tmp_path / "p1")
    places_mm = [(0, 0, z) for z in (0, 0, 2, 2, 4)]
    write_series(tmp_path / "p2", positions_mm=places_mm, InstanceNumber=1)
    assert len(open_labelled(tmp_path)) == 1 and "a scan of p2 cannot be read" in caplog.text


def test_a_public_patient_is_recognised_in_a_renamed_folder(tmp_path):
    write_series(tmp_path / "case1", PatientID="LIDC-IDRI-0901")
    assert "LIDC-IDRI-0901" in open_labelled(tmp_path)[0].keys


def test_luna16_as_downloaded(tmp_path, caplog):
    first, _ = (save_luna16_scan(tmp_path / f"subset{n}", n, small_scan(n)) for n in (0, 1))
    save_mask(tmp_path / "seg-lungs-LUNA16" / f"{first}.mha", B)
    save_table(tmp_path / "annotations.csv", ANNOTATIONS, (first, *place_mm(A), 6))
    assert opened(tmp_path, "nodule") == [[A], []] and "annotations_excluded.csv" in caplog.text
    excluded = tmp_path / "evaluationScript" / "annotations" / "annotations_excluded.csv"
    save_table(excluded, ANNOTATIONS, (first, *place_mm(B), -1))
    (series,) = open_labelled(tmp_path / "subset0")
    assert [(annotation.diameter_mm, annotation.counts) for annotation in series.marks] == [
        (6, True),
        (10, False),
    ]
    assert series.patient.startswith("LUNA16-")
    np.testing.assert_array_equal(series.best.hu, small_scan(0).hu)
    save_table(
        tmp_path / "metadata.csv", "Series UID,Subject ID,File Size", (first, "LIDC-IDRI-0901", "7,5 MB")
    )
    assert open_labelled(tmp_path / "subset0")[0].patient == "LIDC-IDRI-0901"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{UID_ROOT}1;-1,5;2;3;4,25", (-1.5, 2, 3)),
        (f"{UID_ROOT}1;\N{MINUS SIGN}1.5;2;3;4", (-1.5, 2, 3)),
        (f"{UID_ROOT}1;1;2;-1,227;4", "line 2: coordZ is '-1,227'"),
        (f"{UID_ROOT}1;nan;2;3;4", "line 2: coordX"),
        ("Total;1;2;3;4", "not a series UID"),
        ("", "no rows"),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, line, expected):
    table = save_table(tmp_path / "annotations.csv", ANNOTATIONS.replace(",", ";"), [line])
    if isinstance(expected, str):
        with pytest.raises(tl.TomolensError, match=expected):
            read_annotations(table, True)
    else:
        assert read_annotations(table, True)[f"{UID_ROOT}1"][0].position_mm == expected


def test_every_patient_that_may_train_a_shipped_model_has_one_credit():
    for name in [
        f"{UID_ROOT}1",
        *(row["name"] for row in listed_scans() if row["split"] in ("train", "limbs")),
    ]:
        card = SimpleNamespace(training_patients=[patient_code(name)], validation_patients=[], credit=[])
        assert len(public_patients(card)["credit"]) == 1, name
    assert "LUNA16" in credit_for(["LIDC-IDRI-0002"])[0]
