from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import tomolens as tl
from tests.patch_folders import picture, write_patch_folder
from tomolens.datasets.patients import uid_key
from tomolens.io.tables import read_csv
from tomolens.tasks.nodules.axial_patches import AxialPatch
from tomolens.tasks.nodules.classifier_training import PATCHES
from tomolens.tasks.nodules.patch_examples import Example, PatchSet, as_jpeg, examples_of
from tomolens.tasks.nodules.patch_sampling import CroppedPatches, PatchData, VariedPatches

FULL = PatchData(patch=48, pixel_mm=0.75, augment="full")


def cohort_of(*examples):
    return [PatchSet("p1", "p1", None, frozenset(), "", (1, 1, 1), lambda: list(examples))]


def centred(hu, pixel_mm=0.75):
    return AxialPatch(hu, (np.array(hu.shape) - 1) / 2, pixel_mm)


def test_a_folder_opens_by_patient_and_its_extra_nodules_are_never_scored(tmp_path):
    cohort = PATCHES.open(write_patch_folder(tmp_path, each=2, slices=3))
    assert [one.split for one in cohort] == ["train", "train", "validation", "test", "test"]
    assert len(examples_of(cohort)) == 10 and len(examples_of(cohort, extras=True)) == 13
    assert uid_key("1.2.1") in cohort[0].keys
    nodule = cohort[0].examples[1]
    assert nodule.nodule and nodule.patch.view(4, 1).mean() == pytest.approx(0, abs=30)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.jpg,0", "0.jpg,yes", "line 2: label"),
        ("0.jpg", "gone.jpg", "no JPEG gone.jpg"),
        ("0.75", "-1", "pixel_mm"),
        ("train", "tran", "split"),
        ("p1", "", "patient_id"),
    ],
)
def test_a_bad_row_is_named(tmp_path, old, new, cause):
    table = write_patch_folder(tmp_path, each=2) / "candidates.csv"
    table.write_text(table.read_text().replace(old, new, 1))
    with pytest.raises(tl.TomolensError, match=cause):
        examples_of(PATCHES.open(tmp_path))


def test_beside_jpegs_every_patch_is_degraded():
    patch = centred(picture(True, np.random.default_rng(0)))
    nodule, other = Example(patch, True), Example(as_jpeg(patch), False, lossy=True)
    first, second = VariedPatches(cohort_of(nodule, other), FULL).examples
    assert np.array_equal(first.patch.hu, second.patch.hu) and not np.array_equal(first.patch.hu, patch.hu)
    assert VariedPatches(cohort_of(nodule, replace(nodule, nodule=False)), FULL).examples[0].patch is patch


def test_others_are_cropped_as_tightly_as_the_nodules():
    wide = np.full((80, 80), 3000.0)
    wide[28:52, 28:52] = -800
    cohort = cohort_of(Example(centred(wide[30:50, 30:50]), True), Example(centred(wide), False))
    batch = VariedPatches(cohort, FULL.model_copy(update={"spot_share": 0})).batch(
        np.random.default_rng(0), 32
    )
    assert 0 < batch["target"].mean() < 1 and batch["input"].max() < -400


def test_the_papers_crops_are_of_a_36_pixel_patch():
    hu = np.random.default_rng(0).normal(size=(36, 36)).astype(np.float32)
    cohort = cohort_of(*(Example(centred(hu, 1), nodule) for nodule in (True, False)))

    def drawn(augment):
        sampler = CroppedPatches(cohort, PatchData(patch=32, pixel_mm=1, augment=augment))
        return {crop.tobytes() for crop in sampler.batch(np.random.default_rng(0), 600)["input"]}

    crops = [hu[top : top + 32, left : left + 32] for top in range(5) for left in range(5)]
    assert drawn("crop") == {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    assert drawn("none") == {hu[2:34, 2:34].tobytes()}


def test_one_class_or_the_wrong_pixel_size_is_refused():
    with pytest.raises(tl.TomolensError, match="needs both"):
        VariedPatches(cohort_of(Example(centred(np.zeros((9, 9))), True)), FULL)
    with pytest.raises(tl.TomolensError, match=r"pixel_mm = 0\.75"):
        PATCHES.parse({"patch": 48, "pixel_mm": 1, "augment": "full"})


def test_a_scan_with_a_mask_gives_its_nodule_and_its_vessels(tmp_path):
    hu, mask = np.full((3, 96, 96), -1000.0), np.zeros((3, 96, 96))
    hu[:, 4:92, 4:92], hu[:, 20:76, 20:76] = 40, -850
    hu[:, 60:63, 60:63] = -100
    mask[:2, 32:38, 32:38] = 1
    hu[mask > 0] = 100
    tl.write(tl.Scan.from_array(hu, (2, 1, 1)), tmp_path / "p1.nii")
    with pytest.raises(tl.TomolensError, match="has labels for nodules"):
        PATCHES.open(tmp_path)
    tl.write(tl.Scan.from_array(mask, (2, 1, 1)), tmp_path / "p1_mask.nii")
    centres = [(e.nodule, e.patch.view(1, 1).item()) for _, e in examples_of(PATCHES.open(tmp_path))]
    assert centres == [(True, 100)] * 2 + [(False, -100)] * 3


@pytest.fixture(scope="module")
def chest(shared):
    folder = shared / "scans" / "chest-LIDC-IDRI-0001"
    return folder, tl.read(folder).load()


def test_patches_from_lidcs_xml(chest):
    folder, scan = chest
    annotations = ElementTree.parse(next(folder.glob("*.xml")))
    examples = [example for _, example in examples_of(PATCHES.open(folder))]
    nodules, others = ([e.patch for e in examples if e.nodule is wanted] for wanted in (True, False))
    assert 7 <= len(nodules) <= 9 and np.median([patch.view(4, 1).mean() for patch in nodules]) > -100
    places = annotations.findall(".//{*}nonNodule")
    assert len(others) == len(places) > 0
    for patch, place in zip(others, places, strict=True):
        z_mm, row, column = (
            float(place.findtext(f".//{{*}}{tag}")) for tag in ("imageZposition", "yCoord", "xCoord")
        )
        plane = scan.hu[np.abs(scan.geometry.positions_mm[:, 2] - z_mm).argmin()]
        # Every 1 mm pixel of the paper's patch, against the scan's nearest.
        offsets = (np.arange(36) - 17.5) / scan.geometry.pixel_mm[0]
        nearest = plane[np.ix_(*(np.rint(centre + offsets).astype(int) for centre in (row, column)))]
        assert np.corrcoef(patch.view(36, 1).ravel(), nearest.ravel())[0, 1] > 0.95


def test_a_degraded_cut_is_the_stored_candidate(chest, shared):
    _, scan = chest
    rows = [
        row for row in read_csv(shared / "nodules" / "candidates.csv") if row["patient_id"].endswith("-0001")
    ]
    (stored,) = [one for one in PATCHES.open(shared / "nodules") if one.patient == "LIDC-IDRI-0001"]
    assert rows
    for row, example in zip(rows, stored.examples, strict=False):
        index = np.floor(scan.geometry.to_index([float(row[f"coord{axis}"]) for axis in "xyz"]))
        cut = as_jpeg(AxialPatch.cut(scan, scan.geometry.to_patient(index), 30))
        ours, theirs = (
            replace(p, centre=np.floor(p.centre)).view(41, p.pixel_mm) for p in (cut, example.patch)
        )
        assert np.abs(ours - theirs).mean() < 2
