"""The two sides of a GAN. A critic takes 0..1 images and returns one unbounded number for each."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from tomolens.training.losses import Pass
from tomolens.training.losses.windowed import Windowed

Form = Literal["wasserstein", "logistic"]


class Adversarial(Windowed):
    """Args:
    form: `logistic` puts the critic's output through a sigmoid and takes the cross-entropy.
    critic: The module that judges.
    """

    def __init__(
        self,
        form: Form = "wasserstein",
        critic: str = "critic",
        window_hu: tuple[float, float] = (-1024, 3072),
    ) -> None:
        super().__init__(window_hu)
        self.form, self.critic = form, critic

    def images(self, step: Pass) -> tuple[Tensor, Tensor]:
        """The real images and the generated ones, in HU."""
        return step.batch["target"], step.output

    def cost(self, step: Pass, hu: Tensor, as_real: bool) -> Tensor:
        verdict = step.modules[self.critic](self.shown(hu)) * (-1 if as_real else 1)
        return (F.softplus(verdict) if self.form == "logistic" else verdict).mean()


class Fool(Adversarial):
    """The generator's side."""

    def forward(self, step: Pass) -> Tensor:
        return self.cost(step, self.images(step)[1], as_real=True)


class Judge(Adversarial):
    """The critic's side."""

    def forward(self, step: Pass) -> Tensor:
        real, generated = self.images(step)
        return self.cost(step, real, as_real=True) + self.cost(step, generated.detach(), as_real=False)


class GradientPenalty(Adversarial):
    """Holds the critic's slope near 1 between real and generated images (Gulrajani et al. 2017)."""

    def forward(self, step: Pass) -> Tensor:
        real, generated = (self.shown(image).detach() for image in self.images(step))
        mixed = torch.lerp(real, generated, torch.rand_like(real[:, :1, :1, :1])).requires_grad_()
        (slope,) = torch.autograd.grad(step.modules[self.critic](mixed).sum(), mixed, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()
