"""The trunk that our own image networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Network, conv, gaussian, start_at_zero


class GatedUNet(Network):
    """Three levels, in which each coarser one gates the finer one's features. Starts by predicting zero.

    Args:
        widths: Channels at each level. Multiples of 8 run fastest.
        blocks: Residual blocks at the coarsest level.
        fine_blocks: Residual blocks at the finest level, after the coarser ones have been merged in.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: tuple[int, int, int], blocks: int, fine_blocks: int = 0
    ) -> None:
        super().__init__()
        fine, middle, coarse = widths
        # In pixels of the finest level.
        self.reach = 16 + 8 * blocks + 2 * fine_blocks
        self.head = conv(inputs, fine)
        self.fine = conv(fine, fine)
        self.to_middle = nn.Conv2d(fine, middle, 2, 2)
        self.middle = _Residual(middle)
        self.to_coarse = nn.Conv2d(middle, coarse, 2, 2)
        self.coarse = nn.Sequential(*(_Residual(coarse) for _ in range(blocks)))
        self.from_coarse = _GatedMerge(coarse, middle)
        self.from_middle = _GatedMerge(middle, fine)
        self.refine = nn.Sequential(*(_Residual(fine) for _ in range(fine_blocks)))
        self.tail = start_at_zero(conv(fine, outputs))

    def trunk(self, features: Tensor) -> Tensor:
        fine = self.head(features)
        fine = fine + F.relu(self.fine(fine))
        middle = self.middle(self.to_middle(fine))
        middle = self.from_coarse(self.coarse(self.to_coarse(middle)), middle)
        return self.tail(self.refine(self.from_middle(middle, fine))).float()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(F.relu(self.first(features)))


class _GatedMerge(nn.Module):
    """The coarser level sets how much of each finer feature is kept, as a shrinkage filter would."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.gate, self.shift, self.mix = conv(coarse, fine, 1), conv(coarse, fine, 1), conv(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        fine = fine * F.interpolate(torch.sigmoid(self.gate(coarse)), scale_factor=2.0)
        merged = fine + F.interpolate(self.shift(coarse), scale_factor=2.0)
        return merged + F.relu(self.mix(merged))


def polyphase_high_pass() -> Tensor:
    """(4, 1, 8, 8): with stride 2, a full-resolution high-pass whose four phases become channels."""
    kernel = -gaussian(2.0, 3)
    kernel[3, 3] += 1
    return torch.stack([F.pad(kernel, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)])[:, None]


def mean_around(image: Tensor, size: int) -> Tensor:
    return F.avg_pool2d(image, size, 1, size // 2, count_include_pad=False)
