"""The 14-layer nodule CNN (Kim, Kim, Lee, Jang and Yoo, 2017)."""

from itertools import pairwise

from torch import Tensor, nn

from tomolens.networks.base import Network

_LEVEL_HU, _WIDTH_HU = -600, 1500


class NoduleCnn(Network):
    """(batch, 1, 32, 32) HU to the (batch, 1) log odds of a nodule.

    That is the difference of the last layer's two outputs, whose sigmoid is the paper's softmax. The paper
    names no activation or initialisation: these are ReLU and He's.
    """

    side = 32
    voxel_mm = (1.0, 1.0, 1.0)

    def __init__(
        self, widths: tuple[int, int] = (160, 320), dense: tuple[int, int, int] = (512, 256, 128)
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, width in pairwise((1, *widths)):
            for inputs in (before, width, width, width):
                layers += [nn.Conv2d(inputs, width, 2), nn.ReLU(inplace=True)]
            layers.append(nn.MaxPool2d(2))
        layers.append(nn.Flatten())
        for inputs, outputs in pairwise((widths[1] * 5 * 5, *dense)):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.layers = nn.Sequential(*layers, nn.Linear(dense[-1], 2))

    def forward(self, hu: Tensor) -> Tensor:
        classes = self.layers(apply_window(hu))
        return classes[:, 1:] - classes[:, :1]


def apply_window(hu: Tensor) -> Tensor:
    """The paper's lung window, from -1 for black to 1 for white."""
    return ((hu - _LEVEL_HU) / (_WIDTH_HU / 2)).clamp(-1, 1)
