"""The contract that each trainable method in the registry keeps."""

import numpy as np
import pytest
import torch

import tomolens as tl
from tests.cohorts import full_dose
from tomolens.datasets.cohort import open_cohort
from tomolens.models.registry import METHODS
from tomolens.models.runtime import OnnxFunction
from tomolens.models.tiling import run_tiled
from tomolens.studies.image_scores import makes_images
from tomolens.tasks import task_data_for
from tomolens.training.export import as_model, to_onnx
from tomolens.training.learner import Learner, build_modules, launch
from tomolens.training.recipe import RECIPES, load_recipe

pytestmark = pytest.mark.usefixtures("offline_backbones")
TRAINABLE = [name for name, method in METHODS.items() if not method.function and makes_images(method.task)]
WITH_PRESET = [name for name in TRAINABLE if "presets.small" in (RECIPES / f"{name}.toml").read_text()]


def weights(inputs, outputs, side):
    return inputs * outputs * side**2 + outputs


# From the layer sizes in each paper.
PARAMETERS = {
    "red-cnn": 2 * 96 * 25 + 97 + 8 * weights(96, 96, 5),
    "wgan-vgg": weights(1, 32, 3) + 6 * weights(32, 32, 3) + weights(32, 1, 3),
    "srcnn": weights(1, 64, 9) + weights(64, 32, 3) + weights(32, 1, 5),
    "fsrcnn": 12_464 + 173 + 172,
    "rdn": 22_271_107 - 2 * 64 * 9 - 2 * (64 * 9 + 1),
    "srgan": weights(1, 64, 9)
    + 33 * (weights(64, 64, 3) + 128)
    + 2 * weights(64, 256, 3)
    + weights(64, 1, 9)
    + 19,
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("cohort")
    tl.write(full_dose(slices=24, slice_mm=1.0), root / "p1.nii")
    return open_cohort(root)


def stepped(name, preset, cohort, cache):
    recipe = load_recipe(name, {"preset": preset, "batch": 2, "data.patch": 32})
    task_data = task_data_for(recipe.task)
    sampler = task_data.sampler(cohort, task_data.parse(recipe.data), cache)
    learner = Learner(recipe, launch(recipe))
    before = {key: [p.clone() for p in module.parameters()] for key, module in learner.modules.items()}
    losses = learner.step(0, 0.9, 1e-3, sampler.batch)
    assert losses and np.isfinite(list(losses.values())).all()
    for key, module in learner.modules.items():
        assert any(not torch.equal(a, b) for a, b in zip(before[key], module.parameters(), strict=True)), key
    return learner.network


@pytest.mark.parametrize("name", WITH_PRESET)
def test_the_papers_own_size_takes_a_step(name, cohort, tmp_path):
    network = stepped(name, "paper", cohort, tmp_path)
    side = 32 * network.scale
    assert network(torch.zeros(2, 1, 32, 32)).shape == (2, 1, side, side)


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameter_counts(name):
    with torch.device("meta"):
        network = build_modules(load_recipe(name))["network"]
    assert sum(parameter.numel() for parameter in network.parameters()) == PARAMETERS[name]


@pytest.mark.parametrize("name", TRAINABLE)
def test_export_agrees_with_pytorch_whole_and_in_tiles(name, cohort, tmp_path):
    network = stepped(name, "small" if name in WITH_PRESET else None, cohort, tmp_path)
    planes = full_dose(slices=5, size=256).hu[: network.channels, 100:141]
    expected = as_model(network, name, METHODS[name].task).run(planes)
    function = OnnxFunction(to_onnx(network))
    tiled = run_tiled(function, planes, network.multiple, network.halo, network.scale, tile=128)
    assert np.quantile(np.abs(tiled - expected), 0.999) < 0.05


def test_every_recipe_file_is_registered():
    trainable = [name for name, method in METHODS.items() if not method.function]
    assert sorted(path.stem for path in RECIPES.glob("*.toml")) == sorted(trainable)
