from math import log
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tomolens as tl
from tests.spines import SCLEROTIC_MM, ball, trunk
from tomolens.core.geometry import Geometry
from tomolens.datasets.splits import patients_of
from tomolens.io.tables import read_csv
from tomolens.models.runtime import Model, OnnxFunction
from tomolens.networks.backbones import vgg_features
from tomolens.networks.bone_fcn import BoneFcn
from tomolens.studies import papers
from tomolens.studies.experiment import Experiment
from tomolens.studies.image_scores import Scoring
from tomolens.studies.papers.bone_fcn import Segmented
from tomolens.tasks import task_data_for
from tomolens.training.export import as_model, to_onnx
from tomolens.training.learner import Learner, build_modules, launch
from tomolens.training.losses.area import AreaWeighted
from tomolens.training.recipe import load_recipe

KIT = task_data_for("bones", "bone-fcn")
TINY = {
    "preset": "small",
    "steps": 4,
    "validations": 2,
    "data.patch": 64,
    "data.tiles": 2,
    "data.inserted": 3,
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """p1's rows are stored from back to front. m1 has 7 ml of metal in one of two scans, and p3 a clip."""
    root, scan = tmp_path_factory.mktemp("fcn"), trunk(lesions=True, slices=18)
    for name in ("outlined", "plain", "metal/m1"):
        (root / name).mkdir(parents=True)
    affine = scan.geometry.affine @ [[1, 0, 0, 0], [0, -1, 0, 239], [0, 0, 1, 0], [0, 0, 0, 1]]
    for name, values in (("p1", scan.hu), ("p1_mask", ball(scan, SCLEROTIC_MM).astype(np.float32))):
        tl.write(
            tl.Scan(Geometry.from_affine(values.shape, affine), values[:, ::-1]),
            root / "outlined" / f"{name}.nii",
        )
    for slices, (name, radius_mm) in enumerate(
        (("plain/p2", 0), ("plain/p3", 3), ("metal/m1/a", 12), ("metal/m1/b", 0)), 10
    ):
        scan = trunk(slices=slices)
        tl.write(
            scan.with_hu(np.where(ball(scan, (-60, 0, 0), radius_mm), 3000, scan.hu)), root / f"{name}.nii"
        )
    return root


def test_the_default_is_the_papers_network_and_schedule():
    def weights(inputs, outputs, side):
        return inputs * outputs * side**2 + outputs

    recipe = load_recipe("bone-fcn", {"modules.network.backbone": ""})
    with torch.device("meta"):
        network = build_modules(recipe)["network"]
        assert network(torch.zeros(2, 1, 512, 512)).shape == (2, 1, 512, 512)
    # VGG19's sixteen convolutions hold 20,024,384.
    vgg = 20_024_384 - weights(512, 512, 3) - 2 * 64 * 9
    head = weights(512, 4096, 7) + weights(4096, 4096, 1) + weights(4096, 2, 1)
    up = weights(2, 512, 4) + weights(512, 256, 4) + weights(256, 2, 16)
    assert sum(parameter.numel() for parameter in network.parameters()) == vgg + head + up
    factors = np.interp(
        np.array([0, 99_999, 100_000, 199_999]) / recipe.steps, *np.transpose(recipe.schedule)
    )
    assert recipe.rate * factors == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5])


def test_a_backbone_sees_a_slice_as_a_grey_photograph(offline_backbones, monkeypatch):
    vgg, grey = vgg_features("vgg19", 15), torch.randn(1, 1, 32, 32)
    monkeypatch.setattr("tomolens.networks.backbones.vgg_features", lambda name, convolutions: vgg)
    blocks = torch.nn.Sequential(*BoneFcn(head=4, backbone="vgg19").blocks)
    assert torch.allclose(blocks(grey), vgg(grey.expand(1, 3, 32, 32)).amax((2, 3), True), atol=1e-6)
    with pytest.raises(tl.TomolensError, match="not those of vgg19"):
        BoneFcn((4,) * 5, head=4, backbone="vgg19")


def test_each_class_is_weighted_by_the_others_area_in_its_own_slice():
    # The right class has a probability of 1/2 in each lesion pixel, and of 1/4 in the background.
    target = torch.tensor([[1.0, 0, 0, 0], [1, 1, 0, 0]])
    step = SimpleNamespace(output=(1 - target) * log(3), batch={"target": target})
    first, second = 0.75 * log(2) + 3 * 0.25 * log(4), 2 * 0.5 * log(2) + 2 * 0.5 * log(4)
    assert AreaWeighted()(step).item() == pytest.approx((first + second) / 8)


def test_a_patient_with_an_implant_is_left_out_whole_and_a_clip_is_not_one(data):
    cohort = KIT.open([data / "plain", data / "metal"])
    assert len(cohort) == 4 and patients_of(KIT.usable(cohort, KIT.parse({}))) == ["p2", "p3"]
    assert len(KIT.usable(cohort, KIT.parse({"metal_ml": 10}))) == 4
    with pytest.raises(tl.TomolensError, match="Every patient has 2 ml or more of metal"):
        KIT.usable(KIT.open(data / "metal"), KIT.parse({}))


def test_augmentation_makes_ten_images_of_an_upright_slice(data, tmp_path):
    def drawn(**changes):
        sampler = KIT.sampler(
            KIT.open(data / "outlined"), KIT.parse({"patch": 240, "slices": 1, **changes}), tmp_path
        )
        batch = sampler.batch(np.random.default_rng(0), 60)
        return {image.tobytes(): image for image in np.concatenate([batch["input"], batch["target"]], 1)}

    (plain,) = drawn(flips=False, offsets_hu=[0]).values()
    assert plain[0][plain[1] > 0].min() > 700
    assert np.argwhere(plain[1]).mean(0) == pytest.approx(119.5 + np.array([43, 7]) / 1.5, abs=0.5)
    offset = [plain + np.float32([[[hu]], [[0]]]) for hu in (-100, -50, 0, 50, 100)]
    assert drawn().keys() == {image[..., ::way].tobytes() for image in offset for way in (1, -1)}


def test_every_mosaic_holds_a_lesion_under_its_target(data, tmp_path):
    sampler = KIT.sampler(KIT.open(data / "outlined"), KIT.parse({"patch": 64, "tiles": 2}), tmp_path)
    batch = sampler.batch(np.random.default_rng(0), 20)
    assert batch["target"].any((1, 2, 3)).all() and batch["input"][batch["target"] > 0].min() > 600


def test_export_agrees_with_pytorch():
    network, planes = build_modules(load_recipe("bone-fcn", TINY))["network"], trunk(slices=1).hu[:, 60:190]
    eager = as_model(network, "", "bones")
    expected, exported = (
        eager.run(planes),
        Model("", "bones", OnnxFunction(to_onnx(network)), eager.preprocessing),
    )
    assert np.abs(exported.run(planes) - expected).max() < 1e-3 * expected.std()
    hu = torch.from_numpy(planes[None, :, :64, :64])
    assert torch.allclose(network.stages(hu)[-1], network(hu) + 3, atol=1e-5)


def test_slices_are_joined_only_where_they_are_neighbours():
    hu, labels = np.full((3, 32, 32), -1), np.zeros((3, 32, 32), int)
    hu[:, 20, 20], hu[0, 5, 5], labels[:, 5, 5] = 1, 1, (1, 1, 2)
    scan = {"hu": hu, "labels": labels, "index": np.array([3, 4, 9])}
    result = Segmented.of(Model("", "bones", lambda planes: planes), [scan])
    assert result.pixels.confusion == (1, 2, 3, 3 * 32 * 32 - 6)
    assert result.lesions.ious.tolist() == [0.5, 0] and result.lesions.false_alarms == 2


def test_the_paper_is_reproduced_on_simulated_lesions(data, tmp_path):
    cohort = KIT.open([data / "plain", data / "metal"])
    papers.reproduce("bone-fcn", Experiment(cohort, tmp_path, TINY | {"split.test": ["p3", "m1"]}), Scoring())
    assert [row["experiment"] for row in read_csv(tmp_path / "pixels.csv")] == [
        "Plain",
        "Augmented",
        "All data",
    ]
    # So briefly trained, a network is near one half everywhere, and its discount would leave nothing.
    assert all(int(row["false_positive"]) for row in read_csv(tmp_path / "confusion.csv"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Pixels, simulated lesions" in page and "for want of a mask: m1" in page
    cards = [tl.load_model(run).card for run in (tmp_path / "runs").iterdir()]
    assert all(card.training_patients == ["p2"] and "simulated" in card.decision.statement for card in cards)
    variants = {(card.recipe["split"].get("train_share", 1), card.recipe["data"]["flips"]) for card in cards}
    assert variants == {(0.7, False), (0.7, True), (1, True)}


def test_a_run_on_masks_finds_its_lesion_through_the_bones_task(data, tmp_path):
    model = tl.train("bone-fcn", data / "outlined", tmp_path, settings=TINY | {"steps": 120, "rate": 2e-3})
    assert "with outlined lesions" in model.card.training and "1 outlined lesion" in model.decision.statement
    best = tl.find_bone_lesions(trunk(lesions=True, slices=18), tmp_path, 0.0).findings[0]
    assert best.position_mm == pytest.approx(SCLEROTIC_MM, abs=6)


def test_the_papers_own_size_takes_a_step(data, tmp_path, offline_backbones):
    recipe = load_recipe("bone-fcn", {"data.patch": 32})
    learner = Learner(recipe, launch(recipe))
    sampler = KIT.sampler(KIT.open(data / "outlined"), KIT.parse(recipe.data), tmp_path)
    layers = learner.network.blocks[0][0], learner.network.head[2], learner.network.to_pixels
    before = [layer.weight.clone() for layer in layers]
    assert learner.step(0, 0.0, recipe.rate, sampler.batch)["network/area"] > 0
    assert not any(torch.equal(layer.weight, old) for layer, old in zip(layers, before, strict=True))
