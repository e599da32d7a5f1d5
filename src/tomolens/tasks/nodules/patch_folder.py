"""A folder of ready-cut patches: JPEG candidates of both classes, and further nodules in HU."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.datasets.layout import SPLITS
from tomolens.datasets.patients import patient_code, public_code, short_hash, uid_key
from tomolens.io.tables import Row, read_csv
from tomolens.tasks.nodules.axial_patches import AxialPatch
from tomolens.tasks.nodules.crops import CROPS_FILE, Crop, open_crops
from tomolens.tasks.nodules.patch_examples import Example, PatchSet, jpeg_hu

CANDIDATES_FILE, SLICES_FILE = "candidates.csv", "slices.csv"
_COLUMNS = ("split", "patient_id", "pixel_mm")
_LABELS = {"0": False, "0.0": False, "1": True, "1.0": True}
# LUNA16 counts a nodule that this many of the four readers marked.
_AGREED_READERS = 3
# A crop's slice shows its nodule if it holds this share of the largest cross-section.
_LEAST_AREA = 0.4


@dataclass(frozen=True)
class _Item:
    """A table's row. `identity` changes when the row does, and `uid` is its series', if known."""

    patient: str
    split: str | None
    pixel_mm: float
    thickness_mm: float | None
    identity: str
    read: Callable[[], list[Example]]
    uid: str = ""


def is_patch_folder(path: Path) -> bool:
    """LUNA16 has a candidates.csv too, but no pictures beside it."""
    return (path / CANDIDATES_FILE).is_file() and any(path.glob("candidates-*.zip"))


def open_patch_folder(folder: Path) -> list[PatchSet]:
    items = [*_candidates(folder), *_slices(folder), *_crops(folder)]
    stated = [item.thickness_mm for item in items if item.thickness_mm]
    if not stated:
        raise TomolensError(f"{folder / CANDIDATES_FILE} lists no candidate.")
    groups = defaultdict(list)
    for item in items:
        groups[item.patient, item.split].append(item)
    usual_mm = float(np.median(stated))
    return [_patch_set(group, usual_mm) for group in groups.values()]


def _patch_set(items: list[_Item], usual_thickness_mm: float) -> PatchSet:
    first = items[0]
    thickness_mm = next((item.thickness_mm for item in items if item.thickness_mm), usual_thickness_mm)
    return PatchSet(
        first.patient,
        first.patient,
        first.split,
        frozenset([public_code(first.patient) or first.patient, *(uid_key(i.uid) for i in items if i.uid)]),
        short_hash("".join(item.identity for item in items).encode()),
        (thickness_mm, first.pixel_mm, first.pixel_mm),
        lambda: [example for item in items for example in item.read()],
    )


def _candidates(folder: Path) -> Iterator[_Item]:
    @cache
    def files(split: str) -> dict[str, bytes]:
        with ZipFile(folder / f"candidates-{split}.zip") as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def read(row: Row, pixel_mm: float) -> list[Example]:
        split = row["split"].lower()
        try:
            hu = jpeg_hu(files(split)[row["file"]])
        except (OSError, KeyError, BadZipFile) as error:
            raise TomolensError(
                f"{CANDIDATES_FILE}, line {row.line}: candidates-{split}.zip holds no JPEG {row['file']}."
            ) from error
        return [Example(_centred(hu, pixel_mm), _LABELS[row["label"]], lossy=True)]

    for row in read_csv(folder / CANDIDATES_FILE, ("file", "label", "slice_thickness", *_COLUMNS)):
        if row["label"] not in _LABELS:
            raise TomolensError(f"{CANDIDATES_FILE}, line {row.line}: label must be 0 or 1.")
        yield _item(CANDIDATES_FILE, row, read, _positive(CANDIDATES_FILE, row, "slice_thickness"))


def _slices(folder: Path) -> Iterator[_Item]:
    if not (folder / SLICES_FILE).is_file():
        return
    rows = read_csv(folder / SLICES_FILE, ("n_readers", *_COLUMNS))

    @cache
    def pictures() -> dict[int, Array]:
        try:
            with np.load(folder / "slices.npz") as archive:
                return dict(zip((row.line for row in rows), archive["hu"], strict=True))
        except (OSError, KeyError, ValueError, BadZipFile) as error:
            raise TomolensError(
                f"slices.npz must hold an array hu with a picture for each row of {SLICES_FILE}."
            ) from error

    def read(row: Row, pixel_mm: float) -> list[Example]:
        agreement = min(_positive(SLICES_FILE, row, "n_readers") / _AGREED_READERS, 1)
        return [Example(_centred(pictures()[row.line], pixel_mm), True, extra=True, weight=agreement**2)]

    yield from (_item(SLICES_FILE, row, read) for row in rows)


def _crops(folder: Path) -> Iterator[_Item]:
    for crop in open_crops(folder) if (folder / CROPS_FILE).is_file() else ():
        thickness_mm, pixel_mm, _ = crop.voxel_mm
        read = partial(_cross_sections, crop)
        yield _Item(crop.patient, crop.split, pixel_mm, thickness_mm, crop.fingerprint, read)


def _cross_sections(crop: Crop) -> list[Example]:
    areas = crop.mask.sum((1, 2))
    shown = np.flatnonzero(areas > _LEAST_AREA * areas.max())
    patches = [AxialPatch(crop.hu[k], np.argwhere(crop.mask[k]).mean(0), crop.voxel_mm[1]) for k in shown]
    return [Example(patch, True, extra=True, weight=1 / len(patches)) for patch in patches]


def _item(
    file: str, row: Row, read: Callable[[Row, float], list[Example]], thickness_mm: float | None = None
) -> _Item:
    if row["split"].lower() not in SPLITS:
        raise TomolensError(f"{file}, line {row.line}: split must be train, validation or test.")
    if not row["patient_id"]:
        raise TomolensError(f"{file}, line {row.line}: patient_id is empty, and the split depends on it.")
    patient, split = patient_code(row["patient_id"]), SPLITS[row["split"].lower()]
    pixel_mm = _positive(file, row, "pixel_mm")
    uid = row.get("seriesuid", "")
    return _Item(patient, split, pixel_mm, thickness_mm, str(row), partial(read, row, pixel_mm), uid)


def _positive(file: str, row: Row, column: str) -> float:
    try:
        if 0 < (value := float(row[column])) < np.inf:
            return value
    except ValueError:
        pass
    raise TomolensError(f"{file}, line {row.line}: {column} must be a positive number, with a decimal point.")


def _centred(hu: Array, pixel_mm: float) -> AxialPatch:
    """These were cut at their point's index rounded down, so on average it lies half a pixel further."""
    return AxialPatch(hu, np.array(hu.shape) // 2 + 0.5, pixel_mm)
