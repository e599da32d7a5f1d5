"""Which scan a mask belongs to."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.datasets.layout import LABEL_WORDS, is_result_folder, stem, uid_in_name, words
from tomolens.io.entries import Entry
from tomolens.io.images.reader import open_image
from tomolens.io.manifest import Manifest
from tomolens.io.names import DICOM_FOLDER, MASK_FILE
from tomolens.io.results.slicer import SLICER_FILE
from tomolens.io.results.tables import read_record

_ROLES = LABEL_WORDS | {
    *("scan", "scans", "image", "images", "img", "ct", "volume", "volumes", "dicom", "nifti", "gt"),
    *("segmentations", "lesion", "lesions", "nodule", "nodules", "bone", "bones", "corrected"),
    *("result", "results", "out", "output"),
}

Key = tuple[tuple[str, ...], ...]


class Place(NamedTuple):
    """A scan's or a mask's absolute path, and the DICOM series that it is, or says that it outlines."""

    path: Path
    uids: frozenset[str] = frozenset()

    @property
    def uid(self) -> str | None:
        """A scan's series UID, from its headers or, as in LUNA16, from its name."""
        return min(self.uids, default=None) or uid_in_name(self.path)


def mask_places(images: Iterable[Path], others: Iterable[str], kind: str) -> tuple[list[Place], list[Place]]:
    """The image masks, and the DICOM SEGs among `others`.

    A result's SEG only says whose its mask.nii.gz is, since that is the one which people correct.
    The result of a detector of another `kind` of lesion is passed over.
    """
    masks = list(images)
    results = {path.parent for path in masks if is_result_folder(path.parent)}
    foreign = {folder for folder in results if (read_record(folder) or {}).get("kind", kind) != kind}
    spare = {_spare_mask(folder) for folder in results}
    masks = [path for path in masks if path not in spare]
    segs, said = [], {}
    for path in map(Path, others):
        if (uids := _outlined_series(path)) is None:
            continue
        if path.parent.name == DICOM_FOLDER and path.parents[1] in results:
            said[path.parents[1]] = uids
        else:
            segs.append(Place(path, uids))
    return [Place(p, said.get(p.parent, frozenset())) for p in masks if p.parent not in foreign], segs


def _spare_mask(result: Path) -> Path | None:
    """A result holds its mask twice. The corrected one counts, and two corrected ones clash."""
    if not (result / SLICER_FILE).is_file():
        return None
    manifest = Manifest.read(result)
    if SLICER_FILE not in manifest.files:  # copying often loses the hidden manifest
        nifti, nrrd = (
            open_image(Entry(name, str(result / name))).load() for name in (MASK_FILE, SLICER_FILE)
        )
        return result / SLICER_FILE if np.array_equal(nifti, nrrd) else None
    if not manifest.is_edited(SLICER_FILE):
        return result / SLICER_FILE
    return None if manifest.is_edited(MASK_FILE) else result / MASK_FILE


def _outlined_series(path: Path) -> frozenset[str] | None:
    """None unless the file is a DICOM SEG."""
    from tomolens.io.dicom.header import read_header  # pydicom is slow to import

    try:
        with path.open("rb") as file:
            header = read_header(file)
    except Exception as error:  # pydicom has many kinds
        if LABEL_WORDS & {*words(path.name), *words(path.parent.name)}:
            raise TomolensError(f"{path} is named as a mask, but is truncated or corrupt.") from error
        return None
    if header is None or header.elements.text("Modality") != "SEG":
        return None
    series = header.elements.items("ReferencedSeriesSequence")
    return frozenset(filter(None, (item.text("SeriesInstanceUID") for item in series)))


class Owners:
    """Finds a mask's scan by series UID, by name, or as the only scan in its folder."""

    def __init__(self, scans: Sequence[Place]) -> None:
        self.scans = scans
        indexes: list[dict[object, list[int]]] = [defaultdict(list) for _ in range(5)]
        self._by_uid, self._by_name, self._by_key, self._by_last, self._under = indexes
        for number, (path, uids) in enumerate(scans):
            for uid in uids:
                self._by_uid[uid].append(number)
            self._by_name[path.parent, *words(stem(path.name))].append(number)
            key = _key(path)
            self._by_key[key].append(number)
            self._by_last[key[-1:]].append(number)
            for depth in range(len(key) + 1):
                self._under[key[:depth]].append(number)

    def of(self, mask: Place) -> list[int]:
        """The numbers of the scans that it may belong to."""
        if said := [number for uid in mask.uids for number in self._by_uid[uid]]:
            return said
        path, key = mask.path, _key(mask.path)
        is_result = is_result_folder(path.parent)
        folder = path.parent.parent if is_result else path.parent
        named = (
            self._by_name[path.parent, *_without(LABEL_WORDS, path.name)]
            or (self._by_key[key] if key != _key(folder) else [])
            or self._under[key]
            # An output folder may lie anywhere: it goes with the scan of its name, or the only scan.
            or (self._by_last[key[-1:]] if is_result else [])
            or self._under[_key(folder)]
            or (self._under[()] if is_result else [])
        )
        return [number for number in named if not (mask.uids and self.scans[number].uids)]


def _key(path: Path) -> Key:
    """A path without the words that tell a scan from its mask, so that the two come out equal."""
    parts = list(path.parts)
    if re.fullmatch(r"(images|labels)T[rs]", path.parent.name):  # nnU-Net, whose scans end in a channel
        channel = "_0000" * path.parent.name.startswith("images")
        parts[-2:] = path.parent.name[-2:], stem(path.name).removesuffix(channel)
    return tuple(part for part, _ in groupby(filter(None, (_without(_ROLES, part) for part in parts))))


def _without(unwanted: Collection[str], name: str) -> tuple[str, ...]:
    return tuple(word for word in words(stem(name).removesuffix(".dcm")) if word not in unwanted)
