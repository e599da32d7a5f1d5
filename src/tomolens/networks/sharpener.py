"""The default sharpener: a small gated U-Net at half resolution, whose correction keeps mean HU."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tomolens.networks.base import gaussian
from tomolens.networks.gated_unet import GatedUNet, mean_around, polyphase_high_pass

# Detail under this is scaled like noise, and not up to the size of an edge.
_LEAST_CONTRAST_HU = 4.0
_KEEP_RADIUS = 3


class Sharpener(GatedUNet):
    """It sees detail in units of the local contrast, so one set of weights serves edges of any height."""

    multiple = 8
    high_pass: Tensor
    low_pass: Tensor

    def __init__(
        self, widths: tuple[int, int, int] = (32, 32, 48), blocks: int = 1, fine_blocks: int = 1
    ) -> None:
        super().__init__(8, 4, widths, blocks, fine_blocks)
        self.halo = 2 * self.reach + 24
        self.register_buffer("high_pass", polyphase_high_pass(), persistent=False)
        self.register_buffer(
            "low_pass", gaussian(1.2, _KEEP_RADIUS).sum(0).view(1, 1, 1, -1), persistent=False
        )

    def forward(self, hu: Tensor) -> Tensor:
        # HU need more precision than mixed precision has.
        with torch.autocast(hu.device.type, enabled=False):
            detail = F.conv2d(F.pad(hu, (3, 3, 3, 3), mode="replicate"), self.high_pass, stride=2)
            contrast_hu = mean_around(detail.abs().mean(1, keepdim=True), 3) + _LEAST_CONTRAST_HU
            mean = F.avg_pool2d(hu, 2)
            context = [
                torch.log(contrast_hu / 30),
                torch.tanh(mean / 200),
                torch.tanh(mean / 1000),
                (mean - mean_around(mean, 5)) / (2 * contrast_hu),
            ]
        correction = self.trunk(torch.cat([detail / contrast_hu, *context], 1)) * contrast_hu
        with torch.autocast(hu.device.type, enabled=False):
            low = F.conv2d(correction.mean(1, keepdim=True), self.low_pass, padding=(0, _KEEP_RADIUS))
            low = F.conv2d(low, self.low_pass.transpose(2, 3), padding=(_KEEP_RADIUS, 0))
            return hu + F.pixel_shuffle(correction - low, 2)
