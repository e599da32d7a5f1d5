"""A dense loss on a logit for each voxel, with `target` and `weight` as in `voxels`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from tomolens.training.losses import Pass


class Balanced(nn.Module):
    """Cross-entropy in which a lesion counts as the root of its size, so that small ones are not drowned.

    A lesion of `usual` voxels adds its mean loss, and each of its voxels counts as `boost` of the background.
    Unlike a loss on the hardest background alone, it cannot be met early by one flat answer for all bone.
    """

    def __init__(self, usual: float = 200.0, boost: float = 4.0) -> None:
        super().__init__()
        self.usual, self.boost = usual, boost

    def forward(self, step: Pass) -> Tensor:
        logits = step.output.flatten(1).float()
        numbers, weight = step.batch["target"].flatten(1).long(), step.batch["weight"].flatten(1)
        sizes = logits.new_zeros(len(logits), int(numbers.max()) + 1).scatter_add(1, numbers, weight)
        shares = (self.usual * (sizes + 8)).rsqrt()
        shares[:, 0] = 1 / (self.usual * self.boost)
        losses = softplus(torch.where(numbers > 0, -logits, logits))
        return (losses * weight * shares.gather(1, numbers)).sum() / len(logits)
