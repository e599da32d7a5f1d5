"""From a recipe and a folder of scans to a model folder."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric

from tomolens.core.errors import TomolensError, list_names
from tomolens.datasets.cache import release_files
from tomolens.datasets.patients import Subject, short_hash
from tomolens.datasets.sampling import DataSettings, Sampler
from tomolens.datasets.splits import Split, known_patients, patients_of, split_cohort
from tomolens.io.lock import folder_lock
from tomolens.io.names import expand_path
from tomolens.io.output import require_apart
from tomolens.models.card import Card
from tomolens.models.registry import METHODS
from tomolens.models.runtime import Model
from tomolens.training.export import load_tensors
from tomolens.training.learner import Learner, launch
from tomolens.training.publish import Start, publish
from tomolens.training.recipe import Recipe
from tomolens.training.run_folder import WEIGHTS_FILE, RunFolder, RunRecord
from tomolens.training.task_data import TaskData
from tomolens.training.trainer import Trainer
from tomolens.training.validation import TrainingFailed

# What export and the last validation take, kept back from a budget in minutes.
_FINISHING_SECONDS = 5.0

log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    task_data: TaskData,
    cohort: Sequence[Subject],
    out: Path,
    overwrite: bool = False,
    started: float | None = None,
) -> None:
    """Train, or carry on training, in `out`. A budget in minutes counts from `started`, a monotonic time."""
    started = started or time.monotonic()
    folder = RunFolder(out)
    settings = task_data.parse(recipe.data)
    split = split_cohort(task_data.usable(list(cohort), settings), recipe.split, patients_of(cohort))
    if not split.train:
        raise TomolensError(
            "No patient is left to train on: all are named for validation or testing, "
            "or lie in a folder called that."
        )
    folder.require_usable()
    if recipe.start_from not in ("", *METHODS):
        require_apart(out, [recipe.start_from])
    fabric = launch(recipe)
    if not fabric.is_global_zero:
        logging.getLogger("tomolens").setLevel(logging.ERROR)
    learner = Learner(recipe, fabric)
    _require_same_grid(learner, settings)
    start = _start_from(learner, split)
    parent, cache = start.card if start else None, recipe.cache or folder.cache
    fingerprints = [[series.fingerprint for series in side] for side in (split.train, split.validation)]
    record = RunRecord(recipe=recipe.portable(), data=short_hash(str(fingerprints).encode()))

    with folder_lock(folder.path) if fabric.is_global_zero else nullcontext(), _denormals_flushed():
        with fabric.rank_zero_first():
            if fabric.is_global_zero:
                folder.claim(record, overwrite)
            log.info("%s", _plan(recipe, split, parent, fabric))
            sampler = task_data.sampler(split.train, settings, cache, start.model if start else None)
            validation = task_data.validation(split, settings, cache)
            _require_fit(learner, sampler)
            if fabric.is_global_zero:
                folder.begin(record)
        log.info("Learning from %s.", sampler.description)
        rate = recipe.rate * (recipe.fine_tune_rate if parent else 1)
        overhead_seconds = time.monotonic() - started + _FINISHING_SECONDS
        try:
            trainer = Trainer(learner, sampler, validation, folder, rate, overhead_seconds)
            trainer.run()
            if fabric.is_global_zero:
                publish(trainer, settings, split, start)
                _end(folder, record.model_copy(update={"status": "finished"}))
        except TrainingFailed as failure:
            if fabric.is_global_zero:
                _end(folder, record.model_copy(update={"status": failure.kind, "message": str(failure)}))
            raise
    fabric.barrier()


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Tiny gradients otherwise slow a CPU many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _start_from(learner: Learner, split: Split) -> Start | None:
    """Load the weights to fine-tune, and return their model."""
    name = learner.recipe.start_from
    if not name:
        return None
    folder = (METHODS[name].shipped_folder if name in METHODS else None) or expand_path(name)
    card = Card.read(folder)
    try:
        learner.network.load_state_dict(load_tensors(folder / WEIGHTS_FILE)[0])
    except RuntimeError as error:
        raise TomolensError(
            f"The weights of {card.name} do not fit this recipe's network. Pass `from_scratch=True`."
        ) from error
    if seen := known_patients(split.test, card.training_keys):
        raise TomolensError(
            f"{card.name} was trained on the test patients {list_names(seen)}. Pass `from_scratch=True`."
        )
    if seen := known_patients(split.validation, card.training_keys):
        log.info("Note: %s was trained on %s, so validation flatters it.", card.name, list_names(seen))
    return Start(folder, card, Model.from_folder(folder))


def _require_same_grid(learner: Learner, settings: DataSettings) -> None:
    data_mm, network_mm = getattr(settings, "voxel_mm", None), learner.network.voxel_mm
    if data_mm and network_mm and tuple(data_mm) != tuple(network_mm):
        raise TomolensError(f"data.voxel_mm is {data_mm}, but modules.network.voxel_mm is {network_mm}.")


def _require_fit(learner: Learner, sampler: Sampler) -> None:
    """Settings that disagree would otherwise surface as an error from deep inside PyTorch."""
    batch, network = sampler.batch(np.random.default_rng(0), 1), learner.network
    side, wanted = batch["input"].shape[-1], batch["target"].shape[-1]
    if network.side:
        if side != network.side:
            raise TomolensError(f"This network needs data.patch to be {network.side}.")
        return
    if side * network.scale != wanted:
        raise TomolensError(
            f"The network enlarges {network.scale} times, but the data {wanted // side} times."
        )
    if any(size % network.multiple for size in batch["input"].shape[2:]) or side < network.smallest:
        multiple, smallest = network.multiple * network.scale, network.smallest * network.scale
        raise TomolensError(f"This network needs data.patch to be a multiple of {multiple}, from {smallest}.")


def _plan(recipe: Recipe, split: Split, parent: Card | None, fabric: Fabric) -> str:
    counts = (len(patients_of(side)) for side in (split.train, split.validation, split.test))
    start = f"Fine-tuning {parent.name}" if parent else f"Training {recipe.method} from scratch"
    return "{} on {}. Patients: {} to train, {} to validate, {} kept for testing.".format(
        start, fabric.device.type, *counts
    )


def _end(folder: RunFolder, record: RunRecord) -> None:
    folder.save(record)
    release_files()
    folder.drop_working_files()
