"""The bone metastasis FCN's answer to lesions that fill a five-hundredth of a slice."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from tomolens.training.losses import Pass


class AreaWeighted(nn.Module):
    """Cross-entropy in which each class of a slice is weighted by the other's share of that slice's area."""

    def forward(self, step: Pass) -> Tensor:
        logits, lesion = step.output.flatten(1).float(), step.batch["target"].flatten(1) > 0
        share = lesion.float().mean(1, keepdim=True)
        return (softplus(torch.where(lesion, -logits, logits)) * torch.where(lesion, 1 - share, share)).mean()
