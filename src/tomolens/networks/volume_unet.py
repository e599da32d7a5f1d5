"""The 3D network that searches for nodules and bone lesions, and outlines them."""

from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from tomolens.networks.base import Network, Shortcut
from tomolens.networks.planar import planar

Size = int | tuple[int, int, int]
_FLAT = (1, 3, 3)
_RARE_LOGIT = -4.0


class _Convolution(nn.Conv3d):
    def forward(self, features: Tensor) -> Tensor:
        result = super().forward(features)
        # A one-channel input would otherwise leave every later layer in the slower layout.
        return (
            result.contiguous(memory_format=torch.channels_last_3d)
            if self.training and result.is_cpu
            else result
        )


def _layer(inputs: int, outputs: int, size: Size = 3, stride: Size = 1) -> nn.Sequential:
    sizes = (size,) * 3 if isinstance(size, int) else size
    first, *rest = ((side - 1) // 2 for side in sizes)
    convolution = _Convolution(inputs, outputs, size, stride, (first, rest[0], rest[1]), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class VolumeUNet(Network):
    """(batch, 1, slice, row, column) HU to a logit for each voxel.

    Nothing is computed at full in-plane resolution, where a 3D network spends most of its time: the first
    layer folds 2x2 pixels into channels, and the last unfolds them.

    Args:
        voxel_mm: The (slice, row, column) grid that it works on.
        windows_hu: Each is scaled to -1..1, and makes an input channel.
        widths: Channels at each level, the finest first. Each further level halves every axis.
        depths: Residual layers at each level.
        outputs: Logits for each voxel.
        fixed_statistics: Whether batch normalisation keeps its stored statistics in training. Those of a
            small batch jitter, which limits how exactly a volume can be learned.
    """

    dimensions = 3

    def __init__(
        self,
        voxel_mm: tuple[float, float, float],
        windows_hu: list[tuple[float, float]],
        widths: tuple[int, ...] = (16, 32, 64),
        depths: tuple[int, ...] = (1, 2, 1),
        outputs: int = 1,
        fixed_statistics: bool = False,
    ) -> None:
        super().__init__()
        self.fixed_statistics = fixed_statistics
        self.voxel_mm, self.windows_hu = voxel_mm, windows_hu
        self.multiple = self.smallest = 2 ** len(widths)
        self.halo = 8
        entries = [_layer(len(windows_hu), widths[0], (3, 4, 4), (1, 2, 2))]
        entries += [_layer(fine, coarse, 2, 2) for fine, coarse in pairwise(widths)]
        self.down = nn.ModuleList(
            nn.Sequential(entry, *(Shortcut(_layer(width, width)) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv3d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.enlarge = nn.Upsample(scale_factor=2.0)
        self.up = nn.ModuleList(
            _layer(width, width, 3 if level else _FLAT) for level, width in enumerate(widths[:-1])
        )
        self.head = nn.Linear(widths[0], 4 * outputs)
        nn.init.constant_(self.head.bias, _RARE_LOGIT)

    def forward(self, hu: Tensor) -> Tensor:
        blocks = self.head(self.features(hu).permute(0, 2, 3, 4, 1))
        blocks = blocks.reshape(*blocks.shape[:4], -1, 2, 2)
        return blocks.permute(0, 4, 1, 2, 5, 3, 6).reshape(len(hu), -1, *hu.shape[2:])

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.modules() if self.fixed_statistics else ():
            if isinstance(layer, nn.BatchNorm3d):
                layer.eval()
        return self

    def for_export(self) -> nn.Module:
        return _BySlices(self).eval()

    def features(self, hu: Tensor) -> Tensor:
        windows = [((hu - low) * (2 / (high - low)) - 1).clamp(-1, 1) for low, high in self.windows_hu]
        features, skips = torch.cat(windows, 1), []
        for level in self.down:
            features = level(features)
            skips.append(features)
        for skip, narrow, up in reversed([*zip(skips, self.narrow, self.up, strict=False)]):
            features = up(skip + self.enlarge(narrow(features)))
        return features


class _BySlices(nn.Module):
    def __init__(self, network: VolumeUNet) -> None:
        super().__init__()
        self.network = network
        planar(network)

    def forward(self, hu: Tensor) -> Tensor:
        features, head = self.network.features(hu[0].transpose(0, 1)), self.network.head
        blocks = nn.functional.conv2d(features, head.weight[..., None, None], head.bias)
        return nn.functional.pixel_shuffle(blocks, 2).transpose(0, 1)[None]
