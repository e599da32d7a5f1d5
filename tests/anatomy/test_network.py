"""The shipped network, its command, and training it."""

import json

import numpy as np
import pytest

import tomolens as tl
from tests.cohorts import run
from tomolens.core.volumes import block_around
from tomolens.tasks.anatomy import inference
from tomolens.tasks.anatomy.inference import anatomy_of
from tomolens.tasks.anatomy.label_files import read_labels
from tomolens.tasks.anatomy.sampling import AnatomyData, AnatomyPatches
from tomolens.tasks.anatomy.structures import IS_BONE, IS_LUNG, LABELS, group_structures
from tomolens.tasks.anatomy.training import agreement
from tomolens.tasks.nodules.phantom import NODULES, chest_phantom

NODULE_MM = (56.2, 86.3, -115.9)


@pytest.fixture(scope="module")
def phantom():
    return chest_phantom(32, 180, 3.0)


@pytest.fixture(scope="module")
def chest(shared):
    return tl.read(shared / "scans" / "chest-LIDC-IDRI-0001")


def name_at(mask, position_mm):
    return mask.names.get(mask.labels[tuple(np.rint(mask.geometry.to_index(position_mm)).astype(int))], "")


def test_the_command_writes_labels_that_can_be_given_back(phantom, tmp_path):
    tl.write(phantom, tmp_path / "chest.nii")
    done = run("anatomy", tmp_path / "chest.nii", tmp_path / "out")
    assert "The top of the scan cuts through the left lung" in done.stderr
    assert json.loads((tmp_path / "out" / "labels.json").read_text())["1"] == "lung_upper_lobe_left"
    mask = read_labels(tmp_path / "out", phantom)
    assert [name_at(mask, one.position_mm).split("_")[-1] for one in NODULES] == ["right", "left"]
    assert [name_at(mask, at) for at in [(0, 44, 0), (142, -8, 0), (10, -30, -30)]] == [
        "spine",
        "rib_left",
        "",
    ]
    assert anatomy_of(phantom, tmp_path / "out").locate((-142, -8, 0), "bone").text == "rib, right"


def test_axis_order_and_slabs_hardly_change_the_labels(phantom, monkeypatch):
    usual = tl.find_anatomy(phantom).labels
    affine = phantom.geometry.affine[:, [0, 2, 1, 3]].copy()
    affine[:, 3] += affine[:, 0] * (len(phantom) - 1)
    affine[:, 0] *= -1
    turned = tl.Scan(
        tl.Geometry.from_affine(usual.shape, affine, space="LPS"), phantom.hu[::-1].transpose(0, 2, 1).copy()
    )
    assert (tl.find_anatomy(turned).labels[::-1].transpose(0, 2, 1) == usual).mean() > 0.999
    monkeypatch.setattr(inference, "_SLAB_SLICES", 16)
    assert np.array_equal(tl.find_anatomy(phantom).labels, usual)


def test_a_scan_of_water_has_no_anatomy_and_says_so():
    hu = np.full((10, 100, 100), -1000.0)
    hu[:, 20:80, 20:80] = 0
    mask = tl.find_anatomy(
        tl.Scan.from_array(hu + np.random.default_rng(0).normal(0, 9, hu.shape), (3, 2, 2))
    )
    assert not mask.labels.any()
    assert mask.notes[-2:] == ("No lung was found in the scan.", "No bone was found in the scan.")


def test_a_real_chest_has_its_tumour_in_a_lobe_and_no_bone_in_its_heart(chest, shared):
    given, found = read_labels(shared / "anatomy" / "LIDC-IDRI-0001.nii.gz", chest), tl.find_anatomy(chest)
    scores = agreement(found.labels, group_structures(given.labels, given.names))
    assert scores["Lung Dice"] > 0.97 and scores["Lung in the correct lobe"] > 0.95
    assert scores["Skeleton Dice"] > 0.84 and scores["Bone correctly named"] > 0.98
    assert name_at(found, NODULE_MM) == "lung_lower_lobe_left"
    vessels = (given.labels >= 51) & (given.labels <= 64)
    assert IS_BONE[found.labels[vessels]].sum() * np.prod(chest.geometry.spacing_mm) < 1000


def test_a_cube_and_a_consolidated_lung_keep_their_lobes(chest):
    cube = block_around(chest, NODULE_MM, (48, 96, 96), (2, 1, 1))
    assert name_at(tl.find_anatomy(cube), NODULE_MM) == "lung_lower_lobe_left"
    usual = anatomy_of(chest)
    left = np.isin(usual.mask(chest.geometry).labels, (1, 2))
    dense = anatomy_of(chest.with_hu(np.where(left, np.maximum(chest.hu, -200), chest.hu)))
    assert dense.volume_ml("lung") == pytest.approx(usual.volume_ml("lung"), rel=0.05)


def test_a_mirrored_patch_swaps_the_sides_of_bones_and_names_no_lobe():
    labels = np.zeros((16, 32, 32), np.uint8)
    labels[:, :, 18:22], labels[:, :, 10:14] = LABELS["rib_left"], LABELS["lung_upper_lobe_right"]
    hu = np.select([IS_BONE[labels], IS_LUNG[labels]], [600, -850], 30).astype(np.int16)
    centre = np.array([[8, 16, 16]])
    volume = {"hu": hu, "labels": labels, "lobes": centre, "bones": centre, "complete": [True]}
    sampler = AnatomyPatches([volume], AnatomyData(patch=32, depth=16, lobe_share=0))
    rng, seen = np.random.default_rng(0), set()
    for _ in range(40):
        patch = sampler.patch(rng)[1]
        if IS_BONE[patch].any() and IS_LUNG[patch].any():
            bone_on_left = np.nonzero(IS_BONE[patch])[2].mean() > np.nonzero(IS_LUNG[patch])[2].mean()
            seen.add((bool(bone_on_left), *np.unique(patch[patch > 0]).tolist()))
    usual = (True, LABELS["lung_upper_lobe_right"], LABELS["rib_left"])
    assert seen == {usual, (False, LABELS["rib_right"], LABELS["lung"])}


def test_it_trains_on_a_users_labels_and_evaluate_scores_it(phantom, tmp_path):
    data, mask = tmp_path / "data", tl.find_anatomy(phantom)
    for number in (1, 2):
        tl.write(phantom.with_hu(phantom.hu + number), data / f"p{number}.nii")
        tl.write(mask, data / f"p{number}_mask.nii.gz")
    (data / "labels.json").write_text(json.dumps(mask.names))
    settings = {"steps": 2, "batch": 1, "validations": 1, "keep": "last", "split.validation": ["p2"]}
    model = tl.train(
        "anatomy", data, tmp_path / "run", settings={**settings, "data.patch": 32, "data.depth": 16}
    )
    assert "p1" in model.card.training_patients and model.card.validation_patients == ["p2"]
    summary = {row["Measure"]: row["Mean"] for row in tl.evaluate(model, data, split="all")["summary"]}
    assert summary["Lung Dice"] > 0.9 and summary["Skeleton Dice"] > 0.7
