"""Learning a dictionary of patches."""

from torch import Tensor, nn

from tomolens.training.losses import Pass


class Quantisation(nn.Module):
    """Spherical k-means: one less the cosine between each patch and its nearest atom."""

    def forward(self, step: Pass) -> Tensor:
        return 1 - step.modules["network"].matches(step.batch["input"]).amax(-1).mean()  # type: ignore[operator]
