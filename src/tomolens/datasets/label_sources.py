"""Each form of labels, as something to read when it is first wanted."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.marks import Mark, Region, ball_diameter_mm, pieces
from tomolens.core.scan import Scan
from tomolens.datasets.label_files import LabelFiles, lidc_files
from tomolens.datasets.label_masks import Place
from tomolens.datasets.label_tables import read_annotations, read_boxes
from tomolens.datasets.layout import uid_in_name
from tomolens.datasets.lidc_consensus import merged
from tomolens.datasets.patients import short_hash
from tomolens.io.entries import Entry
from tomolens.io.lidc import read_lidc
from tomolens.io.manifest import Manifest
from tomolens.io.masks import read_mask

_LARGEST_LESION_ML = 1000

log = logging.getLogger(__name__)


class Truth(NamedTuple):
    marks: list[Mark]
    non_nodules_mm: Array = np.empty((0, 3))


class Labels(NamedTuple):
    """Where a scan's labels come from.

    Attributes:
        digest: Changes when they do.
        uncorrected: Whether they are a finder's mask, just as Tomolens wrote it.
    """

    form: Literal["mask", "LIDC", "LUNA16", "boxes"]
    file: str
    digest: str
    read: Callable[[], Truth]
    uncorrected: bool = False


def mask_labels(path: Path, scan: Scan) -> Labels:
    digest = short_hash(path.read_bytes())
    return Labels("mask", str(path), digest, lambda: Truth(_mask_marks(path, scan)), _is_as_written(path))


def readers_labels(
    found: LabelFiles, places: Sequence[Place], scans: Sequence[Scan]
) -> Iterator[tuple[int, Labels]]:
    """LIDC's XML for a DICOM series that has one, or else LUNA16's tables, which were made from it."""
    xml = lidc_files(found.xml, {uid for place in places for uid in place.uids})
    waiting = []
    for number, place in enumerate(places):
        if file := xml.get(min(place.uids, default="")):
            with file.open() as stream:
                digest = short_hash(stream.read())
            yield number, Labels("LIDC", file.location, digest, partial(_lidc_truth, file, scans[number]))
        elif place.uid:
            waiting.append((number, place.uid))
    if not (waiting and found.tables["annotations.csv"]):
        return
    marks = luna16_marks(found)
    for number, uid in waiting:
        # LUNA16 lists no row for a clean scan, but a DICOM series with none may be from anywhere.
        if uid in marks or uid_in_name(places[number].path):
            yield number, listed_labels("LUNA16", "annotations.csv", marks.get(uid, []), scans[number])


def luna16_marks(found: LabelFiles) -> dict[str, list[Mark]]:
    """The nodules, then the excluded findings, by series UID."""
    if not found.tables["annotations_excluded.csv"]:
        log.warning(
            "Note: annotations_excluded.csv, from LUNA16's evaluationScript, is not in the data. "
            "Without it, doubtful findings count as false marks."
        )
    nodules = _annotations(found.tables["annotations.csv"], True)
    excluded = _annotations(found.tables["annotations_excluded.csv"], False)
    return {uid: nodules.get(uid, []) + excluded.get(uid, []) for uid in nodules | excluded}


def box_labels(
    found: LabelFiles, paths: Sequence[Path], scans: Sequence[Scan]
) -> Iterator[tuple[int, Labels]]:
    numbers = defaultdict(list)
    for number, path in enumerate(paths):
        numbers[path.resolve()].append(number)
    for table in found.tables["boxes.csv"]:
        for path, marks in read_boxes(table).items():
            if len(numbers[path]) > 1:
                raise TomolensError(f"{table} names {path}, which holds {len(numbers[path])} scans.")
            for number in numbers[path]:
                yield number, listed_labels("boxes", str(table), marks, scans[number])


def listed_labels(
    form: Literal["LUNA16", "boxes"], file: str, marks: list[Mark], scan: Scan | None
) -> Labels:
    def read() -> Truth:
        for mark in marks:
            if scan is not None and mark.counts and _is_outside(mark, scan):
                raise TomolensError(
                    f"A lesion at {mark.position_mm} lies outside its scan. Give LPS mm, not RAS or voxels."
                )
        return Truth(marks)

    return Labels(form, file, _digest(marks), read)


def _is_as_written(mask: Path) -> bool:
    try:
        return Manifest.read(mask.parent).is_as_written(mask.name)
    except TomolensError:  # a damaged manifest does the mask no harm
        return False


def _mask_marks(path: Path, scan: Scan) -> list[Mark]:
    """One mark for each connected lesion, whatever its label values."""
    labels, grid = read_mask(path, scan).labels, scan.geometry
    if not labels.any():
        return []
    whole = Region.around(labels > 0)
    regions = pieces(whole.inside, whole.corner)
    volume_ml = max(region.size for region in regions) * np.prod(grid.spacing_mm) / 1000
    if volume_ml > _LARGEST_LESION_ML:
        raise TomolensError(f"{path.name} outlines {volume_ml:,.0f} mL in one piece: an organ, not a lesion.")
    return [Mark(one.centre_mm(grid), ball_diameter_mm(one, grid), region=one) for one in regions]


def _is_outside(mark: Mark, scan: Scan) -> bool:
    index = scan.geometry.to_index(mark.position_mm)
    return bool(((index < -1) | (index > scan.geometry.shape)).any())


def _annotations(tables: list[Path], counts: bool) -> dict[str, list[Mark]]:
    """LUNA16's download holds two copies of its table."""
    joined: dict[str, list[Mark]] = {}
    for table in tables:
        version = read_annotations(table, counts)
        if any(uid in joined and _digest(joined[uid]) != _digest(version[uid]) for uid in version):
            raise TomolensError(f"{table} and another {table.name} in the data disagree. Keep one.")
        joined |= version
    return joined


def _lidc_truth(file: Entry, scan: Scan) -> Truth:
    marks = read_lidc(file, scan)
    others = [mark.position_mm for mark in marks if mark.kind == "non-nodule"]
    return Truth(merged(marks), np.reshape(others, (-1, 3)))


def _digest(marks: list[Mark]) -> str:
    return short_hash(repr(sorted((mark.position_mm, mark.diameter_mm) for mark in marks)).encode())
