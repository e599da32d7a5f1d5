"""From a recipe and a folder of scans to a model folder."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from lightning_fabric import Fabric

from tomolens.core.errors import TomolensError
from tomolens.datasets.cache import release_files
from tomolens.datasets.cohort import Series
from tomolens.datasets.patients import credit_for, short_hash
from tomolens.datasets.sampling import Sampler
from tomolens.datasets.splits import Split, known_patients, patients_of, split_cohort
from tomolens.io.output import write_atomically
from tomolens.models.card import CARD_FILE, NETWORK_FILE, Card, ScanRange, Score
from tomolens.models.registry import METHODS
from tomolens.models.runtime import Model, OnnxFunction
from tomolens.training.export import load_tensors, preprocessing_of, save_tensors, to_onnx
from tomolens.training.kits import KITS
from tomolens.training.learner import Learner, launch
from tomolens.training.recipe import Recipe
from tomolens.training.run_folder import LOCK_FILE, WEIGHTS_FILE, Position, RunFolder, RunRecord
from tomolens.training.trainer import Trainer
from tomolens.training.validation import TrainingFailed, Validation

# What export and the last validation take, kept back from a budget in minutes.
_FINISHING_SECONDS = 5.0

log = logging.getLogger(__name__)


def train(
    recipe: Recipe, cohort: list[Series], out: Path, overwrite: bool = False, started: float | None = None
) -> None:
    """Train, or carry on training, in `out`. A budget in minutes counts from `started`, a monotonic time."""
    started = started or time.monotonic()
    kit, folder = KITS[recipe.task], RunFolder(out)
    settings = kit.parse(recipe.data)
    split = split_cohort(kit.usable(cohort, settings), recipe.split)
    if not split.train:
        raise TomolensError("No patient is left to train on: all are marked for validation or testing.")
    folder.require_usable()
    fabric = launch(recipe)
    if not fabric.is_global_zero:
        logging.getLogger("tomolens").setLevel(logging.ERROR)
    learner = Learner(recipe, fabric)
    parent = _start_from(learner, split)
    fingerprints = [[series.fingerprint for series in side] for side in (split.train, split.validation)]
    record = RunRecord(recipe=recipe.portable(), data=short_hash(str(fingerprints).encode()))

    with _locked(folder) if fabric.is_global_zero else nullcontext(), _denormals_flushed():
        with fabric.rank_zero_first():
            if fabric.is_global_zero:
                folder.claim(record, overwrite)
            log.info("%s", _plan(recipe, split, parent, fabric))
            sampler = kit.sampler(split.train, settings, recipe.cache or folder.cache)
        log.info("Learning from %s.", sampler.description)
        validation = Validation(kit, split, settings)
        rate = recipe.rate * (recipe.fine_tune_rate if parent else 1)
        overhead_seconds = time.monotonic() - started + _FINISHING_SECONDS
        try:
            position = Trainer(learner, sampler, validation, folder, rate, overhead_seconds).run()
            if fabric.is_global_zero:
                _publish(
                    learner, folder, validation, split, parent, _effort(learner, sampler, position, parent)
                )
                _end(folder, record.model_copy(update={"status": "finished"}))
        except TrainingFailed as failure:
            if fabric.is_global_zero:
                _end(folder, record.model_copy(update={"status": failure.kind, "message": str(failure)}))
            raise
    fabric.barrier()


@contextmanager
def _locked(folder: RunFolder) -> Iterator[None]:
    folder.path.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder.path / LOCK_FILE, blocking=False):
            yield
    except Timeout as error:
        raise TomolensError(f"Another process is training in {folder.path}.") from error


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Tiny gradients otherwise slow a CPU many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _start_from(learner: Learner, split: Split) -> Card | None:
    """Load the weights to fine-tune, and return their card."""
    name = learner.recipe.start_from
    if not name:
        return None
    folder = (METHODS[name].shipped_folder if name in METHODS else None) or Path(name)
    card = Card.read(folder)
    try:
        learner.network.load_state_dict(load_tensors(folder / WEIGHTS_FILE)[0])
    except RuntimeError as error:
        raise TomolensError(
            f"The weights of {card.name} do not fit this recipe's network. Pass --from-scratch."
        ) from error
    if seen := known_patients(split.test, card.training_keys):
        raise TomolensError(
            f"{card.name} was trained on the test patients {', '.join(seen)}. Pass --from-scratch."
        )
    if seen := known_patients(split.validation, card.training_keys):
        log.info("Note: %s was trained on %s, so validation flatters it.", card.name, ", ".join(seen))
    return card


def _plan(recipe: Recipe, split: Split, parent: Card | None, fabric: Fabric) -> str:
    counts = (len(patients_of(side)) for side in (split.train, split.validation, split.test))
    start = f"Fine-tuning {parent.name}" if parent else f"Training {recipe.method} from scratch"
    return "{} on {}. Patients: {} to train, {} to validate, {} kept for testing.".format(
        start, fabric.device.type, *counts
    )


def _effort(learner: Learner, sampler: Sampler, position: Position, parent: Card | None) -> str:
    recipe, fabric = learner.recipe, learner.fabric
    start = f"{parent.training} Then fine-tuned" if parent else "Trained from scratch"
    preset = f" with the {recipe.preset} preset" if recipe.preset else ""
    minutes = f"{position.seconds / 60:.1f} minutes" + (" of CPU time" if recipe.clock == "cpu" else "")
    parameters = sum(parameter.numel() for parameter in learner.network.parameters())
    return (
        f"{start}{preset} on {sampler.description}: {parameters:,} parameters, {position.step:,} steps of "
        f"{recipe.batch} patches, {minutes} on {fabric.world_size} x {fabric.device.type}."
    )


def _publish(
    learner: Learner,
    folder: RunFolder,
    validation: Validation,
    split: Split,
    parent: Card | None,
    effort: str,
) -> None:
    """Write the model, the card last: it is what makes the folder a model."""
    recipe, network = learner.recipe, learner.network
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise TrainingFailed("diverged", "its weights are not finite")
    graph = to_onnx(network)
    check = validation.check(
        Model(recipe.method, recipe.task, OnnxFunction(graph), preprocessing_of(network))
    )
    check.require_sound()
    card = _card(learner, split, parent, effort, validation.scores(check), hashlib.sha256(graph).hexdigest())
    save_tensors(folder.path / WEIGHTS_FILE, network.state_dict())
    write_atomically(folder.path / NETWORK_FILE, graph)
    write_atomically(folder.path / CARD_FILE, card.model_dump_json(indent=2).encode() + b"\n")
    log.info("Finished: PSNR %.2f dB (before: %.2f).", check.psnr, check.input_psnr)


def _card(
    learner: Learner, split: Split, parent: Card | None, effort: str, scores: list[Score], sha256: str
) -> Card:
    recipe = learner.recipe
    grids = [series.best.geometry for series in split.train]
    pixels = [mm for grid in grids for mm in grid.pixel_mm]
    thicknesses = [grid.thickness_mm or grid.spacing_mm[0] for grid in grids]
    patients, keys = set(patients_of(split.train)), {key for series in split.train for key in series.keys}
    if parent:
        pixels += parent.meant_for.pixel_mm
        thicknesses += parent.meant_for.thickness_mm
        patients.update(parent.training_patients)
        keys.update(parent.training_keys)
    suffix = "-fine-tuned" if parent else f"-{recipe.preset}" if recipe.preset else "-trained"
    return Card(
        name=recipe.name or recipe.method + suffix,
        task=recipe.task,
        method=recipe.method,
        summary=METHODS[recipe.method].summary,
        preprocessing=preprocessing_of(learner.network),
        meant_for=ScanRange(pixel_mm=_span(pixels), thickness_mm=_span(thicknesses)),
        training_patients=sorted(patients),
        validation_patients=patients_of(split.validation),
        training_keys=sorted(keys),
        training=effort,
        recipe=recipe.portable(),
        scores=scores,
        credit=credit_for(patients),
        sha256=sha256,
    )


def _span(values: list[float]) -> tuple[float, float]:
    return round(min(values), 2), round(max(values), 2)


def _end(folder: RunFolder, record: RunRecord) -> None:
    folder.save(record)
    release_files()
    folder.drop_working_files()
