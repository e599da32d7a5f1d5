"""Losses for a classifier of patches."""

import torch
from torch import Tensor, nn

from tomolens.training.losses import Pass


class CrossEntropy(nn.Module):
    """Of one logit a patch, against targets moved `smoothing` away from 0 and 1."""

    def __init__(self, smoothing: float = 0.0) -> None:
        super().__init__()
        self.smoothing = smoothing

    def forward(self, step: Pass) -> Tensor:
        target = step.batch["target"].clamp(self.smoothing, 1 - self.smoothing)
        return nn.functional.binary_cross_entropy_with_logits(step.output, target)


class NormPenalty(nn.Module):
    """The sum of the network's absolute weights to the `power` 1 or 2. Biases are free."""

    def __init__(self, power: int) -> None:
        super().__init__()
        self.power = power

    def forward(self, step: Pass) -> Tensor:
        weights = [parameter for parameter in step.modules["network"].parameters() if parameter.ndim > 1]
        return torch.stack([weight.abs().pow(self.power).sum() for weight in weights]).sum()
