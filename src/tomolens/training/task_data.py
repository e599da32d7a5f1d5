"""What a task gives the trainer and `evaluate`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.settings import problems
from tomolens.datasets.cohort import Data
from tomolens.datasets.sampling import DataSettings, Sampler
from tomolens.datasets.splits import Split
from tomolens.models.runtime import Model
from tomolens.report.blocks import Figure, Table
from tomolens.training.validation import Validation


@dataclass(frozen=True)
class Scores:
    """Models scored on the same patients: the tables to print, the other tables, and figures on demand."""

    overview: list[Table]
    details: list[Table]
    figures: Callable[[], list[Figure]]
    notes: Sequence[str] = ()
    conclusion: Sequence[str] = ()


class TaskData:
    """A cohort is a list of the task's own kind of `Subject`, and `settings` a recipe's `[data]` table."""

    settings: type[DataSettings]

    def parse(self, data: Mapping[str, Any]) -> DataSettings:
        try:
            return self.settings.model_validate(data)
        except ValidationError as error:
            raise TomolensError(f"The recipe is not valid: {problems(error, 'data.')}.") from error

    def open(self, data: Data) -> list[Any]:
        """The cohort under `--data`."""
        raise NotImplementedError

    def usable(self, cohort: list[Any], settings: Any) -> list[Any]:
        """The part of a cohort that the task can learn from."""
        return cohort

    def sampler(self, cohort: list[Any], settings: Any, cache: Path, parent: Model | None = None) -> Sampler:
        """Training batches. `parent` is the model being fine-tuned, whose mistakes are worth showing."""
        raise NotImplementedError

    def validation(self, split: Split[Any], settings: Any, cache: Path) -> Validation:
        raise NotImplementedError

    def score(self, models: Mapping[str, Model], cohort: list[Any]) -> Scores:
        """For `evaluate`. Detectors and models that make images need none, since they share theirs."""
        raise NotImplementedError
