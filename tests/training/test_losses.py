import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

from tests.cohorts import full_dose
from tomolens.networks.base import Network
from tomolens.networks.edge_multistage import EdgeModule, EdgeMultistage
from tomolens.networks.msrgan import Generator
from tomolens.training.losses import Pass, adversarial, distance, pixel


class Scaled(Network):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, hu):
        return hu * self.gain


def test_the_distance_transform_is_the_chessboard_distance():
    mask = full_dose().hu[0] > -400
    ours = distance.distance_transform(torch.tensor(mask, dtype=torch.float32)[None], 6)[0]
    assert np.array_equal(ours, np.minimum(ndimage.distance_transform_cdt(mask), 6))


def test_the_distance_terms_gradient_reaches_the_generators_first_layer():
    torch.manual_seed(0)
    network, target = Generator(4, 1), torch.tensor(full_dose().hu[:, None])
    step = Pass({"network": network}, {"input": nn.functional.avg_pool2d(target, 4), "target": target})
    distance.DistanceTransform()(step).backward()
    assert network.layers[0].weight.grad.abs().sum() > 0


def test_charbonnier_is_summed_over_the_three_stages():
    image = torch.zeros(1, 1, 16, 16)
    step = Pass({"network": EdgeMultistage(4, 1, 1, 1)}, {"input": image, "target": image + 40.96})
    assert pixel.Charbonnier()(step).item() == pytest.approx(3 * np.hypot(0.01, 0.001), rel=1e-4)


def test_the_edge_modules_factors_learn():
    torch.manual_seed(0)
    module = EdgeModule(2, 8)
    module(torch.rand(1, 1, 8, 8)).sum().backward()
    assert module.factors.grad.shape == (8,) and module.factors.grad.ne(0).all()


def test_lost_contrast_is_the_squared_share_lost():
    lesion = torch.zeros(2, 1, 8, 8)
    lesion[1, 0, 2:5, 2:5] = -30
    batch = {"input": lesion + 50, "lesion": lesion, "error_hu": torch.zeros(2, 1, 1, 1)}
    assert pixel.LostContrast()(Pass({"network": Scaled(0.8)}, batch)).item() == pytest.approx(0.04, rel=1e-3)


def test_adversarial_losses_for_a_linear_critic():
    modules = {"network": Scaled(1), "critic": lambda image: image.sum((1, 2, 3))}
    step = Pass(modules, {"input": torch.zeros(2, 1, 3, 3), "target": torch.ones(2, 1, 3, 3)})
    window = {"window_hu": (0, 1)}
    assert adversarial.Judge(**window)(step).item() == -9
    assert adversarial.GradientPenalty(**window)(step).item() == pytest.approx((3 - 1) ** 2)
    assert adversarial.Fool("logistic", **window)(step).item() == pytest.approx(np.log(2))
