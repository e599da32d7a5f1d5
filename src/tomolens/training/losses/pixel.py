"""Losses that compare pixels. Errors are divided by `unit_hu`, the HU that a paper's 0..1 range spans."""

import torch
from torch import Tensor, nn

from tomolens.training.losses import Pass


class _PixelLoss(nn.Module):
    """The mean of `cost` over the pixels that count, summed over the network's stages.

    With `window_hu`, both images are first clipped to it.
    """

    def __init__(self, unit_hu: float = 4096.0, window_hu: tuple[float, float] | None = None) -> None:
        super().__init__()
        self.unit_hu, self.window_hu = unit_hu, window_hu

    def cost(self, error: Tensor, step: Pass) -> Tensor:
        raise NotImplementedError

    def forward(self, step: Pass) -> Tensor:
        images, weight = [step.batch["target"], *step.stages], step.batch.get("weight", 1.0)
        target, *stages = [image.clamp(*self.window_hu) for image in images] if self.window_hu else images
        costs = [(self.cost((stage - target) / self.unit_hu, step) * weight).mean() for stage in stages]
        return torch.stack(costs).sum()


class Mse(_PixelLoss):
    def cost(self, error: Tensor, step: Pass) -> Tensor:
        return error.square()


class L1(_PixelLoss):
    def cost(self, error: Tensor, step: Pass) -> Tensor:
        return error.abs()


class Charbonnier(_PixelLoss):
    def __init__(self, unit_hu: float = 4096.0, epsilon: float = 1e-3) -> None:
        super().__init__(unit_hu)
        self.epsilon = epsilon

    def cost(self, error: Tensor, step: Pass) -> Tensor:
        return torch.sqrt(error.square() + self.epsilon**2)


class Smoothed(Charbonnier):
    """Of the error after a 3x3 mean in the plane, in which a noisy target's noise counts for little."""

    def cost(self, error: Tensor, step: Pass) -> Tensor:
        return super().cost(nn.functional.avg_pool2d(error, 3, 1, 1), step)


class Levelled(_PixelLoss):
    """Squared error relative to each patch's `error_hu`, so that the noisiest patches do not rule."""

    def __init__(self, floor_hu: float = 8.0) -> None:
        super().__init__(unit_hu=1.0)
        self.floor_hu = floor_hu

    def cost(self, error: Tensor, step: Pass) -> Tensor:
        return error.square() / (step.batch["error_hu"].square() + self.floor_hu**2)


class LostContrast(nn.Module):
    """The squared share of a faint lesion's contrast that is lost, between two paired patches' outputs.

    Squared error alone gladly trades a faint lesion for a smoother background. The loss fades where the
    noise is well above `noise_hu`, as such a lesion is then lost in the input already.
    """

    def __init__(self, noise_hu: float = 20.0) -> None:
        super().__init__()
        self.noise_hu = noise_hu

    def forward(self, step: Pass) -> Tensor:
        lesion = step.batch["lesion"][1:]
        kept = ((step.output[1:] - step.output[:-1]) * lesion).sum((1, 2, 3))
        whole = lesion.square().sum((1, 2, 3))
        visible = 1 / (1 + (step.batch["error_hu"][1:].flatten() / self.noise_hu).square())
        return (visible * ((whole - kept) / (whole + 1e-6)).square()).sum() / (whole > 0).sum().clamp(min=1)
