"""The whole assessment of one process, at several doses, beside the unprocessed image."""

import logging
from collections.abc import Sequence

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.models.runtime import Model
from tomolens.studies.quality.anatomy import Anatomy
from tomolens.studies.quality.phantom import Phantom
from tomolens.studies.quality.process import Process
from tomolens.studies.quality.results import Pair, Quality
from tomolens.tasks import TASKS
from tomolens.tasks.base import ImageJob, Job

logger = logging.getLogger(__name__)

DOSES = (1.0, 0.5, 0.25)
IMAGES = 64
_LOWEST_DOSE = 0.05
_IMAGE_LIMITS = (4, 1000)


def measure_quality(
    process: Process,
    name: str,
    scan: Scan | None = None,
    doses: Sequence[float] = DOSES,
    images: int = IMAGES,
) -> Quality:
    """Measure `process` on the phantom, and in the anatomy of `scan` if there is one.

    Args:
        process: A denoiser, or an upscaler that divides the pixels by a whole number. It is given
            stacks of unrelated slices, so it must treat each by itself.
        doses: Fractions of the phantom's full dose, and of the scan's own.
        images: Noisy images of the phantom: half to train the observer and half to test it.
    """
    if not doses or not all(_LOWEST_DOSE <= dose <= 1 for dose in doses):
        raise TomolensError(f"Each dose is a fraction of the full dose, from {_LOWEST_DOSE} to 1.")
    if not _IMAGE_LIMITS[0] <= images <= _IMAGE_LIMITS[1]:
        raise TomolensError(
            f"The number of images must lie between {_IMAGE_LIMITS[0]} and {_IMAGE_LIMITS[1]}."
        )
    anatomy = None if scan is None else Anatomy(scan)
    phantom = Phantom(images)
    notes = dict.fromkeys(() if scan is None else scan.notes)

    def with_notes(given: Scan) -> Scan:
        output = process(given)
        notes.update(dict.fromkeys(output.notes))
        return output

    on_phantom, in_anatomy = {}, {}
    for dose in sorted(set(doses), reverse=True):
        logger.info("Measuring at %g%% dose", 100 * dose)
        on_phantom[dose] = Pair(phantom.measure(_unchanged, dose), phantom.measure(with_notes, dose))
        if anatomy:
            noisy = anatomy.at_dose(dose)
            in_anatomy[dose] = Pair(anatomy.measure(_unchanged, noisy), anatomy.measure(with_notes, noisy))
    return Quality(name, on_phantom, in_anatomy, tuple(notes))


def process_of(model: Model, **settings: float) -> ImageJob:
    """A model that turns a scan into another, as its command runs it with these `settings`."""
    job = TASKS[model.task].job if model.task in TASKS else Job
    if not issubclass(job, ImageJob):
        raise TomolensError(f"{model.name} is for {model.task}; quality measures denoisers and upscalers.")
    if unknown := [name for name in settings if name not in job.options()]:
        raise TomolensError(f"`{unknown[0]}` is not a setting of {model.name}, which is for {model.task}.")
    return job(model=model, **settings)  # type: ignore[call-arg]


def describe_settings(job: Job) -> str:
    """Such as "like-dose 4"; empty if the job has none."""
    settings = {name: value for name, value in job.settings().items() if value is not None}
    return ", ".join(f"{name.replace('_', '-')} {value:g}" for name, value in settings.items())


def name_of(job: Job) -> str:
    """Its model and settings, such as "denoise (like-dose 4)"."""
    name, settings = job.models()[0].name, describe_settings(job)
    return f"{name} ({settings})" if settings else name


def _unchanged(scan: Scan) -> Scan:
    return scan
