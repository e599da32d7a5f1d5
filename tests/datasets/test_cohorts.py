import gc
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tomolens as tl
from tests.cohorts import full_dose, noisier, write_pair, write_pairs
from tests.dicom_factory import ct_slices, save, write_series
from tomolens.core.geometry import Geometry
from tomolens.core.resample import transpose
from tomolens.datasets.cohort import open_cohort
from tomolens.datasets.pairs import align
from tomolens.datasets.splits import SplitSettings, patients_of, split_cohort
from tomolens.io.sources import Source

LAYOUTS = {
    "folders": ("{p}/low", "{p}/full"),
    "dose first": ("low/{p}", "full/{p}"),
    "Mayo's archive": (
        "Training_Image_Data/3mm B30/quarter_3mm/{p}/quarter_3mm",
        "Training_Image_Data/3mm B30/full_3mm/{p}/full_3mm",
    ),
    "Mayo's zips, unpacked": ("QD_3mm/quarter_3mm/{p}/quarter_3mm", "FD_3mm/full_3mm/{p}/full_3mm"),
    "a mirror": (
        "Quarter Dose/Soft Kernel (B30)/{p}/quarter_3mm",
        "Full Dose/Soft Kernel (B30)/{p}/full_3mm",
    ),
    "TCIA": ("{p}/study 1/1.0-Low Dose Images-31", "{p}/study 2/1.0-Full Dose Images-77"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pairs_are_found_and_matched_by_position(tmp_path, layout):
    low, full = LAYOUTS[layout]
    for seed, patient in enumerate(("L067", "L506")):
        hu = full_dose(seed).hu
        write_series(tmp_path / full.format(p=patient), hu, PatientID="Anonymous")
        save(ct_slices(hu + 7, PatientID="Anonymous")[::-1], tmp_path / low.format(p=patient))
    (tmp_path / "README.txt").write_text("notes")
    cohort = open_cohort(tmp_path)
    assert all((series.low.hu - series.full.hu == 7).all() for series in cohort)
    split = split_cohort(cohort)
    assert (patients_of(split.train), patients_of(split.test)) == (["L067"], ["L506"])


def test_files_pair_by_name_and_masks_are_passed_over(tmp_path):
    for seed, name in enumerate(("case1", "case2")):
        tl.write(full_dose(seed), tmp_path / f"{name}_full.nii")
        tl.write(noisier(full_dose(seed)), tmp_path / f"{name}_low.nii")
    tl.write(full_dose().with_hu(full_dose().hu > 0), tmp_path / "case1_mask.nii")
    assert [(s.patient, bool(s.low)) for s in open_cohort(tmp_path)] == [("case1", True), ("case2", True)]


def test_a_csv_lists_pairs_scans_and_splits(tmp_path):
    write_pairs(tmp_path, "a", "b")
    table = tmp_path / "my list.csv"
    table.write_text("Patient;Low;Full;Scan;Split\np1;a\\low.nii;a/full.nii;;Train\np2;;;b/full.nii;TEST\n")
    found = [(s.patient, s.split, s.low is not None) for s in open_cohort(table)]
    assert found == [("p1", "train", True), ("p2", "test", False)]
    table.write_text("patient,low,full\np1,a/low.nii,\n")
    with pytest.raises(tl.TomolensError, match="line 2: a pair needs both"):
        open_cohort(table)


def test_image_files_are_not_all_held_in_memory(tmp_path):
    before = sum(type(thing) is Source for thing in gc.get_objects())
    cohort = open_cohort(write_pairs(tmp_path, *(f"p{number}" for number in range(8))))
    assert np.array_equal(cohort[0].full.slice(1), full_dose(0).hu[1])
    gc.collect()
    assert sum(type(thing) is Source for thing in gc.get_objects()) - before <= 4


def moved(scan):
    return replace(scan, geometry=replace(scan.geometry, positions_mm=scan.geometry.positions_mm + 1.5))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (moved, "mm apart"),
        (lambda scan: full_dose(slices=4), "3 and 4 slices"),
        (lambda scan: scan.with_hu(np.roll(scan.hu, 9, axis=1)), "different anatomy"),
    ],
)
def test_pairs_that_do_not_line_up_are_refused(tmp_path, spoil, cause):
    tl.write(full_dose(), tmp_path / "p1" / "full.nii")
    tl.write(spoil(full_dose(1)), tmp_path / "p1" / "low.nii")
    with pytest.raises(tl.TomolensError, match=f"do not line up.*{cause}"):
        open_cohort(tmp_path)


def test_a_low_dose_scan_without_its_partner_is_refused(tmp_path):
    write_pairs(tmp_path, "p1", "p2")
    (tmp_path / "p2" / "full.nii").unlink()
    with pytest.raises(tl.TomolensError, match="no partner named full"):
        open_cohort(tmp_path)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1)])
def test_alignment_undoes_any_axis_order(order):
    scan = full_dose()
    flip = np.diag([-1.0, -1, 1, 1])
    flip[:2, 3] = np.array(scan.hu.shape[:2]) - 1
    flipped = tl.Scan(Geometry.from_affine(scan.hu.shape, scan.geometry.affine @ flip), scan.hu[::-1, ::-1])
    assert np.array_equal(align(scan, transpose(flipped, order))[1].hu, scan.hu)


@pytest.mark.parametrize("disguise", ["same folder name", "copied files", "same patient ID"])
def test_a_patient_on_both_sides_is_an_error(tmp_path, disguise):
    if disguise == "same folder name":
        write_pairs(tmp_path, "train/p1", "test/p1")
    elif disguise == "copied files":
        write_pair(tmp_path / "train/p1")
        shutil.copytree(tmp_path / "train/p1", tmp_path / "test/p2")
    else:
        write_series(tmp_path / "train/p1", full_dose(1).hu, PatientID="X77")
        write_series(tmp_path / "test/p2", full_dose(2).hu, PatientID="X77")
    with pytest.raises(tl.TomolensError, match="in both test and train"):
        split_cohort(open_cohort(tmp_path))


def test_splits_keep_patients_whole_and_hide_their_names(tmp_path):
    names = [f"Doe Jane{letter}/visit {visit}" for letter in "abcdefg" for visit in (1, 2)]
    cohort = open_cohort(write_pairs(tmp_path, *names))
    split = split_cohort(cohort, SplitSettings(test=["Doe Janea"]))
    sides = [set(patients_of(side)) for side in (split.train, split.validation, split.test)]
    assert [len(side) for side in sides] == [5, 1, 1] and len(set.union(*sides)) == 7
    assert not any("Doe" in series.name for series in cohort)
