"""MSRGAN's distance-transform loss.

Its formula is lost from the text, which says that each pixel's distance to the nearest zero pixel
sharpens contours and leaves the background alone. We read that as the mean squared difference between
the distance transforms of the output's tissue and the target's.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.training.losses import Pass


def distance_transform(mask: Tensor, reach: int) -> Tensor:
    """The number of erosions that each pixel survives, up to `reach`.

    For a mask of 0 and 1 this is the chessboard distance to the nearest 0. For a soft mask it is
    differentiable, which the usual algorithms are not.
    """
    layers = [mask]
    for _ in range(reach - 1):
        layers.append(-F.max_pool2d(-layers[-1], 3, 1, 1))
    return torch.stack(layers).sum(0)


class DistanceTransform(nn.Module):
    """Tissue is what lies above `threshold_hu`, with an edge `softness_hu` wide."""

    def __init__(
        self, threshold_hu: float = -400, softness_hu: PositiveFloat = 100, reach: PositiveInt = 4
    ) -> None:
        super().__init__()
        self.threshold_hu, self.softness_hu, self.reach = threshold_hu, softness_hu, reach

    def forward(self, step: Pass) -> Tensor:
        images = (step.output, step.batch["target"])
        masks = (torch.sigmoid((hu - self.threshold_hu) / self.softness_hu) for hu in images)
        made, wanted = (distance_transform(mask, self.reach) / self.reach for mask in masks)
        return F.mse_loss(made, wanted)
