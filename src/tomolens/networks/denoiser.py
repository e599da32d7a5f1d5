"""The default denoiser: a small gated U-Net that never works at full resolution.

It sees the slice's fine detail in units of the local noise, which lets one set of weights serve any
dose, and makes its correction vanish where there is no noise. Its correction is high-passed, so mean HU
and the contrast of faint lesions are kept by construction.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.networks.base import Network, conv, gaussian, zeroed


class Denoiser(Network):
    """Args:
    widths: Channels at a half, a quarter and an eighth of the resolution. Multiples of 8 run fastest.
    blocks: Residual blocks at an eighth of the resolution.
    keep_sigma: Frequencies that a Gaussian of this many pixels passes are left as they came.
    """

    multiple = 8
    high_pass: Tensor
    low_pass: Tensor

    def __init__(
        self, widths: tuple[int, int, int] = (24, 48, 64), blocks: int = 2, keep_sigma: float = 3.0
    ) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.halo = 64 + 16 * blocks
        self.register_buffer("high_pass", _polyphase_high_pass(), persistent=False)
        self.register_buffer("low_pass", gaussian(keep_sigma / 2, 5).sum(0).view(1, 1, 1, -1), persistent=False)
        self.head = conv(8, fine)
        self.fine = conv(fine, fine)
        self.to_middle = nn.Conv2d(fine, middle, 2, 2)
        self.middle = _Residual(middle)
        self.to_coarse = nn.Conv2d(middle, coarse, 2, 2)
        self.coarse = nn.Sequential(*(_Residual(coarse) for _ in range(blocks)))
        self.from_coarse = _GatedMerge(coarse, middle)
        self.from_middle = _GatedMerge(middle, fine)
        self.tail = zeroed(conv(fine, 4))

    def forward(self, hu: Tensor) -> Tensor:
        # HU need more precision than mixed precision has.
        with torch.autocast(hu.device.type, enabled=False):
            features, noise_hu = self._features(hu)
        fine = self.head(features)
        fine = fine + F.relu(self.fine(fine))
        middle = self.middle(self.to_middle(fine))
        middle = self.from_coarse(self.coarse(self.to_coarse(middle)), middle)
        correction = self.tail(self.from_middle(middle, fine)).float() * noise_hu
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


def _polyphase_high_pass() -> Tensor:
    """(4, 1, 8, 8): with stride 2, a full-resolution high-pass whose four phases become channels."""
    kernel = -gaussian(2.0, 3)
    kernel[3, 3] += 1
    return torch.stack([F.pad(kernel, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)])[:, None]
