"""The default upscalers. Each only redistributes a voxel's value among its parts, so shrinking the
output returns the input exactly, whatever the weights are."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tomolens.networks.gated_unet import GatedUNet, mean_around

_PARTS = 4


class PixelUpscaler(GatedUNet):
    """Splits each pixel into 4x4."""

    multiple = 4
    scale = _PARTS

    def __init__(
        self, widths: tuple[int, int, int] = (32, 32, 32), blocks: int = 1, fine_blocks: int = 3
    ) -> None:
        super().__init__(8, _PARTS**2, widths, blocks, fine_blocks)
        self.halo = self.reach + 4

    def forward(self, hu: Tensor) -> Tensor:
        with torch.autocast(hu.device.type, enabled=False):
            detail = hu - mean_around(hu, 3)
            contrast_hu = mean_around(detail.abs(), 5) + 10
            features = [detail / contrast_hu, torch.log(contrast_hu / 50), hu / 500, *_tissue_levels(hu)]
        parts = self.trunk(torch.cat(features, 1)) * contrast_hu
        return F.pixel_shuffle(hu + parts - parts.mean(1, keepdim=True), _PARTS)


class SliceUpscaler(GatedUNet):
    """Splits the middle one of five neighbouring slices, given as channels, into four."""

    multiple = 8
    channels = 5

    def __init__(
        self, widths: tuple[int, int, int] = (48, 64, 64), blocks: int = 1, fine_blocks: int = 1
    ) -> None:
        super().__init__(4 * 8, 4 * _PARTS, widths, blocks, fine_blocks)
        self.halo = 2 * self.reach + 4

    def forward(self, hu: Tensor) -> Tensor:
        with torch.autocast(hu.device.type, enabled=False):
            middle = hu[:, 2:3]
            changes = torch.cat([hu[:, :2], hu[:, 3:]], 1) - middle
            contrast_hu = mean_around(changes[:, 1:3].abs().mean(1, keepdim=True), 5) + 20
            detail = (middle - mean_around(middle, 5)) / contrast_hu
            features = [changes / contrast_hu, detail, torch.log(contrast_hu / 80), middle / 500]
            features.append(torch.tanh(middle / 200))
        # At half resolution the network sees further, and what moves between slices moves far.
        parts = F.pixel_shuffle(self.trunk(F.pixel_unshuffle(torch.cat(features, 1), 2)), 2) * contrast_hu
        return middle + parts - parts.mean(1, keepdim=True)


def _tissue_levels(hu: Tensor) -> list[Tensor]:
    """Soft steps between air, lung, fat, muscle and bone: a mixed pixel's value says how much is which."""
    steps = ((-850, 150), (-450, 300), (-90, 80), (40, 100), (300, 250))
    return [torch.tanh((hu - level) / width) for level, width in steps]
