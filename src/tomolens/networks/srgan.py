"""SRGAN: Ledig et al., CVPR 2017."""

from pydantic import PositiveInt
from torch import nn

from tomolens.networks.base import Enlarger, Shortcut, conv, sub_pixel


class Generator(Enlarger):
    """SRResNet: residual blocks with batch norm, a long skip, and sub-pixel upsampling."""

    def __init__(self, width: PositiveInt = 64, blocks: PositiveInt = 16, over_bicubic: bool = False) -> None:
        def conv_with_norm() -> list[nn.Module]:
            return [conv(width, width), nn.BatchNorm2d(width)]

        body = Shortcut(
            *(Shortcut(*conv_with_norm(), nn.PReLU(), *conv_with_norm()) for _ in range(blocks)),
            *conv_with_norm(),
        )
        layers = [conv(1, width, 9), nn.PReLU(), body, *sub_pixel(width, nn.PReLU), conv(width, 1, 9)]
        super().__init__(layers, 2 * blocks + 9, over_bicubic)


class Critic(nn.Sequential):
    """Eight 3x3 convolutions, every other one with stride 2, and two dense layers."""

    def __init__(self, width: PositiveInt = 64, dense: PositiveInt = 1024) -> None:
        widths = [1, *(width * 2 ** (i // 2) for i in range(8))]
        layers: list[nn.Module] = []
        for i in range(8):
            layers.append(nn.Conv2d(widths[i], widths[i + 1], 3, 1 + i % 2, 1))
            layers += [nn.BatchNorm2d(widths[i + 1])] * (i > 0) + [nn.LeakyReLU(0.2)]
        # The pooling changes nothing at the paper's 96x96 patch, and lets other sizes through.
        layers += [nn.AdaptiveAvgPool2d(6), nn.Flatten(), nn.Linear(widths[-1] * 36, dense)]
        super().__init__(*layers, nn.LeakyReLU(0.2), nn.Linear(dense, 1))
