"""FCN-8s (Long et al. 2015) on VGG19, as Kim et al. (2017) used it for bone metastases."""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from tomolens.core.errors import TomolensError
from tomolens.networks.base import Network, conv

Five = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt, PositiveInt]

_CLASSES = 2
_WINDOW_HU, _MIDDLE_HU, _UNIT_HU = (-500, 1500), 100, 250


class BoneFcn(Network):
    """(batch, 1, rows, columns) HU to the log odds of a lesion in each pixel.

    That is the difference of the two classes, whose sigmoid is the paper's softmax. The paper counts only
    three further convolutions, so the pools are added as they are, with none to score them first.

    Args:
        widths, depths: The channels and the convolutions of each of the five blocks.
        head: The channels of the 7x7 and the 1x1 convolution that stand for VGG's dense layers.
        backbone: A VGG of timm's whose weights the blocks start from. Empty for random ones.
        discount: Taken off the log odds, except in training, where it changes nothing. Under a loss that
            weights lesions up, a briefly trained network would outline the whole skeleton as one.
    """

    multiple = smallest = 32

    def __init__(
        self,
        widths: Five = (64, 128, 256, 512, 512),
        depths: Five = (2, 2, 4, 4, 3),
        head: PositiveInt = 4096,
        backbone: str = "",
        discount: float = 0.0,
    ) -> None:
        super().__init__()
        self.discount = discount
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *_rectified(conv(before, width), *(conv(width, width) for _ in range(depth - 1))),
                nn.MaxPool2d(2),
            )
            for (before, width), depth in zip(pairwise((1, *widths)), depths, strict=True)
        )
        self.head = nn.Sequential(
            *_rectified(conv(widths[4], head, 7), conv(head, head, 1)), conv(head, _CLASSES, 1)
        )
        self.to_pool4 = _enlarging(_CLASSES, widths[3], 2)
        self.to_pool3 = _enlarging(widths[3], widths[2], 2)
        self.to_pixels = _enlarging(widths[2], _CLASSES, 8)
        if backbone:
            self._start_from(backbone)

    def forward(self, hu: Tensor) -> Tensor:
        return self.stages(hu)[0] - self.discount

    def stages(self, hu: Tensor) -> list[Tensor]:
        features, pools = (hu.clamp(*_WINDOW_HU) - _MIDDLE_HU) / _UNIT_HU, []
        for block in self.blocks:
            pools.append(features := block(features))
        features = self.to_pool4(self.head(features)) + pools[3]
        classes = self.to_pixels(self.to_pool3(features) + pools[2])
        return [classes[:, 1:] - classes[:, :1]]

    def _start_from(self, backbone: str) -> None:
        from tomolens.networks.backbones import vgg_features

        own = [layer for layer in self.blocks.modules() if isinstance(layer, nn.Conv2d)]
        theirs = [layer for layer in vgg_features(backbone, len(own)) if isinstance(layer, nn.Conv2d)]
        if [layer.out_channels for layer in own] != [layer.out_channels for layer in theirs]:
            raise TomolensError(
                f"The widths and depths of modules.network are not those of {backbone}. "
                "Match them, or start from random weights with modules.network.backbone=''."
            )
        for layer, source in zip(own, theirs, strict=True):
            # A grey slice is a photograph whose three colours are equal.
            weight = source.weight.sum(1, keepdim=True) if layer is own[0] else source.weight
            layer.load_state_dict({"weight": weight, "bias": source.bias})


def _rectified(*layers: nn.Conv2d) -> list[nn.Module]:
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return [part for layer in layers for part in (layer, nn.ReLU(inplace=True))]


def _enlarging(inputs: int, outputs: int, times: int) -> nn.ConvTranspose2d:
    """Starts as bilinear interpolation of a faint random mix of its channels."""
    layer = nn.ConvTranspose2d(inputs, outputs, 2 * times, times, times // 2)
    tent = 1 - (torch.arange(2 * times) + 0.5 - times).abs() / times
    weight = torch.randn(inputs, outputs, 1, 1) * 0.2 / inputs**0.5 * torch.outer(tent, tent)
    layer.load_state_dict({"weight": weight, "bias": torch.zeros(outputs)})
    return layer
