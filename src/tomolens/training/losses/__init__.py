"""Losses. Each is a module that maps a `Pass` to one number; a recipe names it as `file.Class`."""

from collections.abc import Callable, Mapping
from functools import cached_property

from torch import Tensor, nn


class Pass:
    """One batch on its way through the modules. What several losses need is computed once."""

    def __init__(self, modules: Mapping[str, nn.Module] | nn.ModuleDict, batch: Mapping[str, Tensor]) -> None:
        self.modules = modules
        self.batch = batch
        self._memo: dict[str, Tensor] = {}

    @cached_property
    def stages(self) -> list[Tensor]:
        """The network's outputs, the final one last."""
        return self.modules["network"].stages(self.batch["input"])  # type: ignore[operator]

    @property
    def output(self) -> Tensor:
        return self.stages[-1]

    def once(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        if name not in self._memo:
            self._memo[name] = compute()
        return self._memo[name]
