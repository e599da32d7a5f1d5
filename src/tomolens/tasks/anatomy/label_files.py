"""Anatomy that a user brings: TotalSegmentator's output, or a result of `tomolens anatomy`."""

import json
import re
from os import PathLike
from pathlib import Path

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.findings import Mask
from tomolens.core.parallel import ordered_map, track
from tomolens.core.scan import Scan
from tomolens.io.masks import read_mask
from tomolens.io.names import MASK_FILE, expand_path, image_suffix
from tomolens.tasks.anatomy import NAMES_FILE
from tomolens.tasks.anatomy.structures import LOBES, group_of

_SIDES = ("left", "right")
_SPINE = [
    f"vertebrae_{part}{n}" for part, count in (("L", 5), ("T", 12), ("C", 7)) for n in range(count, 0, -1)
]
_PAIRED = [
    f"{bone}_{side}" for bone in ("humerus", "scapula", "clavicula", "femur", "hip") for side in _SIDES
]
_RIBS = [f"rib_{side}_{number}" for side in _SIDES for number in range(1, 13)]
# The lobes and bones of the task "total" in TotalSegmentator 2, for a label map that has lost its names.
TOTAL_NAMES = {
    **dict(enumerate(LOBES, 10)),
    **dict(enumerate(["sacrum", "vertebrae_S1", *_SPINE], 25)),
    **dict(enumerate(_PAIRED, 69)),
    **dict(enumerate(["skull", *_RIBS, "sternum"], 91)),
}


def read_labels(path: str | PathLike[str], scan: Scan) -> Mask:
    """A label map of `scan` with its names, or a folder that holds a mask for each structure.

    Names come from the file itself, or from a JSON file beside it: `labels.json`, or one with its own name.
    With neither, the numbers are taken to be TotalSegmentator's.
    """
    file = expand_path(path)
    if file.is_dir():
        if not (file / MASK_FILE).is_file():
            return _read_folder(file, scan)
        file = file / MASK_FILE
    mask = read_mask(file, scan)
    names = mask.names or _names_in_header(file) or _names_beside(file) or TOTAL_NAMES
    return Mask(mask.labels, mask.geometry, names)


def version_of(path: str | PathLike[str]) -> tuple[object, ...]:
    """Changes when any file does that `read_labels` would read."""
    file = expand_path(path).absolute()
    files = sorted(file.iterdir()) if file.is_dir() else [file, *_name_tables(file)]
    return file, *((one.name, one.stat().st_mtime_ns) for one in files if one.exists())


def _read_folder(folder: Path, scan: Scan) -> Mask:
    images = [path for path in sorted(folder.iterdir()) if image_suffix(path)]
    files = [path for path in images if group_of(_stem(path))]
    if not files:
        raise TomolensError(f"{folder} holds no mask of a lobe or a bone, such as sternum.nii.gz.")
    labels = np.zeros(scan.geometry.shape, np.min_scalar_type(len(files)))
    masks = ordered_map(lambda path: read_mask(path, scan).labels > 0, files)
    for label, inside in enumerate(track(masks, "Read labels", len(files)), 1):
        labels[inside] = label
    return Mask(labels, scan.geometry, dict(enumerate(map(_stem, files), 1)))


def _stem(path: Path) -> str:
    return path.name[: len(path.name) - len(image_suffix(path) or path.suffix)]


def _names_in_header(file: Path) -> dict[int, str]:
    """TotalSegmentator lists them as XML, in an extension of the NIfTI header."""
    if image_suffix(file) not in (".nii", ".nii.gz"):
        return {}
    import nibabel

    header = nibabel.load(file).header
    text = b"".join(extension.content for extension in getattr(header, "extensions", ()))
    entries = re.findall(rb'<Label Key="(\d{1,5})"[^>]{0,200}><!\[CDATA\[(\w+)\]\]>', text)
    return {int(label): name.decode() for label, name in entries}


def _name_tables(file: Path) -> list[Path]:
    return [file.with_name(f"{_stem(file)}.json"), file.with_name(NAMES_FILE)]


def _names_beside(file: Path) -> dict[int, str]:
    table = next((path for path in _name_tables(file) if path.is_file()), None)
    if table is None:
        return {}
    try:
        return {int(label): name.strip() for label, name in json.loads(table.read_bytes()).items()}
    except (ValueError, AttributeError, RecursionError) as error:
        raise TomolensError(
            f'{table} should give each label its name, as {{"1": "lung_upper_lobe_left"}}, but does not.'
        ) from error
