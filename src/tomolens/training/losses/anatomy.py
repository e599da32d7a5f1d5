"""Losses on the two outputs of `AnatomyUNet`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from tomolens.training.losses import Pass


class Tissues(nn.Module):
    """Cross-entropy on lung and on bone, plus `dice` times one less the batch's soft Dice of bone.

    `lung`, `bone` and `weight` hold each block's 2x2 pixels as channels. A weight of 0 ignores a voxel.
    """

    def __init__(self, dice: float = 0.1) -> None:
        super().__init__()
        self.dice = dice

    def forward(self, step: Pass) -> Tensor:
        lung_logits, bone_logits = step.output.float().contiguous().chunk(2, 1)
        lung, bone, weight = (step.batch[name] for name in ("lung", "bone", "weight"))
        entropy = binary_cross_entropy_with_logits(lung_logits, lung, weight)
        entropy = entropy + binary_cross_entropy_with_logits(bone_logits, bone, weight)
        chance = torch.sigmoid(bone_logits) * weight
        # Keeps a batch with next to no bone from counting as much as the others.
        least = 0.005 * bone.numel()
        overlap = (2 * (chance * bone).sum() + least) / (chance.sum() + (bone * weight).sum() + least)
        return entropy + self.dice * (1 - overlap)


class Names(nn.Module):
    """Cross-entropy among the names from `first` up to `stop`, wherever the tissue is known to have one.

    `shares` gives the part of each coarse voxel that has each name.
    """

    def __init__(self, first: int, stop: int) -> None:
        super().__init__()
        self.among = slice(first, stop)

    def forward(self, step: Pass) -> Tensor:
        logits, shares = step.stages[0][:, self.among].float(), step.batch["shares"][:, self.among]
        return -(shares * logits.contiguous().log_softmax(1)).sum(1).mean()
