"""What the trainer and the exporter expect of a network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Maps HU, after batch and channel axes, to HU or logits, so its normalisation is exported with it.

    Attributes:
        multiple, halo, scale, voxel_mm, side: As in `models.card.Preprocessing`.
        dimensions: 2 for slices, 3 for volumes.
        channels: Input channels.
        smallest: The least side of an input.
    """

    multiple: int = 1
    halo: int | None = None
    scale: int = 1
    voxel_mm: tuple[float, float, float] | None = None
    side: int | None = None
    dimensions: int = 2
    channels: int = 1
    smallest: int = 4

    def stages(self, hu: Tensor) -> list[Tensor]:
        """Every output that a loss may supervise, the final one last."""
        return [self(hu)]

    def for_export(self) -> nn.Module:
        """The same function on a batch of one, as ONNX Runtime runs it best. May use this network up."""
        return self


def gaussian(sigma: float, radius: int) -> Tensor:
    """A square 2D kernel that sums to one."""
    line = torch.exp(-0.5 * (torch.arange(-radius, radius + 1) / sigma) ** 2)
    return torch.outer(line, line) / line.sum() ** 2


def conv(inputs: int, outputs: int, size: int = 3, bias: bool = True) -> nn.Conv2d:
    """A convolution that keeps the image's size."""
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)


def start_at_zero(layer: nn.Module) -> nn.Module:
    """A layer that starts silent, so that a residual network starts as the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def to_unit(hu: Tensor) -> Tensor:
    """-1024..3072 HU as 0..1, the scale on which the papers' networks work."""
    return (hu + 1024) / 4096


def to_hu(unit: Tensor) -> Tensor:
    return unit * 4096 - 1024


class Enlarger(Network):
    """Four times the rows and columns, through `layers` that see air as -1 and water as 0.

    Args:
        over_bicubic: In none of the papers. The layers then start silent and only correct the bicubic
            enlargement, which a short schedule would otherwise be spent learning.
    """

    scale = 4

    def __init__(self, layers: Sequence[nn.Module], halo: int, over_bicubic: bool) -> None:
        super().__init__()
        self.layers, self.halo, self.over_bicubic = nn.Sequential(*layers), halo, over_bicubic
        if over_bicubic:
            start_at_zero(layers[-1])

    def forward(self, hu: Tensor) -> Tensor:
        result = self.layers(hu / 1000) * 1000
        return result + bicubic(hu) if self.over_bicubic else result


def bicubic(hu: Tensor) -> Tensor:
    return nn.functional.interpolate(hu, scale_factor=4.0, mode="bicubic")


class Shortcut(nn.Sequential):
    """Layers whose input is added to their output."""

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def sub_pixel(width: int, activation: type[nn.Module] = nn.Identity) -> list[nn.Module]:
    """Enlarges features four times, in two steps of convolution and pixel shuffle."""
    return [part for _ in range(2) for part in (conv(width, 4 * width), nn.PixelShuffle(2), activation())]
