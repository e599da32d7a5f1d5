"""The default denoiser: a small gated U-Net that never works at full resolution.

It sees the slice's fine detail in units of the local noise, which lets one set of weights serve any
dose, and makes its correction vanish where there is no noise. Its correction is high-passed, so mean HU
and the contrast of faint lesions are kept by construction.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from tomolens.networks.base import gaussian
from tomolens.networks.gated_unet import GatedUNet, polyphase_high_pass


class Denoiser(GatedUNet):
    """Args:
    widths, blocks: As in `GatedUNet`, whose levels are at a half, a quarter and an eighth of the resolution.
    keep_sigma: Frequencies that a Gaussian of this many pixels passes are left as they came.
    """

    multiple = 8
    high_pass: Tensor
    low_pass: Tensor

    def __init__(
        self, widths: tuple[int, int, int] = (24, 48, 64), blocks: int = 2, keep_sigma: float = 3.0
    ) -> None:
        super().__init__(8, 4, widths, blocks)
        # The noise estimate and the low-pass add their own reach.
        self.halo = 2 * self.reach + 32
        self.register_buffer("high_pass", polyphase_high_pass(), persistent=False)
        self.register_buffer(
            "low_pass", gaussian(keep_sigma / 2, 5).sum(0).view(1, 1, 1, -1), persistent=False
        )

    def forward(self, hu: Tensor) -> Tensor:
        # HU need more precision than mixed precision has.
        with torch.autocast(hu.device.type, enabled=False):
            features, noise_hu = self._features(hu)
        correction = self.trunk(features) * noise_hu
        low = F.conv2d(correction.mean(1, keepdim=True), self.low_pass, padding=(0, 5))
        low = F.conv2d(low, self.low_pass.transpose(2, 3), padding=(5, 0))
        return hu + F.pixel_shuffle(correction - low, 2)

    def _features(self, hu: Tensor) -> tuple[Tensor, Tensor]:
        """Eight channels at half resolution, and the local noise level that four of them are divided by."""
        detail = F.conv2d(F.pad(hu, (3, 3, 3, 3), mode="replicate"), self.high_pass, stride=2)
        # A mean of square roots is far less swayed by an edge than a mean of squares.
        roots = F.avg_pool2d(detail.abs().sqrt(), 4).mean(1, keepdim=True)
        roots = F.avg_pool2d(roots, 3, 1, 1, count_include_pad=False)
        noise_hu = F.interpolate(roots * roots * 1.5, scale_factor=4.0, mode="bilinear")
        detail = detail / (noise_hu + 0.5)
        mean = F.avg_pool2d(hu, 2)
        context = [
            torch.tanh(mean / 200),
            torch.tanh(mean / 1000),
            torch.log(noise_hu / 20 + 0.05),
            (mean - F.avg_pool2d(mean, 5, 1, 2, count_include_pad=False)) / (2 * noise_hu + 5),
        ]
        return torch.cat([6 * torch.tanh(detail / 6), *context], 1), noise_hu
