"""The training loop: a schedule, checkpoints, and a watch for failure."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext

import numpy as np

from tomolens.core.parallel import track
from tomolens.datasets.sampling import Sampler
from tomolens.training.curves import Curves
from tomolens.training.export import as_model, load_tensors, save_tensors
from tomolens.training.learner import Learner
from tomolens.training.run_folder import Position, RunFolder
from tomolens.training.validation import TrainingFailed, Validation, watch_output

_POINTS = 100
# Scores on the way are skipped while they have taken more than this share of the time.
_VALIDATION_SHARE = 0.05

log = logging.getLogger(__name__)


class Trainer:
    """Runs a learner to the end of its recipe, from the folder's checkpoint if there is one.

    Args:
        rate: The learning rate that the schedule multiplies.
        overhead_seconds: Wall time outside the loop, which a budget in minutes must cover too.
    """

    def __init__(
        self,
        learner: Learner,
        sampler: Sampler,
        validation: Validation,
        folder: RunFolder,
        rate: float,
        overhead_seconds: float,
    ) -> None:
        self.learner, self.sampler, self.validation, self.folder = learner, sampler, validation, folder
        self.recipe, self.fabric, self.rate = learner.recipe, learner.fabric, rate
        self.clock = time.process_time if self.recipe.clock == "cpu" else time.monotonic
        self.steps = self.recipe.steps or math.ceil(
            (self.recipe.epochs or 0) * sampler.slices / self.recipe.batch
        )
        self.seconds = 60 * (self.recipe.minutes or 0)
        if self.recipe.clock == "wall":
            self.seconds = max(self.seconds - overhead_seconds, self.seconds / 2)
        self.position = Position()
        self._validation_seconds = 0.0
        if folder.checkpoint.exists():
            state, metadata = load_tensors(folder.checkpoint)
            learner.restore(state)
            self.position = Position.model_validate_json(metadata["position"])
            log.info("Resuming at step %d.", self.position.step)

    def run(self) -> None:
        leads, finished = self.fabric.is_global_zero, False
        with closing(Curves(self.folder, self.position)) if leads else nullcontext() as curves:
            try:
                for _ in track(self._points(curves), "Training", _POINTS):
                    pass
                finished = True
            finally:
                # While the folder holds an earlier run's model, it keeps that run's curves.
                if curves and (finished or not self.folder.has_model):
                    curves.write()

    def _points(self, curves: Curves | None) -> Iterator[None]:
        """Trains, yielding at each hundredth of the schedule."""
        position, saved_at = self.position, time.monotonic()
        fractions, factors = np.transpose(self.recipe.schedule)
        done = self._progress()
        yield from [None] * int(done * _POINTS)
        while done < 1:
            started, before = self.clock(), done
            rate = self.rate * float(np.interp(done, fractions, factors))
            losses = self.learner.step(position.step, done, rate, self.sampler.batch)
            position.step += 1
            position.seconds += self.clock() - started
            if bad := [name for name, value in losses.items() if not math.isfinite(value)]:
                raise TrainingFailed("diverged", f"the loss {bad[0]} is not finite at step {position.step}")
            done = self._progress()
            points = int(done * _POINTS) - int(before * _POINTS)
            if curves:
                curves.add({**losses, "rate": rate})
                if done < 1 and int(done * self.recipe.validations) > int(before * self.recipe.validations):
                    self._validate(curves, done)
                if points:
                    curves.make_point()
                if done >= 1 or time.monotonic() - saved_at >= self.recipe.checkpoint_seconds:
                    metadata = {"position": position.model_dump_json()}
                    save_tensors(self.folder.checkpoint, self.learner.state(), metadata)
                    saved_at = time.monotonic()
            yield from [None] * points

    def _progress(self) -> float:
        if self.steps:
            return self.position.step / self.steps
        # Every process must take the same step, so the leader's clock decides.
        return min(self.fabric.broadcast(self.position.seconds) / self.seconds, 1.0)

    def _validate(self, curves: Curves, done: float) -> None:
        message = f"{done:4.0%}  step {self.position.step}"
        if self._validation_seconds <= _VALIDATION_SHARE * self.position.seconds:
            started = self.clock()
            with watch_output(self.position.step):
                check = self.validation.check(as_model(self.learner.network, "in training", self.recipe.task))
            curves.add({f"validation/{name}": value for name, value in check.figures.items()})
            message += f"  {check.summary}"
            self._validation_seconds += self.clock() - started
            if self.recipe.clock == "wall":
                self.position.seconds += self.clock() - started
        log.info("%s", message)
