"""The residual dense network: Zhang et al., CVPR 2018."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Enlarger, Shortcut, conv, sub_pixel


class Rdn(Enlarger):
    """`blocks` dense blocks of `depth` layers, whose outputs are fused and added to the shallow features."""

    def __init__(
        self,
        width: PositiveInt = 64,
        blocks: PositiveInt = 16,
        depth: PositiveInt = 8,
        over_bicubic: bool = False,
    ) -> None:
        body = Shortcut(conv(width, width), _Fusion(width, blocks, depth), conv(width, width))
        layers = [conv(1, width), body, *sub_pixel(width), conv(width, 1)]
        super().__init__(layers, blocks * depth + 6, over_bicubic)


class _Fusion(nn.Module):
    def __init__(self, width: int, blocks: int, depth: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Shortcut(
                *(_Dense(width * (i + 1), width) for i in range(depth)), conv(width * (depth + 1), width, 1)
            )
            for _ in range(blocks)
        )
        self.fuse = conv(width * blocks, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.fuse(torch.cat([features := block(features) for block in self.blocks], 1))


class _Dense(nn.Module):
    """A layer that passes its input on, with its own features after it."""

    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.layer = conv(inputs, growth)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, F.relu(self.layer(features))], 1)
