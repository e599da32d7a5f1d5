"""GAN-CIRCLE: You et al., IEEE Trans Med Imaging 39:188, 2020, in its supervised form.

The paper enlarges twice; here the last layer's stride is four, as in the MSRGAN comparison.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Network, bicubic, conv, start_at_zero

_FILTERS = (64, 54, 48, 43, 39, 35, 31, 28, 25, 22, 18, 16)


class _Features(nn.Module):
    """Twelve ever narrower convolutions, all joined, then two network-in-network branches side by side."""

    def __init__(self, thinning: float) -> None:
        super().__init__()
        widths = [max(round(count * thinning), 1) for count in (*_FILTERS, 24, 8)]
        *filters, wide, narrow = widths
        self.outputs = wide + narrow
        self.layers = nn.ModuleList(conv(a, b) for a, b in zip([1, *filters], filters, strict=False))
        self.direct = conv(sum(filters), wide, 1)
        self.spatial = nn.Sequential(conv(sum(filters), narrow, 1), nn.LeakyReLU(0.1), conv(narrow, narrow))

    def forward(self, image: Tensor) -> Tensor:
        joined = torch.cat([image := F.leaky_relu(layer(image), 0.1) for layer in self.layers], 1)
        return F.leaky_relu(torch.cat([self.direct(joined), self.spatial(joined)], 1), 0.1)


class Generator(Network):
    """Low to high resolution, as a residual over the bicubic enlargement. `thinning` scales every width."""

    scale = 4
    halo = 16

    def __init__(self, thinning: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.features = _Features(thinning)
        self.enlarge = start_at_zero(nn.ConvTranspose2d(self.features.outputs, 1, 8, stride=4, padding=2))

    def forward(self, hu: Tensor) -> Tensor:
        return bicubic(hu) + 1000 * self.enlarge(self.features(hu / 1000))


class Reverse(nn.Module):
    """High to low resolution, as a residual over the block means. It shrinks first, with a strided layer."""

    def __init__(self, thinning: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.shrink = nn.Conv2d(1, 1, 8, stride=4, padding=2)
        self.features = _Features(thinning)
        self.tail = conv(self.features.outputs, 1)

    def forward(self, hu: Tensor) -> Tensor:
        return F.avg_pool2d(hu, 4) + 1000 * self.tail(self.features(self.shrink(hu / 1000)))


class Critic(nn.Sequential):
    """Four pairs of convolutions with instance norm, the second of each with stride 2; two dense layers."""

    def __init__(self, width: PositiveInt = 64, dense: PositiveInt = 1024, stages: PositiveInt = 4) -> None:
        widths = [1, *(width * 2 ** (i // 2) for i in range(2 * stages))]
        layers: list[nn.Module] = []
        for i in range(2 * stages):
            layers.append(nn.Conv2d(widths[i], widths[i + 1], 3 + i % 2, 1 + i % 2, 1))
            layers += [nn.GroupNorm(widths[i + 1], widths[i + 1]), nn.LeakyReLU(0.1)]
        layers += [nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(widths[-1] * 16, dense)]
        super().__init__(*layers, nn.LeakyReLU(0.1), nn.Linear(dense, 1))
