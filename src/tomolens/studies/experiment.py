"""A folder of runs that resumes, and outlives the runs that fail."""

import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomolens.core.errors import TomolensError, require_extra
from tomolens.datasets.patients import short_hash
from tomolens.io.output import write_atomically
from tomolens.models.runtime import Model
from tomolens.report.blocks import Block
from tomolens.report.results import write_results
from tomolens.tasks import TASKS, task_data_for
from tomolens.training.recipe import Recipe, load_recipe
from tomolens.training.run_folder import RunFolder

_MARKER = "experiment.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunResult:
    """A run's model or, with a `status` other than "finished", why there is none."""

    status: str
    model: Model | None = None
    message: str = ""
    folder: RunFolder | None = None


class Experiment:
    """Trains variants from fresh weights under `out/runs`, with `settings` applied to every one.

    `cohort` is what their task's `TaskData` opens.
    """

    def __init__(self, cohort: list[Any], out: Path, settings: Mapping[str, Any]) -> None:
        require_extra("train", "torch", "lightning_fabric")
        if out.is_file() or (not (out / _MARKER).exists() and any(out.glob("*"))):
            raise TomolensError(
                f"{out} is not empty and holds no experiment to resume. Choose another folder."
            )
        self.cohort, self.out, self.settings = cohort, out, settings

    def recipe(self, name: str | Path, changes: Mapping[str, Any] | None = None) -> Recipe:
        fresh = {"start_from": "", "cache": str(self.out / "cache")}
        return load_recipe(name, {**fresh, **self.settings, **(changes or {})})

    def run(self, label: str, recipe: Recipe) -> RunResult:
        """Train, resume or just load the run. Equal recipes share one run, whatever their labels."""
        from tomolens.training.train import train

        folder = self._folder(recipe)
        name = folder.path.name
        write_atomically(self.out / _MARKER, b'{"format_version": 1}\n')
        record = folder.record()
        if record is None or record.status == "unfinished":
            log.info("%s, in %s", label, folder.path)
            try:
                train(recipe, task_data_for(recipe.task, recipe.method), self.cohort, folder.path)
            # PyTorch reports exhausted memory, and a setting that its layers cannot take, in these ways.
            except (TomolensError, RuntimeError, MemoryError, ValueError) as error:
                log.warning("%s failed: %s", label, error)
                record = folder.record()
                return RunResult(record.status if record and record.message else "failed", message=str(error))
        elif record.status != "finished":
            return RunResult(record.status, message=record.message)
        return RunResult("finished", Model.from_folder(folder.path), f"runs/{name}", folder)

    def _folder(self, recipe: Recipe) -> RunFolder:
        """Named by what decides the result, so that a changed setting can never meet a stale run."""
        stem, fingerprints = (
            re.sub(r"[^a-z0-9]+", "-", recipe.method),
            [one.fingerprint for one in self.cohort],
        )
        # An earlier release may have had the method under another task, which is part of the name.
        identities = [
            str([recipe.portable() | {"task": task}, fingerprints]) for task in (recipe.task, *TASKS)
        ]
        paths = [self.out / "runs" / f"{stem}-{short_hash(one.encode())[:8]}" for one in identities]
        return RunFolder(next((path for path in paths if path.exists()), paths[0]))

    def finish(self, title: str, blocks: Sequence[Block]) -> None:
        from tomolens.datasets.cache import release_files

        write_results(self.out, title, blocks)
        release_files()
        shutil.rmtree(self.out / "cache", ignore_errors=True)


def finished_models(outcomes: Mapping[str, RunResult]) -> dict[str, Model]:
    """The models of the runs that gave one. Refused if none did."""
    models = {label: outcome.model for label, outcome in outcomes.items() if outcome.model}
    if not models:
        raise TomolensError(f"Every run failed. The first: {next(iter(outcomes.values())).message}")
    return models
