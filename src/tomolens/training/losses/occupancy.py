"""A loss on the share of each voxel that a lesion takes, which also holds their sum to its volume."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from tomolens.training.losses import Pass

_SPACE = (2, 3, 4)
# In voxels. It keeps the smallest lesions, and channels that are empty, from ruling the gradient.
_LEAST_VOLUME = 8.0


class Occupancy(nn.Module):
    """Cross-entropy for each voxel of the lesion's surface, plus `volume` times the error of its log volume.

    The first channel is the whole lesion. The others are parts of it, and count `parts` times as much.
    Where the batch's `exact` is 0 the outline was drawn, and its volume counts `drawn` times as much.
    """

    def __init__(self, volume: float = 2.0, parts: float = 0.6, drawn: float = 0.25) -> None:
        super().__init__()
        self.volume, self.parts, self.drawn = volume, parts, drawn

    def forward(self, step: Pass) -> Tensor:
        logits, target, weight = step.output.float(), step.batch["target"], step.batch["weight"]
        seen = weight > 0
        true, found = ((share * seen).sum(_SPACE) for share in (target, torch.sigmoid(logits)))
        surface = 5 * (true[:, :1] + _LEAST_VOLUME) ** (2 / 3)
        entropy = binary_cross_entropy_with_logits(logits, target, weight, reduction="none").sum(_SPACE)
        # A part's floor grows with the whole, so that a speck in a large lesion matters little.
        floor = _LEAST_VOLUME + 0.03 * (true[:, :1] - true)
        error = smooth_l1_loss((found + floor).log(), (true + floor).log(), reduction="none", beta=0.05)
        trust = torch.where(step.batch["exact"] > 0, 1.0, self.drawn)[:, None]
        each = (entropy / surface + self.volume * trust * error).mean(0)
        return each[0] + self.parts * each[1:].sum()
