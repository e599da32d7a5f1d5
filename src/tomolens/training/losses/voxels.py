"""Losses on a logit for each voxel. `target` numbers the lesions from 1, and a `weight` of 0 leaves out."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from tomolens.training.losses import Pass


class Lesions(nn.Module):
    """Cross-entropy as a detector is judged: each lesion counts once, whatever its size, against the
    `hardest` voxels of each patch's background, which count `background` times.
    """

    def __init__(self, hardest: int = 16, background: float = 2.0) -> None:
        super().__init__()
        self.hardest, self.background = hardest, background

    def forward(self, step: Pass) -> Tensor:
        logits = step.output.flatten(1).float()
        numbers, weight = step.batch["target"].flatten(1).long(), step.batch["weight"].flatten(1)
        sizes = logits.new_zeros(len(logits), int(numbers.max()) + 1).scatter_add(
            1, numbers, (weight > 0).float()
        )
        inside = (numbers > 0) & (weight > 0)
        missed = (softplus(-logits[inside]) * (weight / sizes.gather(1, numbers))[inside]).sum()
        false = (softplus(logits) * weight * (numbers == 0)).topk(self.hardest).values.mean(1).sum()
        return (missed + self.background * false) / len(logits)


class Outline(nn.Module):
    """One less each patch's soft Dice, plus `entropy` times the mean cross-entropy.

    `within` names the array of the batch that weights it.
    """

    def __init__(self, entropy: float = 4.0, within: str = "weight") -> None:
        super().__init__()
        self.entropy, self.within = entropy, within

    def forward(self, step: Pass) -> Tensor:
        logits, weight = step.output.flatten(1).float(), step.batch[self.within].flatten(1)
        target, chance = step.batch["target"].flatten(1).clamp(max=1), torch.sigmoid(logits)
        dice = (2 * (chance * target * weight).sum(1) + 1) / (((chance + target) * weight).sum(1) + 1)
        entropy = binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
        return 1 - dice.mean() + self.entropy * entropy / weight.sum().clamp(min=1)
