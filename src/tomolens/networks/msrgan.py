"""MSRGAN, the multi-scale residual GAN for CT, written from its text. BasicSR's MSRGAN is unrelated.

The text gives no width or block count; the defaults are our choice.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Enlarger, Shortcut, conv, sub_pixel

_PYRAMID = (1, 2, 4)


class Generator(Enlarger):
    """Convolution and ReLU, multi-scale residual blocks, a long skip, and sub-pixel upsampling."""

    def __init__(self, width: PositiveInt = 64, blocks: PositiveInt = 8, over_bicubic: bool = False) -> None:
        body = Shortcut(*(_block(width) for _ in range(blocks)), conv(width, width))
        layers = [conv(1, width), nn.ReLU(), body, *sub_pixel(width), conv(width, 1)]
        super().__init__(layers, 6 * blocks + 5, over_bicubic)


def _block(width: int) -> Shortcut:
    """Three rounds, each reading all of the round before; then a 1x1 with no activation."""
    rounds = (_Round(inputs, width) for inputs in (width, 3 * width, 3 * width))
    return Shortcut(*rounds, conv(3 * width, width, 1))


class _Round(nn.Module):
    """1x1, 3x3 and 5x5 convolutions side by side, each with batch norm and ReLU."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(conv(inputs, width, size), nn.BatchNorm2d(width), nn.ReLU()) for size in (1, 3, 5)
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self.branches], 1)


class Critic(nn.Module):
    """5x5 with stride 2, 3x3 layers, spatial pyramid pooling, a dense layer. The loss holds the sigmoid."""

    def __init__(self, width: PositiveInt = 64, depth: PositiveInt = 4) -> None:
        super().__init__()
        layers = [nn.Conv2d(1, width, 5, 2, 2), *(conv(width, width) for _ in range(depth))]
        self.layers = nn.Sequential(*(part for layer in layers for part in (layer, nn.LeakyReLU(0.2))))
        self.dense = nn.Linear(width * sum(cells**2 for cells in _PYRAMID), 1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.layers(image)
        return self.dense(torch.cat([F.adaptive_max_pool2d(features, n).flatten(1) for n in _PYRAMID], 1))
