"""GAN-CIRCLE's losses, which train the module `reverse` to undo `network`. Errors are in 1,000 HU."""

from torch import Tensor, nn
from torch.nn import functional as F

from tomolens.training.losses import Pass, adversarial

_UNIT_HU = 1000


def _reversed(step: Pass) -> Tensor:
    return step.once("reversed", lambda: step.modules["reverse"](step.batch["target"]))


class _LowResolution(adversarial.Adversarial):
    """Turns an adversarial loss on the reverse generator's images."""

    def images(self, step: Pass) -> tuple[Tensor, Tensor]:
        return step.batch["input"], _reversed(step)


class Fool(_LowResolution, adversarial.Fool): ...


class Judge(_LowResolution, adversarial.Judge): ...


class GradientPenalty(_LowResolution, adversarial.GradientPenalty): ...


class Cycle(nn.Module):
    """There and back, in both directions, should return the image."""

    def forward(self, step: Pass) -> Tensor:
        low = F.l1_loss(step.modules["reverse"](step.output), step.batch["input"])
        high = F.l1_loss(step.modules["network"](_reversed(step)), step.batch["target"])
        return (low + high) / _UNIT_HU


class Identity(nn.Module):
    """Neither generator should change what the low resolution already shows.

    The paper feeds each generator its own output's kind of image, which needs equal sizes. Across sizes,
    we compare block means.
    """

    def forward(self, step: Pass) -> Tensor:
        low = step.batch["input"]
        shrunk = F.adaptive_avg_pool2d(step.output, (low.shape[2], low.shape[3]))
        return (F.l1_loss(shrunk, low) + F.l1_loss(_reversed(step), low)) / _UNIT_HU


class JointVariation(nn.Module):
    """The joint sparsifying transform: total variation of the output, and of its error."""

    def __init__(self, share: float = 0.5) -> None:
        super().__init__()
        self.share = share

    def forward(self, step: Pass) -> Tensor:
        own, error = (
            image.diff(dim=2).abs().mean() + image.diff(dim=3).abs().mean()
            for image in (step.output, step.batch["target"] - step.output)
        )
        return (self.share * own + (1 - self.share) * error) / _UNIT_HU
