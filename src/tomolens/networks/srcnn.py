"""SRCNN (Dong et al., IEEE TPAMI 38:295, 2016), with the layer sizes of the CT study."""

from pydantic import PositiveInt
from torch import Tensor, nn

from tomolens.networks.base import Network, conv, to_hu, to_unit


class Srcnn(Network):
    """9x9, 3x3 and 5x5 convolutions, on an image that already has its final size."""

    halo = 7

    def __init__(self, widths: tuple[PositiveInt, PositiveInt] = (64, 32)) -> None:
        super().__init__()
        first, second = widths
        self.layers = nn.Sequential(
            conv(1, first, 9), nn.ReLU(), conv(first, second), nn.ReLU(), conv(second, 1, 5)
        )

    def forward(self, hu: Tensor) -> Tensor:
        return to_hu(self.layers(to_unit(hu)))
