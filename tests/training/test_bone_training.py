import numpy as np
import pytest
import torch

import tomolens as tl
from tests.spines import SCLEROTIC_MM, ball, trunk
from tomolens.datasets.splits import split_cohort
from tomolens.tasks import task_data_for
from tomolens.tasks.bones.detector_data import BoneData
from tomolens.training.losses.balanced import Balanced

BRIEF = {"steps": 2, "batch": 2, "validations": 1}
KIT = task_data_for("bones")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, scan = tmp_path_factory.mktemp("bones"), trunk(lesions=True)
    for name in ("outlined", "plain", "boxed", "boneless"):
        (root / name).mkdir()
    tl.write(scan, root / "outlined" / "p1.nii")
    labels = ball(scan, SCLEROTIC_MM).astype(np.float32)
    tl.write(tl.Scan(scan.geometry, labels), root / "outlined" / "p1_mask.nii")
    tl.write(trunk(slices=16), root / "plain" / "p2.nii")
    tl.write(trunk(slices=10), root / "boxed" / "p3.nii")
    (root / "boxed" / "boxes.csv").write_text("image_path,x,y,z,width,height,depth\np3.nii,0,44,0,9,9,9\n")
    tl.write(scan.with_hu(np.where(scan.hu > -500, 40, scan.hu)), root / "boneless" / "p4.nii")
    return root


def test_targets_lie_on_the_outlined_lesion(data, tmp_path):
    sampler = KIT.sampler(KIT.open(data / "outlined"), BoneData(inserted=0, real_share=1), tmp_path)
    batch, again = (sampler.batch(np.random.default_rng(1), 6) for _ in range(2))
    assert np.array_equal(batch["input"], again["input"])
    assert np.quantile(batch["input"][(batch["target"] > 0) & (batch["weight"] > 0)], 0.1) > 400


def test_the_shipped_recipe_trains_exports_and_runs_on_scans_with_no_labels(data, tmp_path):
    settings = BRIEF | {"preset": "shipped-1", "split.validation": []}
    model = tl.train("bones", data / "plain", tmp_path / "run", settings=settings)
    statement = tl.find_bone_lesions(trunk(slices=8), tmp_path / "run").statement
    assert "simulated lesions only" in statement and "real lesions was not measured" in statement
    assert "from scratch" in model.card.training


def test_fine_tuning_on_a_mask_teaches_a_lesion_that_was_missed(tmp_path):
    scan, place_mm = trunk(slices=16), (0, 44, 0)
    lesion = ball(scan, place_mm, 8)
    scan = scan.with_hu(scan.hu + np.float32(25) * lesion)
    (tmp_path / "data").mkdir()
    tl.write(scan, tmp_path / "data" / "p1.nii")
    tl.write(scan.with_hu(lesion.astype(np.float32)), tmp_path / "data" / "p1_mask.nii")
    settings = {"steps": 15, "batch": 3, "validations": 1, "fine_tune_rate": 1, "data.inserted": 0}
    model = tl.train("bones", tmp_path / "data", tmp_path / "run", settings=settings)
    assert "Then fine-tuned" in model.card.training
    assert all(words in model.decision.statement for words in ("1 outlined", "simulated", "not held out"))
    before, after = (
        [
            one
            for one in tl.find_bone_lesions(scan, choice).findings
            if np.allclose(one.position_mm, place_mm, atol=5)
        ]
        for choice in ("bones", model)
    )
    assert after and not before


def test_boxes_only_validate_and_an_unread_scan_is_not_taught_as_clean(data):
    cohort = KIT.usable(KIT.open([data / name for name in ("outlined", "plain", "boxed")]), BoneData())
    split = split_cohort(cohort)
    assert [[series.patient for series in side] for side in (split.train, split.validation)] == [
        ["p1"],
        ["p3"],
    ]


@pytest.mark.parametrize(
    ("folder", "settings", "cause"),
    [("plain", {"data.inserted": 0}, "no masks"), ("boneless", {}, "No bone"), ("boxed", {}, "boxes")],
)
def test_data_that_cannot_teach_is_refused(data, tmp_path, folder, settings, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        tl.train("bones", data / folder, tmp_path / "run", settings=BRIEF | settings)


def test_a_small_lesions_voxels_count_more_and_unweighted_ones_not_at_all():
    class Step:
        output = torch.zeros(1, 1, 1000, requires_grad=True)
        batch = {"target": torch.zeros(1, 1, 1000), "weight": torch.ones(1, 1, 1000)}  # noqa: RUF012

    Step.batch["target"][..., :17], Step.batch["target"][..., 100:492] = 1, 2
    Step.batch["weight"][..., -1] = 0
    Balanced()(Step).backward()
    small, large, background, ignored = Step.output.grad[0, 0, [0, 100, 500, -1]].tolist()
    assert small == pytest.approx(4 * large) and large < 0 < background and ignored == 0
