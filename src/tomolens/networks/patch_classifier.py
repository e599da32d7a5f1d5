"""The default nodule patch classifier."""

import torch
from torch import Tensor, nn

from tomolens.networks.base import Network


class PatchClassifier(Network):
    """(batch, 1, 48, 48) HU to the (batch, 1) log odds of a nodule at the centre.

    Most convolutions are unpadded, which spends the work on the centre. Outside training, the answer is
    the mean over the patch's eight flips and quarter turns.
    """

    side = 48
    voxel_mm = (0.75, 0.75, 0.75)

    def __init__(self, widths: tuple[int, int, int] = (32, 64, 96), dropout: float = 0.1) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.layers = nn.Sequential(
            *_layer(1, fine, size=6, stride=2),
            *_layer(fine, fine, pool=True),
            *_layer(fine, middle, padding=1),
            *_layer(middle, middle, pool=True),
            *_layer(middle, coarse, padding=1),
            *_layer(coarse, coarse),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(coarse, 1),
        )

    def forward(self, hu: Tensor) -> Tensor:
        # The window in which the training candidates were stored.
        grey = (hu.clamp(-1000, 400) + 600) / 400
        if self.training:
            return self.layers(grey)
        for turned in (lambda x: x.flip(2), lambda x: x.flip(3), lambda x: x.transpose(2, 3)):
            grey = torch.cat([grey, turned(grey)])
        return self.layers(grey).view(8, -1, 1).mean(0)


def _layer(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, padding: int = 0, pool: bool = False
) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
    return [convolution, *([nn.MaxPool2d(2)] if pool else []), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
