"""The functions that `import tomolens` offers. Each returns its result whole, in memory."""

import logging
import time
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tomolens.core.errors import TomolensError, require_extra
from tomolens.core.findings import Detection, Mask
from tomolens.core.scan import Scan
from tomolens.io.names import expand_path
from tomolens.io.output import require_apart, staged_output
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks.bones import Bones
from tomolens.tasks.denoise import Denoise
from tomolens.tasks.measure import Measure
from tomolens.tasks.nodules import Nodules
from tomolens.tasks.sharpen import Sharpen
from tomolens.tasks.simulate import Simulate
from tomolens.tasks.upscale import Upscale

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tomolens.core.arrays import Array
    from tomolens.datasets.cohort import Data
    from tomolens.tasks.anatomy.inference import AnatomyMask

_log = logging.getLogger(__name__)


def denoise(
    scan: Scan, model: ModelChoice = None, strength: float | None = None, like_dose: float | None = None
) -> Scan:
    """Remove noise.

    Args:
        scan: The scan, which is not changed.
        model: A method's name, a run's folder or a `Model`. By default it is the shipped denoiser.
        strength: In place of `like_dose`, the share of the model's change to make: from 0, which returns
            the input's values exactly, to 1, which is smoothest.
        like_dose: Leave the noise of a scan with this many times the dose, from 1 to 16. The default is 4.

    Returns:
        The denoised scan, on the same grid. Its `notes` say if the model is not meant for such a scan.

    Raises:
        TomolensError: The values are not HU, a setting is out of range, or the model is no denoiser.

    Example:
        >>> clean = tl.denoise(tl.read("study/"), like_dose=2)
    """
    return Denoise(model, strength, like_dose).run(_checked(scan))


def sharpen(scan: Scan, model: ModelChoice = None, strength: float = 1.0) -> Scan:
    """Make edges sharper on the same grid, without adding noise.

    Args:
        scan: The scan, which is not changed.
        model: A method's name, a run's folder or a `Model`. By default it is the shipped sharpener.
        strength: The share of the model's change to make, from 0, which keeps the input's values, to 1.

    Returns:
        The sharpened scan.

    Raises:
        TomolensError: The values are not HU, `strength` is out of range, or the model is no sharpener.

    Example:
        >>> sharp = tl.sharpen(tl.read("study/"))
    """
    return Sharpen(model, strength).run(_checked(scan))


def upscale(
    scan: Scan,
    scale: int | None = None,
    slice_mm: float | None = None,
    model: ModelChoice | Sequence[ModelChoice] = None,
    sharpen: bool = False,
) -> Scan:
    """Make pixels smaller, slices thinner, or both.

    Args:
        scan: The scan, which is not changed.
        scale: 2 or 4 times the rows and columns. It is 2 if `slice_mm` is not given either.
        slice_mm: The new slice thickness.
        model: A model in place of the default for its direction, or a list with one for each direction.
        sharpen: First undo part of the scanner's blur, as `sharpen` does.

    Returns:
        The scan on a finer grid over the same extent.

    Raises:
        TomolensError: The values are not HU, `slice_mm` is no thinner than the slices, or the result would
            be too large.

    Example:
        >>> thin = tl.upscale(tl.read("study/"), slice_mm=1.0)
    """
    return Upscale(model, scale, slice_mm, sharpen).run(_checked(scan))


def simulate_dose(scan: Scan, dose: float = 0.25, seed: int = 0) -> Scan:
    """Add the noise that a scan would have at a lower dose.

    Args:
        scan: The scan, which is not changed.
        dose: A fraction of the scan's own dose, from 0.01 to 1.
        seed: The same seed gives the same noise.

    Returns:
        The noisier scan, on the same grid.

    Raises:
        TomolensError: The values are not HU, or a setting is out of range.

    Example:
        >>> quarter = tl.simulate_dose(tl.read("study/"), dose=0.25)
    """
    return Simulate(dose, seed).run(_checked(scan))


def find_nodules(
    scan: Scan,
    model: ModelChoice = None,
    min_score: float | None = None,
    *,
    anatomy: Mask | str | PathLike[str] | None = None,
    prior: Scan | None = None,
    prior_findings: Detection | str | PathLike[str] | None = None,
    days: float | None = None,
) -> Detection:
    """Find, outline and measure the nodules in the lungs.

    Args:
        scan: The scan, which is not changed.
        model: A method's name, a run's folder or a `Model`, in place of the shipped one.
        min_score: The threshold, from 0 to 1. By default it is the model's own.
        anatomy: This scan's anatomy, such as TotalSegmentator's output, in place of Tomolens's own.
        prior: An earlier scan of this patient. Each finding then has a `change`.
        prior_findings: That scan's result, or its folder. By default its lesions are found again.
        days: The days from the earlier scan to this one. By default they come from the scans' dates.

    Returns:
        The findings, the highest score first, with their mask and notes.

    Raises:
        TomolensError: The scan shows no lung, has too thick slices, or cannot be compared with `prior`.

    Example:
        >>> volumes_mm3 = [one.volume_mm3 for one in tl.find_nodules(tl.read("study/")).findings]
    """
    job = Nodules(min_score, model, anatomy, prior=prior, prior_findings=prior_findings, days=days)
    return job.run(_checked(scan))


def find_bone_lesions(
    scan: Scan,
    model: ModelChoice = None,
    min_score: float | None = None,
    *,
    anatomy: Mask | str | PathLike[str] | None = None,
    prior: Scan | None = None,
    prior_findings: Detection | str | PathLike[str] | None = None,
    days: float | None = None,
) -> Detection:
    """Find, outline and measure lytic, sclerotic and mixed lesions in the skeleton.

    Args:
        scan: The scan, which is not changed.
        model: A method's name, a run's folder or a `Model`, in place of the shipped one.
        min_score: The threshold, from 0 to 1. By default it is the model's own.
        anatomy: This scan's anatomy, such as TotalSegmentator's output, in place of Tomolens's own.
        prior: An earlier scan of this patient. Each finding then has a `change`.
        prior_findings: That scan's result, or its folder. By default its lesions are found again.
        days: The days from the earlier scan to this one. By default they come from the scans' dates.

    Returns:
        The findings, the highest score first, with their mask and notes.

    Raises:
        TomolensError: The scan shows no bone, has too thick slices, or cannot be compared with `prior`.

    Example:
        >>> burden_mm3 = tl.find_bone_lesions(tl.read("study/")).total_volume_mm3
    """
    job = Bones(min_score, model, anatomy, prior=prior, prior_findings=prior_findings, days=days)
    return job.run(_checked(scan))


def find_anatomy(scan: Scan, model: ModelChoice = None) -> "AnatomyMask":
    """Label the lobes of the lungs and the parts of the skeleton.

    Args:
        scan: Any part of the trunk or the limbs. It is not changed.
        model: A run's folder or a `Model`, in place of the shipped one.

    Returns:
        A `Mask` on the scan's grid, with the `names` of its labels, and `notes` on what the scan cuts off.

    Raises:
        TomolensError: The values are not HU.

    Example:
        >>> spine = tl.find_anatomy(tl.read("study/")).labels == 6
    """
    from tomolens.tasks.anatomy import FindAnatomy

    job = FindAnatomy(model)
    return job(job.check(_checked(scan)))


def measure(
    scan: Scan,
    mask: "Mask | Array | str | PathLike[str] | None" = None,
    kind: str | None = None,
    *,
    review: str | PathLike[str] | None = None,
    points: "ArrayLike | str | PathLike[str] | None" = None,
    segment: str | Sequence[str] = (),
    result: Detection | str | PathLike[str] | None = None,
    anatomy: Mask | str | PathLike[str] | None = None,
    prior: Scan | None = None,
    prior_findings: Detection | str | PathLike[str] | None = None,
    days: float | None = None,
) -> Detection:
    """Measure the lesions that a reader outlined, pointed at or reviewed.

    Args:
        scan: The scan that they lie in.
        mask: A NIfTI, NRRD, DICOM SEG or RTSTRUCT file, a `Mask`, or an array in the shape of `scan.hu`.
        kind: "nodule" or "bone". A review or a corrected result says it already.
        review: A review.json, from the viewer or from a report.
        points: Lesions to outline: a CSV file, or rows of x, y, z in LPS mm and perhaps a diameter.
        segment: The names of the mask's segments to measure. By default all are.
        result: The findings that `mask` corrects, or their folder. By default the folder that holds `mask`.
        anatomy: Labels such as TotalSegmentator's, from which each lesion's location is told.
        prior: An earlier scan of this patient. Each finding then has a `change`.
        prior_findings: That scan's result, or its folder. By default its lesions are found again.
        days: The days from the earlier scan to this one. By default they come from the scans' dates.

    Returns:
        The findings. Those that the reader left alone keep their labels, measures and tracking UIDs.

    Raises:
        TomolensError: The mask, the review or a point is not of this scan.

    Example:
        >>> scan = tl.read("study/")
        >>> measured = tl.measure(scan, tl.find_nodules(scan).mask, kind="nodule")
    """
    # A job's fields are typed as the command line gives them, but it takes objects in memory too.
    given: dict[str, Any] = {
        "review": review,
        "mask": mask,
        "points": points,
        "segment": segment,
        "result": result,
    }
    job = Measure(**given, kind=kind, anatomy=anatomy, prior=prior, prior_findings=prior_findings, days=days)
    return job.run(_checked(scan))


def write(scan: Scan | Detection | Mask, out: str | PathLike[str], overwrite: bool = False) -> Path:
    """Write a scan, a mask, or the findings in a scan. The output appears whole or not at all.

    Args:
        scan: What to write.
        out: One image file, if it has an image suffix; for findings, that is their mask. Otherwise it is a
            folder. A scan goes in `dicom/` if it came from DICOM, and in `image.nii.gz` if not. Findings
            get every file that their command writes.
        overwrite: Replace what Tomolens wrote there before. Files that anyone has changed since are kept.

    Returns:
        The path of `out`.

    Raises:
        TomolensError: `out` is in use, lies in the scan's own source, or cannot be written.

    Example:
        >>> folder = tl.write(tl.read("study/"), "copy/")
    """
    from tomolens.io import masks, writing

    if isinstance(scan, Mask):
        return masks.write_mask(scan, out, overwrite)
    if not isinstance(scan, Detection):
        return writing.write(_checked(scan), out, overwrite)
    from tomolens.report.detections import write_detection

    with staged_output(out, overwrite, writing.inputs_of(scan.scan)) as staged:
        written = write_detection(scan, staged)
    for note in written.notes[len(scan.notes) :]:
        _log.warning("Note: %s", note)
    return expand_path(out)


def train(
    recipe: str | Path,
    data: "Data",
    out: str | Path,
    *,
    minutes: float | None = None,
    from_scratch: bool = False,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Model:
    """Train a model in the folder `out`, or carry on with the unfinished run there.

    It needs the train extra.

    Args:
        recipe: A method's name, or a TOML file that changes its recipe.
        data: One or more folders or CSV files of scans.
        out: The run's folder.
        minutes: A time budget for the whole run, in place of the recipe's length.
        from_scratch: Start from fresh weights, where the recipe would fine-tune a shipped model.
        preset: A named group of settings, such as "small".
        settings: Recipe keys to change, such as `{"rate": 1e-4, "data.patch": 64}`.
        overwrite: Replace a run that is already in `out`. Its model stays until the new one is finished.

    Returns:
        The run's model. That is the starting model if fine-tuning did not beat it.

    Raises:
        TomolensError: The extra is missing, the recipe or the data cannot be used, or training diverged.

    Example:
        >>> mine = tl.train("denoise", data="study/", out="runs/quick", minutes=10)
    """
    started = time.monotonic()
    from tomolens.datasets.cohort import data_paths
    from tomolens.tasks import task_data_for
    from tomolens.training.recipe import load_recipe, shorthands

    require_extra("train", "torch", "lightning_fabric")
    chosen = load_recipe(recipe, {**shorthands(minutes, preset, from_scratch), **(settings or {})})
    require_apart(expand_path(out), data_paths(data))
    task_data = task_data_for(chosen.task, chosen.method)
    cohort = task_data.open(data)
    from tomolens.training.train import train

    train(chosen, task_data, cohort, expand_path(out), overwrite, started)
    return load_model(expand_path(out))


def _checked(scan: Scan) -> Scan:
    """An array and a path are the two things that a notebook is likely to hold in place of a scan."""
    if isinstance(scan, Scan):
        return scan
    is_path = isinstance(scan, str | PathLike)
    way = "tl.read(path)" if is_path else "tl.Scan.from_array(hu, spacing_mm=(slice, row, column))"
    raise TomolensError(f"This needs a Scan, not {type(scan).__name__}. Make one with {way}.")
