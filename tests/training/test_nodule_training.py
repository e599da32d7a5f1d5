import json

import numpy as np
import pytest

import tomolens as tl
from tomolens.core.findings import Mask
from tomolens.core.volumes import block_around
from tomolens.tasks import task_data_for
from tomolens.tasks.nodules.detector_data import NoduleData
from tomolens.tasks.nodules.outliner_data import OutlineData
from tomolens.tasks.nodules.phantom import NODULES, chest_phantom

BRIEF = {"steps": 2, "batch": 2, "validations": 1}


def ball(geometry, annotation):
    positions = geometry.to_patient(np.moveaxis(np.indices(geometry.shape), 0, -1))
    return np.linalg.norm(positions - annotation.position_mm, axis=-1) < annotation.diameter_mm / 2


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One scan with a mask, one with none, and crops of a third patient."""
    root, chest = tmp_path_factory.mktemp("nodules"), chest_phantom(16, 240, 2.5)
    for name in ("labelled", "plain", "crops"):
        (root / name).mkdir()
    tl.write(chest, root / "labelled" / "a.nii")
    labels = sum(ball(chest.geometry, annotation) * number for number, annotation in enumerate(NODULES, 1))
    tl.write(Mask(labels.astype(np.uint8), chest.geometry), root / "labelled" / "a_mask.nii")
    tl.write(chest_phantom(12, 180, 2.5, nodules=False), root / "plain" / "b.nii")
    crop = block_around(chest, NODULES[0].position_mm, (8, 30, 30), (2, 1, 1))
    np.savez(
        root / "crops" / "crops-train.npz", **{"n/hu": crop.hu, "n/mask": ball(crop.geometry, NODULES[0])}
    )
    (root / "crops" / "crops.csv").write_text("name,split,patient_id,pixel_mm,slice_mm\nn,train,c,1,2\n")
    return root


def test_targets_lie_on_the_blended_nodules(data, tmp_path):
    task_data = task_data_for("nodules")
    sampler = task_data.sampler(task_data.open([data / "plain", data / "crops"]), NoduleData(), tmp_path)
    batch, again = (sampler.batch(np.random.default_rng(1), 12) for _ in range(2))
    assert np.array_equal(batch["input"], again["input"])
    assert np.median(batch["input"][batch["target"] > 0]) > -300
    assert np.median(batch["input"][(batch["target"] == 0) & (batch["weight"] > 0)]) < -700


def test_fine_tuning_on_a_mask_gives_a_model_that_still_finds(data, tmp_path):
    model = tl.train("nodules", data / "labelled", tmp_path / "run", settings=BRIEF | {"keep": "last"})
    assert "Then fine-tuned" in model.card.training and "not held out" in model.decision.statement
    best = tl.find_nodules(tl.read(data / "labelled" / "a.nii"), tmp_path / "run", min_score=0.2).findings[0]
    assert any(np.allclose(best.position_mm, annotation.position_mm, atol=3) for annotation in NODULES)


def test_the_outliners_targets_add_up_to_what_the_image_shows(data, tmp_path):
    task_data = task_data_for("nodule-outline")
    sampler = task_data.sampler(task_data.open([data / "plain", data / "crops"]), OutlineData(), tmp_path)
    batch, again = (sampler.batch(np.random.default_rng(1), 16) for _ in range(2))
    hu, (whole, solid, calcified) = batch["input"][:, 0], np.moveaxis(batch["target"], 1, 0)
    assert np.array_equal(batch["input"], again["input"]) and batch["exact"].sum() == 12
    assert (
        (whole.sum((1, 2, 3)) >= 1).all()
        and (calcified <= solid + 1e-5).all()
        and (solid <= whole + 1e-5).all()
    )
    assert np.median(hu[solid > 0.99]) > -150 and -800 < np.median(hu[whole - solid > 0.99]) < -350


def test_a_cancer_that_only_has_a_box_is_never_taught_as_background(data, tmp_path):
    tl.write(tl.read(data / "labelled" / "a.nii"), tmp_path / "data" / "a.nii")
    x, y, z = NODULES[1].position_mm
    (tmp_path / "data" / "boxes.csv").write_text(
        f"image_path,x,y,z,width,height,depth\na.nii,{x},{y},{z},14,14,14\n"
    )
    task_data, settings = task_data_for("nodules"), NoduleData(complete_labels=False)
    sampler = task_data.sampler(
        task_data.open(tmp_path / "data"), settings, tmp_path, tl.load_model("nodules")
    )
    background = sampler.backgrounds[0]
    unboxed = np.linalg.solve(background.arrays["affine"], [*NODULES[0].position_mm, 1])[:3]
    assert [row[4] for row in background.annotations if np.linalg.norm(row[:3] - unboxed) < 4] == [0]
    assert background.annotations[:, 4].sum() == 1


def test_a_trained_mass_detector_takes_the_shipped_ones_place(data, tmp_path):
    model = tl.train("nodule-masses", [data / "plain", data / "crops"], tmp_path / "run", settings=BRIEF)
    assert "(simulated)" in model.decision.statement
    assert model.card in tl.find_nodules(tl.read(data / "labelled" / "a.nii"), model).cards
    row = tl.evaluate("nodule-masses", [data / "plain", data / "crops"])["summary"][0]
    assert 0 < row["Found"] <= row["Masses"]


def test_a_trained_outliner_takes_the_shipped_ones_place(data, tmp_path):
    model = tl.train("nodule-outline", data / "crops", tmp_path / "run", settings=BRIEF)
    assert json.loads((tmp_path / "run" / "card.json").read_text())["scores"][0]["value"] > 0.6
    assert tl.find_nodules(tl.read(data / "labelled" / "a.nii"), model).cards[2] == model.card


@pytest.mark.parametrize(
    ("recipe", "folder", "settings", "cause"),
    [
        ("nodules", "crops", {}, "whole chest scans"),
        ("nodules", "plain", {}, "nodule labels"),
        ("nodules", "labelled", {"data.voxel_mm": [2, 2, 2]}, "modules.network.voxel_mm"),
        ("nodule-outline", "plain", {}, "crops.csv"),
    ],
)
def test_data_that_cannot_teach_is_refused(data, tmp_path, recipe, folder, settings, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        tl.train(recipe, data / folder, tmp_path / "run", settings=BRIEF | settings)
