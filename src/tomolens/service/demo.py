"""Every task on generated phantoms, with no download and no input."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import several
from tomolens.core.findings import Detection
from tomolens.core.grids import with_pixels, with_slices
from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.io.reading import read
from tomolens.io.writing import write_into
from tomolens.metrics.froc import match
from tomolens.metrics.image import psnr
from tomolens.report.drawing import before_after_png
from tomolens.report.overview_picture import Plane, Tile, overview_png
from tomolens.report.page import REPORT_FILE
from tomolens.simulate.dose import simulate
from tomolens.simulate.phantom import body_phantom
from tomolens.tasks.bones import Bones
from tomolens.tasks.bones.phantom import LESIONS, spine_phantom
from tomolens.tasks.denoise import Denoise
from tomolens.tasks.nodules import Nodules
from tomolens.tasks.nodules.phantom import NODULES, chest_phantom
from tomolens.tasks.upscale import Upscale

PICTURE, BEFORE_AFTER = "demo.png", "before-after.png"
FOLDERS = ("denoised", "upscaled", "nodules", "bones")
TO_OPEN = (PICTURE, BEFORE_AFTER, *(f"{name}/{REPORT_FILE}" for name in FOLDERS))
_SOFT_TISSUE_HU, _LUNG_HU, _BONE_HU = (-160, 240), (-1100, 400), (-250, 850)

_log = logging.getLogger(__name__)


def run_demo(folder: Path) -> None:
    """Fill an empty folder, and log each task's result against what its phantom is known to hold."""
    denoised, upscaled, nodules, bones = outs = [folder / name for name in FOLDERS]
    for out in outs:
        out.mkdir()
    body = _saved(body_phantom(), folder / "phantom.nii.gz")
    tiles = [_denoise(body, denoised), _upscale(body, upscaled), _nodules(nodules), _bones(bones)]
    (folder / PICTURE).write_bytes(overview_png(tiles, "Generated phantoms, with each finding's score"))
    _log.info(
        "PSNR is of the middle slice against the noise-free phantom, over -160..240 HU.\n"
        "Phantoms are easier than patients: `tomolens models` gives the scores on real scans."
    )


def _denoise(truth: Scan, out: Path) -> Tile:
    low = _saved(simulate(truth, dose=0.25), out.with_name("low-dose.nii.gz"))
    clean = Denoise().write(low, out)

    known, before, after = (scan.slice(len(truth) // 2) for scan in (truth, low, clean))
    labels = ("Simulated quarter dose", "Denoised")
    out.with_name(BEFORE_AFTER).write_bytes(before_after_png(before, after, labels))
    liver = np.s_[130:370, 60:300]
    planes = [
        Plane(label, hu[liver], truth.geometry.pixel_mm, 165, _SOFT_TISSUE_HU)
        for label, hu in zip(labels, (before, after), strict=True)
    ]
    return _logged(Tile("Denoise", _gain(known, before, after), planes))


def _upscale(truth: Scan, out: Path) -> Tile:
    slices, rows, columns = np.floor_divide(truth.geometry.shape, (2, 4, 4)).tolist()
    coarse = Scan(
        with_slices(with_pixels(truth.geometry, (rows, columns)), slices),
        truth.hu.reshape(slices, 2, rows, 4, columns, 4).mean((1, 3, 5)),
    )
    slice_mm, middle = truth.geometry.spacing_mm[0], len(truth) // 2
    fine = Upscale((), 4, slice_mm).write(_saved(coarse, out.with_name("coarse.nii.gz")), out)
    cubic = Upscale(("bicubic", "cubic"), 4, slice_mm)(coarse)

    known, before, after = (scan.slice(middle) for scan in (truth, cubic, fine))
    labels = (f"{coarse.geometry.pixel_mm[0]:.1f} mm pixels, interpolated", "Upscaled four times")
    planes = [
        Plane(label, hu[230:420, 160:350], truth.geometry.pixel_mm, 130, (-200, 650))
        for label, hu in zip(labels, (before, after), strict=True)
    ]
    return _logged(Tile("Upscale", _gain(known, before, after), planes))


def _nodules(out: Path) -> Tile:
    chest = _saved(chest_phantom(slices=24), out.with_name("chest.nii.gz"))
    found = Nodules().write(chest, out)
    plane = _outlined(found, "All slices, projected", lambda values: values.max(0), (1, 2), 156, _LUNG_HU)
    return _logged(Tile("Lung nodules", _tally(found, NODULES), [plane]))


def _bones(out: Path) -> Tile:
    spine = _saved(spine_phantom(), out.with_name("spine.nii.gz"))
    found = Bones().write(spine, out)
    index, _, column = np.rint(spine.geometry.to_index(LESIONS[0].position_mm)).astype(int)
    planes = [
        _outlined(found, "Sagittal", lambda values: values[::-1, :, column], (0, 1), 120, _BONE_HU),
        _outlined(found, "Axial", lambda values: values[index], (1, 2), 120, _BONE_HU),
    ]
    return _logged(Tile("Bone lesions", _tally(found, LESIONS), planes))


def _saved(scan: Scan, path: Path) -> Scan:
    """Each task reads its input from a file, on which the user can then try the command."""
    write_into(scan, path)
    return read(path)


def _gain(known: Hu, before: Hu, after: Hu) -> str:
    return f"PSNR {psnr(known, before):.1f} dB before, {psnr(known, after):.1f} dB after"


def _tally(found: Detection, annotations: Sequence[Annotation]) -> str:
    findings = found.findings
    outcome = match([one.position_mm for one in findings], [one.score or 0 for one in findings], annotations)
    hits, false = np.count_nonzero(outcome.hit_by >= 0), len(outcome.false)
    return f"Found {hits} of the {len(annotations)} put in, with {several(false, 'false positive')}"


def _outlined(
    found: Detection,
    label: str,
    view: Callable[[Array], Array],
    axes: tuple[int, int],
    height_mm: float,
    window_hu: tuple[float, float],
) -> Plane:
    """`view` makes an image of a volume, with the volume's `axes` running down and across."""
    down_mm, across_mm = (found.scan.geometry.spacing_mm[axis] for axis in axes)
    outlines = [
        (view(found.mask.labels == one.label), f"{one.type} {one.score:.2f}") for one in found.findings
    ]
    return Plane(label, view(found.scan.hu), (down_mm, across_mm), height_mm, window_hu, outlines)


def _logged(tile: Tile) -> Tile:
    _log.info("%-14s%s.", f"{tile.title}:", tile.result)
    return tile
