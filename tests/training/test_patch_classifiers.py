import csv
import json

import numpy as np
import pytest
import torch

import tomolens as tl
from tests.cohorts import run
from tests.patch_folders import picture, write_patch_folder
from tomolens.datasets.splits import Split
from tomolens.models.runtime import Model
from tomolens.networks.nodule_cnn import apply_window
from tomolens.studies import papers
from tomolens.studies.experiment import Experiment
from tomolens.studies.image_scores import Scoring
from tomolens.tasks.nodules.classifier import patch_logits
from tomolens.tasks.nodules.classifier_training import PATCHES, classify
from tomolens.tasks.nodules.patch_examples import examples_of
from tomolens.training.learner import Learner, launch
from tomolens.training.recipe import load_recipe
from tomolens.training.validation import TrainingFailed


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_patch_folder(tmp_path_factory.mktemp("patches"))


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_it_learns_and_is_evaluated_on_the_test_patients(data, tmp_path):
    settings = {"steps": 40, "batch": 16, "modules.network.widths": [8, 8, 8]}
    model = tl.train("nodule-patches", data, tmp_path / "mine", from_scratch=True, settings=settings)
    assert model.card.training_patients == ["p1", "p2"] and "calibrated" in model.card.scores[0].method
    done = run(
        "evaluate", tmp_path / "mine", "nodule-patches", "--data", data, "--out", tmp_path / "out", "--json"
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["summary"]["rows"][0]["Accuracy"] > 0.95
    assert "48 patches of 2 patients" in result["summary"]["caption"]
    assert len(result["differences"]["rows"]) == 2 and (tmp_path / "out" / "roc.png").exists()


def test_the_default_fine_tunes_the_shipped_model(data, tmp_path):
    card = tl.train("nodule-patches", data, tmp_path, settings={"steps": 1, "batch": 4, "keep": "last"}).card
    assert "Then fine-tuned" in card.training and {"p1", "LIDC-IDRI-0002"} <= {*card.training_patients}


def test_a_classifier_that_says_one_thing_is_no_model(data):
    cohort, steps = PATCHES.open(data), tl.load_model("nodule-patches").preprocessing
    validation = PATCHES.validation(
        Split(cohort, [], []), PATCHES.parse(load_recipe("nodule-cnn").data), data
    )
    for answer, cause in ((0.3, "same score"), (np.nan, "diverged")):
        with pytest.raises(TrainingFailed, match=cause):
            validation.conclude(Model("", "", lambda hu, answer=answer: np.array([answer]), steps))


def test_the_papers_network_and_schedule(data):
    recipe = load_recipe("nodule-cnn", {"batch": 2})
    learner = Learner(recipe, launch(recipe))
    convolutions = 5 * 160 + 3 * (4 * 160 + 1) * 160 + (4 * 160 + 1) * 320 + 3 * (4 * 320 + 1) * 320
    dense = (5 * 5 * 320 + 1) * 512 + 513 * 256 + 257 * 128 + 129 * 2
    assert sum(parameter.numel() for parameter in learner.network.parameters()) == convolutions + dense
    assert sum(not isinstance(one, torch.nn.ReLU | torch.nn.Flatten) for one in learner.network.layers) == 14
    assert apply_window(torch.tensor([-2000, -1350, -600, 150, 900])).tolist() == [-1, -1, 0, 1, 1]

    epochs = np.arange(2.5, 121, 5)
    factors = np.interp(epochs * 52_623 / 64 / recipe.steps, *np.transpose(recipe.schedule))
    assert factors == pytest.approx(0.8 ** (epochs // 5), rel=1e-3)

    before = learner.network.layers[0].weight.clone()
    sampler = PATCHES.sampler(PATCHES.open(data), PATCHES.parse(recipe.data), data)
    losses = learner.step(0, 0, recipe.rate, sampler.batch)
    assert np.isfinite([losses["network/error"], losses["network/penalty"]]).all()
    assert not torch.equal(before, learner.network.layers[0].weight)


def test_the_paper_is_reproduced(data, tmp_path):
    network = {"widths": [8, 8], "dense": [16, 16, 16]}
    settings = {"preset": "small", "steps": 4, "batch": 4, "validations": 2, "modules.network": network}
    papers.reproduce("nodule-cnn", Experiment(PATCHES.open(data), tmp_path, settings), Scoring())
    variants, runs = rows(tmp_path / "variants.csv"), rows(tmp_path / "validation.csv")
    assert len(variants) == 7 and all(row["AUC"] for row in variants) and len(runs) == 10
    chosen = {row["Variant"]: row for row in runs if row["Variant"]}
    for penalty in ("L1", "L2"):
        tried = [float(row["AUC"]) for row in runs if row["Setting"].startswith(f"Plain, {penalty}")]
        assert float(chosen[penalty]["AUC"]) == max(tried)
        assert (
            chosen[f"Augmented, {penalty}"]["Setting"].split()[-1] == chosen[penalty]["Setting"].split()[-1]
        )
    for variant, expected in (("Plain", (2, "none")), ("Augmented", (4, "crop"))):
        recipe = tl.load_model(tmp_path / chosen[variant]["Run, or why it failed"]).card.recipe
        assert (recipe["steps"], recipe["data"]["augment"]) == expected
    assert (tmp_path / "rate.png").exists() and (tmp_path / "accuracy.png").exists()


def test_the_shipped_model_prefers_a_ball_to_a_vessel():
    rng, model = np.random.default_rng(0), tl.load_model("nodule-patches")
    slices = [picture(True, rng), picture(False, rng), rng.normal(-850, 25, (72, 72))]
    scan = tl.Scan.from_array(slices, (2.5, 0.75, 0.75))
    ball, vessel, lung = patch_logits(model, scan, [(27, 27, 0), (27, 27, 2.5), (27, 27, 5)])
    assert ball > 0 > max(vessel, lung) and patch_logits(model, scan, []).shape == (0,)
    assert not {"LIDC-IDRI-0004", "LIDC-IDRI-0010"} & {*model.card.training_patients}


@pytest.mark.parametrize(("name", "least"), [("nodule-patches", 0.97), ("nodule-cnn", 0.9)])
def test_the_shipped_models_on_real_candidates(shared, name, least):
    cohort = [one for one in PATCHES.open(shared / "nodules") if one.split == "validation"]
    assert classify(tl.load_model(name), examples_of(cohort[:40])).value("AUC") > least
