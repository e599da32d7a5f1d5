"""Nodules cut from their scans in 3D, with outlines: a folder with `crops.csv` and `crops-SPLIT.npz`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Subject
from tomolens.datasets.layout import SPLITS
from tomolens.datasets.patients import patient_code, public_code, short_hash
from tomolens.io.tables import read_csv

CROPS_FILE = "crops.csv"


@dataclass(frozen=True, eq=False)
class Crop(Subject):
    """One nodule. `texture` is its readers' rating, from 1 (ground-glass) to 5 (solid), if it has one."""

    spacing_mm: tuple[float, float, float]
    texture: int | None
    entry: str
    archive: Mapping[str, Array] = field(repr=False)

    @property
    def voxel_mm(self) -> tuple[float, float, float]:
        return self.spacing_mm

    @cached_property
    def hu(self) -> Hu:
        """(slice, row, column)."""
        return np.maximum(self.archive[f"{self.entry}/hu"], -1024).astype(np.float32)

    @cached_property
    def mask(self) -> Array:
        return self.archive[f"{self.entry}/mask"] > 0

    @property
    def scan(self) -> Scan:
        return Scan.from_array(self.hu, self.spacing_mm)


def open_crops(folder: Path) -> list[Crop]:
    archives: dict[str, Mapping[str, Array]] = {}
    crops = []
    for row in read_csv(
        folder / CROPS_FILE, required=("name", "split", "patient_id", "pixel_mm", "slice_mm")
    ):
        split, name, patient = row["split"].lower(), row["name"], row["patient_id"]
        try:
            if split not in archives:
                archives[split] = np.load(folder / f"crops-{split}.npz")
            if not all(f"{name}/{part}" in archives[split] for part in ("hu", "mask")):
                raise ValueError(f"crops-{split}.npz lacks its hu or mask")
            spacing_mm = (float(row["slice_mm"]), float(row["pixel_mm"]), float(row["pixel_mm"]))
            if not all(0 < mm < np.inf for mm in spacing_mm):
                raise ValueError("its spacing is not a positive number")
            texture = round(float(row["texture"])) if row.get("texture") else None
        except (OSError, ValueError, BadZipFile) as error:
            raise TomolensError(f"{CROPS_FILE}, line {row.line}: {error}.") from error
        code = patient_code(patient)
        keys, fingerprint = frozenset([public_code(patient) or code]), short_hash(name.encode())
        crops.append(
            Crop(code, code, SPLITS.get(split), keys, fingerprint, spacing_mm, texture, name, archives[split])
        )
    return crops
