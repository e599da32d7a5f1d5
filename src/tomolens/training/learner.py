"""A recipe's modules, optimisers and losses, and the step that runs its updates."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pydantic import ValidationError, validate_call
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.settings import problems
from tomolens.networks.base import Network
from tomolens.training.losses import Pass
from tomolens.training.optimisers import build_optimisers
from tomolens.training.recipe import Part, Recipe, Update


def launch(recipe: Recipe) -> Fabric:
    """One device, or under torchrun one for each of its processes."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = next(name for name in available if available[name]) if recipe.device == "auto" else recipe.device
    if not available[device]:
        raise TomolensError(f"The recipe asks for the device {device}, but PyTorch finds none.")
    on_cuda = recipe.precision == "bf16-on-cuda" and device == "cuda" and torch.cuda.is_bf16_supported(False)
    local = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    world = int(os.environ.get("WORLD_SIZE", 1))
    fabric = Fabric(
        accelerator=device,
        strategy="ddp" if world > 1 else "auto",
        devices=local,
        # Named, or Fabric would take a SLURM or MPI job's several tasks for processes of this run.
        plugins=TorchElasticEnvironment() if TorchElasticEnvironment.detect() else LightningEnvironment(),
        num_nodes=world // local,
        precision="bf16-mixed" if on_cuda or recipe.precision == "bf16" else "32-true",
    )
    fabric.launch()
    return fabric


def build_part(part: Part, package: str, key: str) -> nn.Module:
    """The class `part.kind` of `tomolens.<package>`, made with the part's other keys."""
    try:
        kind = resolve_name(f"tomolens.{package}.{part.kind}")
    except (ImportError, AttributeError, ValueError) as error:
        raise TomolensError(f"{key}.kind: tomolens.{package} has no {part.kind}.") from error
    built = kind.__new__(kind)
    try:
        validate_call(kind.__init__)(built, **(part.model_extra or {}))
    except ValidationError as error:
        raise TomolensError(f"The recipe is not valid: {problems(error, f'{key}.')}.") from error
    return built


def build_modules(recipe: Recipe) -> nn.ModuleDict:
    torch.manual_seed(recipe.seed)
    parts = recipe.modules.items()
    return nn.ModuleDict({name: build_part(part, "networks", f"modules.{name}") for name, part in parts})


@dataclass
class _BuiltUpdate:
    name: str
    settings: Update
    parameters: list[nn.Parameter]
    optimisers: list[torch.optim.Optimizer]
    losses: dict[str, nn.Module]


class Learner:
    """Runs updates, and never learns which task they serve."""

    def __init__(self, recipe: Recipe, fabric: Fabric) -> None:
        self.recipe, self.fabric = recipe, fabric
        self.modules = self._placed(build_modules(recipe))
        self.updates = [self._built(name, update) for name, update in recipe.updates.items()]
        self._thread_pools = ThreadpoolController()

    @property
    def network(self) -> Network:
        network = self.modules["network"]
        assert isinstance(network, Network)
        return network

    def step(
        self,
        number: int,
        done: float,
        rate: float,
        draw: Callable[[np.random.Generator, int], dict[str, Array]],
    ) -> dict[str, float]:
        """Run every update once, on batches from `draw`, and return each loss.

        Its randomness depends only on the seed and `number`. `done` is the share of the schedule behind it.
        """
        rng = np.random.default_rng([self.recipe.seed, number, self.fabric.global_rank])
        torch.manual_seed(int(rng.integers(2**62)))
        size = -(-self.recipe.batch // self.fabric.world_size)
        self.modules.train()
        losses = {}
        for update in self.updates:
            terms = update.settings.losses
            active = [name for name in update.losses if terms[name].during[0] <= done < terms[name].during[1]]
            # Freezing the rest spares their gradients, and a critic's update the generator's graph.
            for other in self.updates:
                for parameter in other.parameters:
                    parameter.requires_grad_(other is update)
            for _ in range(update.settings.repeat if active else 0):
                # Once woken by a sampler, BLAS's threads would spin and take the cores from the update.
                with self._thread_pools.limit(limits=1, user_api="blas"):
                    arrays = draw(rng, size)
                batch = {key: torch.from_numpy(a).to(self.fabric.device) for key, a in arrays.items()}
                losses.update(self._run(update, active, batch, rate * update.settings.rate_scale))
        return losses

    def state(self) -> dict[str, Tensor]:
        """Weights and optimiser state, flat."""
        state = {f"modules/{key}": value for key, value in self.modules.state_dict().items()}
        for prefix, optimiser in self._optimisers().items():
            for index, values in optimiser.state_dict()["state"].items():
                state.update({f"{prefix}/{index}/{key}": value for key, value in values.items()})
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(f"{prefix}/"): v for k, v in state.items() if k.startswith(f"{prefix}/")}

        self.modules.load_state_dict(under("modules"))
        for prefix, optimiser in self._optimisers().items():
            saved: dict[int, dict[str, Tensor]] = {}
            for key, value in under(prefix).items():
                index, name = key.split("/")
                saved.setdefault(int(index), {})[name] = value
            optimiser.load_state_dict({**optimiser.state_dict(), "state": saved})

    def _run(
        self, update: _BuiltUpdate, active: list[str], batch: dict[str, Tensor], rate: float
    ) -> dict[str, float]:
        step = Pass(self.modules, batch)
        with self.fabric.autocast():
            terms = {name: update.losses[name](step).float() for name in active}
        total = torch.stack(
            [term * update.settings.losses[name].weight for name, term in terms.items()]
        ).sum()
        self.modules.zero_grad()
        total.backward()
        values = torch.stack(list(terms.values())).detach()
        if self.fabric.world_size > 1:
            # Averaged here, as DistributedDataParallel cannot follow a gradient penalty or shared modules.
            self._average([values, *(p.grad for p in update.parameters if p.grad is not None)])
        if update.settings.clip:
            nn.utils.clip_grad_norm_(update.parameters, update.settings.clip)
        for optimiser in update.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
        return {f"{update.name}/{name}": value for name, value in zip(terms, values.tolist(), strict=True)}

    def _average(self, tensors: list[Tensor]) -> None:
        flat: Any = self.fabric.all_reduce(torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def _built(self, name: str, update: Update) -> _BuiltUpdate:
        modules = [self.modules[module] for module in update.modules or [name]]
        parameters = [p for module in modules for p in module.parameters() if p.requires_grad]
        losses = {
            key: self._placed(build_part(term, "training.losses", f"updates.{name}.losses.{key}"))
            for key, term in update.losses.items()
            if term.weight > 0
        }
        if not losses:
            raise TomolensError(f"updates.{name} has no loss with a weight above 0.")
        return _BuiltUpdate(name, update, parameters, build_optimisers(update, parameters), losses)

    def _placed(self, module: Any) -> Any:
        # Channels-last convolutions are much faster on a CPU.
        volumes = any(parameter.ndim == 5 for parameter in module.parameters())
        last = torch.channels_last_3d if volumes else torch.channels_last
        layout = torch.contiguous_format if self.fabric.device.type == "mps" else last
        return module.to(self.fabric.device, memory_format=layout)

    def _optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {
            f"optimisers/{update.name}/{number}": optimiser
            for update in self.updates
            for number, optimiser in enumerate(update.optimisers)
        }
