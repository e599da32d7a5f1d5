"""WGAN-VGG: Yang et al., IEEE Trans Med Imaging 37:1348, 2018."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from tomolens.networks.base import Network, conv, to_hu, to_unit


class Generator(Network):
    """Eight 3x3 convolutions with ReLU, and no shortcut.

    Args:
        start_as_identity: Not in the paper. One channel starts by passing the image through, which a
            short schedule would otherwise be spent learning.
    """

    halo = 8

    def __init__(self, width: PositiveInt = 32, start_as_identity: bool = False) -> None:
        super().__init__()
        layers = [conv(width if i else 1, width if i < 7 else 1) for i in range(8)]
        with torch.no_grad():
            for layer in layers:
                nn.init.kaiming_normal_(layer.weight)
                assert layer.bias is not None
                layer.bias.zero_()
                if start_as_identity:
                    layer.weight[0] = 0
                    layer.weight[0, 0, 1, 1] = 1
            # A last ReLU that starts below zero everywhere would never learn.
            layers[-1].weight.abs_().div_(1 if start_as_identity else width)
        self.layers = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))

    def forward(self, hu: Tensor) -> Tensor:
        return to_hu(self.layers(to_unit(hu)))


class Critic(nn.Module):
    """Six 3x3 convolutions, every other one with stride 2, and two dense layers. Takes 0..1 images."""

    def __init__(self, width: PositiveInt = 64, dense: PositiveInt = 1024) -> None:
        super().__init__()
        widths = [1, width, width, 2 * width, 2 * width, 4 * width, 4 * width]
        layers: list[nn.Module] = []
        for i in range(6):
            layers += [nn.Conv2d(widths[i], widths[i + 1], 3, 1 + i % 2, 1), nn.LeakyReLU(0.2)]
        # The pooling changes nothing at the paper's 64x64 patch, and lets other sizes through.
        layers += [nn.AdaptiveAvgPool2d(8), nn.Flatten(), nn.Linear(widths[-1] * 64, dense)]
        self.layers = nn.Sequential(*layers, nn.LeakyReLU(0.2), nn.Linear(dense, 1))

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image)
