"""The optimisers that an update may name."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from tomolens.training.recipe import Update


def build_optimisers(update: Update, parameters: Iterable[nn.Parameter]) -> list[torch.optim.Optimizer]:
    """The trainer sets their rates before every step."""
    learned = [parameter for parameter in parameters if parameter.requires_grad]
    decay = update.weight_decay
    if update.optimiser == "sgd":
        return [torch.optim.SGD(learned, momentum=update.betas[0], weight_decay=decay)]
    if update.optimiser == "adam":
        return [torch.optim.AdamW(learned, betas=update.betas, weight_decay=decay)]
    rest = [parameter for parameter in learned if parameter.ndim < 2]
    return [
        Muon([parameter for parameter in learned if parameter.ndim >= 2], update.betas[0], decay),
        *([torch.optim.AdamW(rest, betas=update.betas, weight_decay=0)] if rest else []),
    ]


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al. 2024), scaled so that Adam's rates suit it.

    PyTorch's own takes no convolution kernels, and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, parameters: list[nn.Parameter], momentum: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                gradient = parameter.grad.flatten(1)
                velocity = self.state[parameter].setdefault("velocity", torch.zeros_like(gradient))
                velocity.lerp_(gradient, 1 - group["momentum"])
                direction = _orthogonalised(gradient.lerp(velocity, group["momentum"]))
                size = 0.2 * max(direction.shape) ** 0.5
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction.reshape(parameter.shape), alpha=group["lr"] * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
