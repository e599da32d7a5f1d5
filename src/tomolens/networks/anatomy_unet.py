"""The 3D network that finds the lungs and the skeleton, and names their parts."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from tomolens.networks.base import Network, Shortcut
from tomolens.networks.planar import planar

# Lung and bone, each for the 2x2 pixels of a block.
TISSUE_CHANNELS = 8
_RARE_LOGIT = -2.0


def _layer(inputs: int, outputs: int, size: tuple[int, int, int], stride: tuple[int, int, int]) -> nn.Module:
    along, down, across = ((side - 1) // 2 for side in size)
    convolution = nn.Conv3d(inputs, outputs, size, stride, (along, down, across))
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


def _residual(width: int) -> nn.Module:
    return Shortcut(nn.Conv3d(width, width, 3, padding=1), nn.ReLU(inplace=True))


class AnatomyUNet(Network):
    """(batch, 1, slice, row, column) HU to logits for each block of 2x2 pixels.

    The first four channels say which of the block's pixels are lung, and the next four which are bone, so
    that edges are twice as fine as the grid that the network computes on. The rest name the block.

    It has no normalisation layers: a batch holds a few large patches from any part of the body, whose
    statistics would not be those of the next batch.

    Args:
        voxel_mm: The (slice, row, column) grid of its input.
        windows_hu: Each is scaled to -1..1, and makes an input channel.
        names: How many lobes and bones it tells apart.
        widths: Channels at each level, the finest first. Each further level halves every axis.
        depths: Residual layers at each level.
    """

    dimensions = 3

    def __init__(
        self,
        voxel_mm: tuple[float, float, float],
        windows_hu: list[tuple[float, float]],
        names: int,
        widths: tuple[int, ...] = (16, 32, 48, 64),
        depths: tuple[int, ...] = (0, 2, 2, 3),
    ) -> None:
        super().__init__()
        self.voxel_mm, self.windows_hu = voxel_mm, windows_hu
        self.multiple = self.smallest = 2 ** len(widths)
        self.halo = 2 * self.multiple
        entries = [_layer(len(windows_hu), widths[0], (3, 4, 4), (1, 2, 2))]
        entries += [_layer(fine, coarse, (2, 2, 2), (2, 2, 2)) for fine, coarse in pairwise(widths)]
        self.down = nn.ModuleList(
            nn.Sequential(entry, *(_residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv3d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.enlarge = nn.Upsample(scale_factor=2.0)
        self.up = nn.ModuleList(
            _layer(width, width, (3 if level else 1, 3, 3), (1, 1, 1))
            for level, width in enumerate(widths[:-1])
        )
        self.tissues = nn.Conv3d(widths[0], TISSUE_CHANNELS, 1)
        self.names = nn.Conv3d(widths[1], names, 1)
        assert self.tissues.bias is not None
        nn.init.constant_(self.tissues.bias, _RARE_LOGIT)

    def stages(self, hu: Tensor) -> list[Tensor]:
        """The names' logits, on a grid twice as coarse as the blocks, and the tissues'."""
        windows = [((hu - low) * (2 / (high - low)) - 1).clamp(-1, 1) for low, high in self.windows_hu]
        features, skips = torch.cat(windows, 1), []
        for level in self.down:
            features = level(features)
            skips.append(features)
        for skip, narrow, up in reversed([*zip(skips, self.narrow, self.up, strict=False)]):
            coarser, features = features, up(skip + self.enlarge(narrow(features)))
        return [self.names(coarser), self.tissues(features)]

    def forward(self, hu: Tensor) -> Tensor:
        names, tissues = self.stages(hu)
        return torch.cat([tissues, interpolate(names, scale_factor=2.0, mode="trilinear")], 1)

    def for_export(self) -> nn.Module:
        return _BySlices(self).eval()


class _BySlices(nn.Module):
    def __init__(self, network: AnatomyUNet) -> None:
        super().__init__()
        self.network = network
        planar(network)

    def forward(self, hu: Tensor) -> Tensor:
        names, tissues = self.network.stages(hu[0].transpose(0, 1))
        below, above = torch.cat([names[:1], names[:-1]]), torch.cat([names[1:], names[-1:]])
        names = torch.stack([0.75 * names + 0.25 * below, 0.75 * names + 0.25 * above], 1).flatten(0, 1)
        names = interpolate(names, scale_factor=2.0, mode="bilinear")
        return torch.cat([tissues, names], 1).transpose(0, 1)[None]
