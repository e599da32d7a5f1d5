"""The end of a run: the exported model, checked and compared with the one it started from, with its card."""

import hashlib
import logging
import shutil
from pathlib import Path
from typing import NamedTuple

from tomolens.datasets.patients import credit_for
from tomolens.datasets.sampling import DataSettings
from tomolens.datasets.splits import Split, patients_of
from tomolens.io.output import write_atomically
from tomolens.models.card import CARD_FILE, NETWORK_FILE, Card, ScanRange
from tomolens.models.registry import METHODS
from tomolens.models.runtime import Model, OnnxFunction
from tomolens.training.export import preprocessing_of, save_tensors, to_onnx
from tomolens.training.run_folder import MODEL_FILES, WEIGHTS_FILE
from tomolens.training.trainer import Trainer
from tomolens.training.validation import TrainingFailed, Validation, Verdict, watch_output

log = logging.getLogger(__name__)


class Start(NamedTuple):
    """The model that a run fine-tunes."""

    folder: Path
    card: Card
    model: Model


def publish(trainer: Trainer, settings: DataSettings, split: Split, start: Start | None) -> None:
    """Make the run's folder a model: the new one, unless that failed to beat the one it started from."""
    recipe, network, folder = trainer.recipe, trainer.learner.network, trainer.folder
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise TrainingFailed("diverged", "its weights are not finite")
    graph, preprocessing = to_onnx(network), preprocessing_of(network)
    with watch_output(trainer.position.step):
        verdict = trainer.validation.conclude(
            Model(recipe.method, recipe.task, OnnxFunction(graph), preprocessing)
        )
    card = _card(trainer, settings, split, start.card if start else None, verdict, graph)
    log.info("Finished: %s.", verdict.summary)
    is_beaten = start is None or recipe.keep == "last" or _beats(verdict, start, trainer.validation)
    if not split.validation:
        log.warning(
            "Note: no patient was held out, so these scores come from the scans that it trained on. They "
            "flatter the new model, which may be worse on other patients. To find out, put some patients "
            "in a folder called validation."
        )

    shutil.rmtree(folder.set_aside, ignore_errors=True)
    home = folder.path if is_beaten else folder.set_aside
    save_tensors(home / WEIGHTS_FILE, network.state_dict())
    write_atomically(home / NETWORK_FILE, graph)
    write_atomically(home / CARD_FILE, card.model_dump_json(indent=2).encode() + b"\n")
    if start and not is_beaten:
        for name in MODEL_FILES:
            write_atomically(folder.path / name, (start.folder / name).read_bytes())
        log.warning(
            "Note: fine-tuning did not beat %s, so the run keeps that model. The fine-tuned one is in %s.",
            start.card.name,
            folder.set_aside,
        )


def _beats(verdict: Verdict, start: Start, validation: Validation) -> bool:
    try:
        before = validation.conclude(start.model)
    except TrainingFailed:
        return True
    log.info("On the same data, %s, which it started from: %s.", start.card.name, before.summary)
    return verdict.merit > before.merit


def _card(
    trainer: Trainer,
    settings: DataSettings,
    split: Split,
    parent: Card | None,
    verdict: Verdict,
    graph: bytes,
) -> Card:
    recipe = trainer.recipe
    patients = {*patients_of(split.train), *(parent.training_patients if parent else ())}
    keys = set(parent.training_keys if parent else ()).union(*(subject.keys for subject in split.train))
    suffix = "fine-tuned" if parent else recipe.preset or "trained"
    credit = credit_for({*patients, *patients_of(split.validation)})
    return Card(
        name=recipe.name or f"{recipe.method}-{suffix}",
        task=recipe.task,
        method=recipe.method,
        summary=METHODS[recipe.method].summary,
        preprocessing=preprocessing_of(trainer.learner.network),
        decision=verdict.decision,
        calibration=dict(verdict.calibration),
        meant_for=_meant_for(settings, split, parent),
        training_patients=sorted(patients),
        validation_patients=patients_of(split.validation),
        training_keys=sorted(keys),
        training=_effort(trainer, parent),
        recipe=recipe.portable(),
        scores=verdict.scores,
        credit=list(dict.fromkeys([*credit, *(parent.credit if parent else ())])),
        sha256=hashlib.sha256(graph).hexdigest(),
    )


def _meant_for(settings: DataSettings, split: Split, parent: Card | None) -> ScanRange:
    voxels = [subject.voxel_mm for subject in split.train]
    targets = _range([mm for voxel in voxels for mm in voxel[1:]], [voxel[0] for voxel in voxels])
    ranges = [
        settings.input_range(targets),
        *([parent.meant_for] if parent else []),
    ]
    return _range([mm for r in ranges for mm in r.pixel_mm], [mm for r in ranges for mm in r.thickness_mm])


def _range(pixels_mm: list[float], thicknesses_mm: list[float]) -> ScanRange:
    pixel_mm, thickness_mm = ((round(min(mm), 2), round(max(mm), 2)) for mm in (pixels_mm, thicknesses_mm))
    return ScanRange(pixel_mm=pixel_mm, thickness_mm=thickness_mm)


def _effort(trainer: Trainer, parent: Card | None) -> str:
    recipe, fabric, position = trainer.recipe, trainer.fabric, trainer.position
    start = f"{parent.training} Then fine-tuned" if parent else "Trained from scratch"
    preset = f" with the {recipe.preset} preset" if recipe.preset else ""
    minutes = f"{position.seconds / 60:.1f} minutes" + (" of CPU time" if recipe.clock == "cpu" else "")
    parameters = sum(parameter.numel() for parameter in trainer.learner.network.parameters())
    return (
        f"{start}{preset} on {trainer.sampler.description}: {parameters:,} parameters, "
        f"{position.step:,} steps of {recipe.batch} patches, "
        f"{minutes} on {fabric.world_size} x {fabric.device.type}."
    )
