"""FSRCNN: Dong, Loy and Tang, ECCV 2016."""

from pydantic import PositiveInt
from torch import nn

from tomolens.networks.base import Enlarger, conv


class Fsrcnn(Enlarger):
    """Extraction, shrinking, mapping and expanding at low resolution, then a 9x9 transposed convolution."""

    def __init__(
        self,
        width: PositiveInt = 56,
        narrow: PositiveInt = 12,
        mappings: PositiveInt = 4,
        over_bicubic: bool = False,
    ) -> None:
        convolutions = [conv(1, width, 5), conv(width, narrow, 1)]
        convolutions += [*(conv(narrow, narrow) for _ in range(mappings)), conv(narrow, width, 1)]
        for layer in convolutions:
            nn.init.kaiming_normal_(layer.weight, a=0.25)
        enlarge = nn.ConvTranspose2d(width, 1, 9, stride=4, padding=3, output_padding=1)
        nn.init.normal_(enlarge.weight, std=0.001)
        activated = (part for layer in convolutions for part in (layer, nn.PReLU(layer.out_channels)))
        layers = [*activated, enlarge]
        super().__init__(layers, 4 + mappings, over_bicubic)
