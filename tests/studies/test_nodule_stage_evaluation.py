"""`evaluate` and `sweep` for the nodule detector's patch classifier and its outliner."""

import csv

import numpy as np
import pytest

import tomolens as tl
from tests.label_factory import save_table
from tests.patch_folders import write_patch_folder
from tomolens.cli import app
from tomolens.models.card import Preprocessing
from tomolens.studies.evaluation import evaluate


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    """Balls of soft tissue in lung, of which the outline is known."""
    folder, rows = tmp_path_factory.mktemp("crops"), []
    distances = np.linalg.norm(np.indices((13, 25, 25)).T - (6, 12, 12), axis=-1).T
    for split, radii in (("train", [3, 4]), ("validation", [4]), ("test", [3, 4, 5])):
        arrays = {}
        for radius in radii:
            name, mask = f"n{len(rows)}", distances <= radius
            arrays |= {f"{name}/hu": np.where(mask, 0, -800), f"{name}/mask": mask}
            rows.append((name, split, f"p{len(rows)}", 1, 1))
        np.savez(folder / f"crops-{split}.npz", **arrays)
    return save_table(folder / "crops.csv", "name,split,patient_id,pixel_mm,slice_mm", *rows).parent


def threshold(name, hu):
    steps = Preprocessing(voxel_mm=(1.25, 0.6, 0.6))
    return tl.Model(name, "nodule-outline", lambda block: (block - hu) / 50, steps)


def test_outliners_are_compared_on_the_test_crops(crops, tmp_path):
    result = evaluate([threshold("halfway", -400), threshold("loose", -780)], crops, tmp_path / "out")
    assert [row["Patient"] for row in result["crops"][:3]] == ["p3", "p4", "p5"]
    assert result["summary"][0]["Mean Dice"] > 0.9 and result["differences"][0]["High"] < -0.1
    halfway, loose = result["volumes"][0], result["volumes"][-1]
    assert halfway["Median error (%)"] < 25 < loose["Bias (%)"] and halfway["Repeatability (%)"] > 0
    assert (tmp_path / "out" / "outlines.png").exists() and (tmp_path / "out" / "report.html").exists()


def test_the_shipped_classifier_is_scored_on_the_test_patches(tmp_path):
    result = evaluate("nodule-patches", write_patch_folder(tmp_path / "data"), tmp_path / "out")
    accuracy = next(row for row in result["intervals"] if row["Measure"] == "Accuracy")
    assert accuracy["Value"] == result["summary"][0]["Accuracy"] and "p1" not in result.notes[0]
    assert (tmp_path / "out" / "roc.png").exists()


def test_a_sweep_compares_validation_scores(crops, tmp_path):
    arguments = ["sweep", "nodule-outline", "--data", str(crops), "--out", str(tmp_path)]
    arguments += ["--vary", "rate=1e-3,1e30"]
    for setting in ("steps=3", "batch=1", "validations=1", "modules.network.widths=[8,8,8]"):
        arguments += ["--set", setting]
    with pytest.raises(tl.TomolensError, match="--slices is for denoisers"):
        app([*arguments, "--slices", "3"], standalone_mode=False)
    app(arguments, standalone_mode=False)
    rows = list(csv.DictReader((tmp_path / "sweep-rate.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["Status"], bool(row["Mean Dice"])) for row in rows] == [
        ("finished", True),
        ("diverged", False),
    ]
    assert "1 validation patients" in (tmp_path / "report.html").read_text(encoding="utf-8")
