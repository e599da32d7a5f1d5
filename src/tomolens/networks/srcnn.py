"""SRCNN (Dong et al., IEEE TPAMI 38:295, 2016), with the layer sizes of the CT study."""

from pydantic import PositiveInt
from torch import Tensor, nn

from tomolens.networks.base import Network


class Srcnn(Network):
    """9x9, 3x3 and 5x5 convolutions, on an image that already has its final size."""

    halo = 7

    def __init__(self, widths: tuple[PositiveInt, PositiveInt] = (64, 32)) -> None:
        super().__init__()
        first, second = widths
        # The study names no padding. With zeros, errors at the border would rule the loss on a patch.
        self.layers = nn.Sequential(
            nn.ReplicationPad2d(self.halo),
            nn.Conv2d(1, first, 9),
            nn.ReLU(),
            nn.Conv2d(first, second, 3),
            nn.ReLU(),
            nn.Conv2d(second, 1, 5),
        )

    def forward(self, hu: Tensor) -> Tensor:
        return self.layers(hu / 1000) * 1000
