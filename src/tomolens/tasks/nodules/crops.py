"""Nodules cut from their scans in 3D, with outlines: a folder with `crops.csv` and `crops-SPLIT.npz`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu, spread
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.datasets.layout import SPLITS
from tomolens.datasets.patients import Subject, patient_code, short_hash, uid_key
from tomolens.io.tables import Row, read_csv

CROPS_FILE, CANDIDATES_FILE = "crops.csv", "candidates.csv"
IN_PLANE = ndimage.generate_binary_structure(2, 1)[None]

# LIDC's codes for solid calcification and for none.
_CALCIFIED = {3: True, 6: False}
_CROPS_COMPARED, _WITH_LINE_RATIO = 25, 1.2


@dataclass(frozen=True, eq=False)
class Crop(Subject):
    """One nodule.

    Attributes:
        texture: Its readers' rating, from 1 (ground-glass) to 5 (solid), if it has one.
        calcified: Whether they saw calcium throughout, or none. None if they saw some, or did not say.
        has_line: Whether its mask includes the line that LIDC's readers drew just outside a nodule.
    """

    spacing_mm: tuple[float, float, float]
    texture: int | None
    calcified: bool | None
    entry: str
    archive: Mapping[str, Array] = field(repr=False)
    has_line: bool = False

    @property
    def voxel_mm(self) -> tuple[float, float, float]:
        return self.spacing_mm

    @cached_property
    def hu(self) -> Hu:
        """(slice, row, column)."""
        return np.maximum(self.archive[f"{self.entry}/hu"], -1024).astype(np.float32)

    @cached_property
    def mask(self) -> Array:
        mask = self.archive[f"{self.entry}/mask"] > 0
        if not (mask.ndim == 3 and mask.shape == self.hu.shape and mask.any()):
            raise TomolensError(
                f"A crop of {self.patient} has an empty mask, or one that is not 3D and shaped as its hu."
            )
        return mask

    @property
    def outline(self) -> Array:
        """The mask without any drawn line."""
        inner = ndimage.binary_erosion(self.mask, IN_PLANE) if self.has_line else self.mask
        return inner if inner.any() else self.mask

    @property
    def scan(self) -> Scan:
        return Scan.from_array(self.hu, self.spacing_mm)


def open_crops(folder: Path) -> list[Crop]:
    archives: dict[str, Mapping[str, Array]] = {}
    crops, series_keys, diameters_mm = [], _series_keys(folder), {}
    for row in read_csv(folder / CROPS_FILE, ("name", "split", "patient_id"), ("pixel_mm", "slice_mm")):
        split, name, code = row["split"].lower(), row["name"], patient_of(row)
        try:
            if split not in archives:
                archives[split] = np.load(folder / f"crops-{split}.npz")
        except (OSError, EOFError, ValueError, BadZipFile) as error:
            raise row.refusal(f"crops-{split}.npz is missing or damaged.") from error
        if not all(f"{name}/{part}" in archives[split] for part in ("hu", "mask")):
            raise row.refusal(f"crops-{split}.npz lacks its hu or mask.")
        slice_mm, pixel_mm = (row.number(column, positive=True) for column in ("slice_mm", "pixel_mm"))
        texture = round(row.number("texture")) if row.get("texture") else None
        calcified = _CALCIFIED.get(round(row.number("calcification"))) if row.get("calcification") else None
        subject = (
            code,
            code,
            SPLITS.get(split),
            frozenset([code, *series_keys[code]]),
            short_hash(name.encode()),
        )
        spacing_mm = (slice_mm, pixel_mm, pixel_mm)
        crops.append(Crop(*subject, spacing_mm, texture, calcified, name, archives[split]))
        if row.get("diameter_mm"):
            diameters_mm[crops[-1].fingerprint] = row.number("diameter_mm", positive=True)
    has_line = _has_line([crop for crop in crops if crop.fingerprint in diameters_mm], diameters_mm)
    return [replace(crop, has_line=has_line) for crop in crops]


def _has_line(crops: list[Crop], diameters_mm: Mapping[str, float]) -> bool:
    """Masks that include the line are much larger than balls of the diameters that the table states."""
    ratios = [
        crop.mask.sum() * np.prod(crop.spacing_mm) / (np.pi / 6 * diameters_mm[crop.fingerprint] ** 3)
        for crop in spread(crops, _CROPS_COMPARED)
    ]
    return bool(ratios) and bool(np.median(ratios) > _WITH_LINE_RATIO)


def patient_of(row: Row) -> str:
    """The code of the patient in a table of crops or patches."""
    if not row["patient_id"]:
        raise row.refusal("patient_id is empty, and the split depends on it.")
    return patient_code(row["patient_id"])


def _series_keys(folder: Path) -> dict[str, set[str]]:
    """The series that a table of candidates beside the crops names for each patient.

    By these, LUNA16's scans, which say nothing of their patients, are known to be the same people.
    """
    keys: dict[str, set[str]] = defaultdict(set)
    for row in read_csv(folder / CANDIDATES_FILE) if (folder / CANDIDATES_FILE).is_file() else ():
        if row.get("patient_id") and row.get("seriesuid"):
            keys[patient_of(row)].add(uid_key(row["seriesuid"]))
    return keys
