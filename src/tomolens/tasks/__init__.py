"""The table of tasks, which the command line, batches, the node, the viewer, training and evaluation read.

A task is one folder beside this file and one row here. docs/architecture.md says how to add one.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from tomolens.core.concepts import BONE, LUNG, SOFT_TISSUE, Concept
from tomolens.core.errors import TomolensError
from tomolens.tasks.anatomy import FindAnatomy
from tomolens.tasks.base import Task
from tomolens.tasks.bones import Bones
from tomolens.tasks.denoise import Denoise
from tomolens.tasks.measure import Measure
from tomolens.tasks.nodules import Nodules
from tomolens.tasks.sharpen import Sharpen
from tomolens.tasks.simulate import Simulate
from tomolens.tasks.upscale import Upscale

if TYPE_CHECKING:
    from tomolens.training.task_data import TaskData

_ROWS = (
    Task("denoise", "Denoising", Denoise, SOFT_TISSUE, training={"denoise": "denoise.patches:DENOISE"}),
    Task("sharpen", "Sharpening", Sharpen, SOFT_TISSUE, training={"sharpen": "sharpen.patches:SHARPEN"}),
    Task(
        "upscale",
        "Upscaling",
        Upscale,
        SOFT_TISSUE,
        training={"upscale": "upscale.pixel_data:PIXELS", "upscale-slices": "upscale.slice_data:SLICES"},
    ),
    Task(
        "nodules",
        "Lung nodules",
        Nodules,
        LUNG,
        lesion=("nodule", Concept("27925004", "SCT", "Nodule"), Concept("39607008", "SCT", "Lung")),
        training={
            "nodules": "nodules.detector_training:NODULES",
            "nodule-masses": "nodules.mass_training:MASSES",
            "nodule-patches": "nodules.classifier_training:PATCHES",
            "nodule-outline": "nodules.outliner_training:OUTLINE",
        },
    ),
    Task(
        "bones",
        "Bone lesions",
        Bones,
        BONE,
        lesion=("bone lesion", Concept("52988006", "SCT", "Lesion"), Concept("272673000", "SCT", "Bone")),
        training={"bones": "bones.detector_training:BONES", "bone-fcn": "bones.fcn_training:FCN"},
    ),
    Task("anatomy", "Anatomy", FindAnatomy, SOFT_TISSUE, training={"anatomy": "anatomy.training:ANATOMY"}),
    Task("measure", "Measured lesions", Measure, SOFT_TISSUE),
    Task("simulate", "Simulated low dose", Simulate, SOFT_TISSUE),
)
TASKS = {task.name: task for task in _ROWS}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise TomolensError(f"There is no task '{name}'. The tasks are {', '.join(TASKS)}.")
    return TASKS[name]


def is_detector(model_task: str) -> bool:
    """Whether a model with this `task` in its card finds lesions in whole scans."""
    return model_task in TASKS and TASKS[model_task].lesion is not None


def detector_for(kind: str) -> Task:
    """The task that finds this kind of lesion, named in full ("bone lesion") or in short ("bone")."""
    detectors = {task.kind.name: task for task in TASKS.values() if task.lesion}
    for name, task in detectors.items():
        if kind in (name, name.split()[0]):
            return task
    kinds = " or ".join(name.split()[0] for name in detectors)
    raise TomolensError(f"The kind of lesion is {kinds}, not '{kind}'.")


def task_data_for(model_task: str, method: str = "") -> "TaskData":
    """What trains and scores a kind of model. `model_task` is the `task` of its card or recipe."""
    homes = {name: home for task in TASKS.values() for name, home in task.training.items()}
    return resolve_name(f"{__name__}.{homes.get(method) or homes[model_task]}")
