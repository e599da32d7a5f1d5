"""Each form of labels, as something to read when it is first wanted."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.regions import UNSIZED_MM, Annotation, Region, ball_diameter_mm, pieces
from tomolens.core.scan import Scan
from tomolens.datasets.label_files import LabelFiles, lidc_files
from tomolens.datasets.label_masks import Place
from tomolens.datasets.label_tables import read_annotations, read_boxes
from tomolens.datasets.layout import uid_in_name
from tomolens.datasets.patients import short_hash
from tomolens.io.entries import Entry
from tomolens.io.lidc import ReaderMark, read_lidc
from tomolens.io.manifest import Manifest
from tomolens.io.masks import read_mask
from tomolens.io.results.tables import read_record

_LARGEST_LESION_ML = 1000

log = logging.getLogger(__name__)


class Truth(NamedTuple):
    annotations: list[Annotation]
    non_nodules_mm: Array = np.empty((0, 3))


class Labels(NamedTuple):
    """Where a scan's labels come from.

    Attributes:
        digest: Changes when they do.
        uncorrected: Whether they are a detector's mask, just as Tomolens wrote it.
    """

    form: Literal["mask", "LIDC", "LUNA16", "boxes"]
    file: str
    digest: str
    read: Callable[[], Truth]
    uncorrected: bool = False


def mask_labels(path: Path, scan: Scan) -> Labels:
    digest = short_hash(path.read_bytes())
    return Labels(
        "mask", str(path), digest, lambda: Truth(_mask_annotations(path, scan)), _is_as_written(path)
    )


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
    annotations = luna16_annotations(found)
    for number, uid in waiting:
        # LUNA16 lists no row for a clean scan, but a DICOM series with none may be from anywhere.
        if uid in annotations or uid_in_name(places[number].path):
            yield number, listed_labels("LUNA16", "annotations.csv", annotations.get(uid, []), scans[number])


def luna16_annotations(found: LabelFiles) -> dict[str, list[Annotation]]:
    """The nodules, then the excluded findings, by series UID."""
    if not found.tables["annotations_excluded.csv"]:
        log.warning(
            "Note: annotations_excluded.csv, from LUNA16's evaluationScript, is not in the data. "
            "Without it, doubtful findings count as false positives."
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
        for path, annotations in read_boxes(table).items():
            if len(numbers[path]) > 1:
                raise TomolensError(f"{table} names {path}, which holds {len(numbers[path])} scans.")
            for number in numbers[path]:
                yield number, listed_labels("boxes", str(table), annotations, scans[number])


def listed_labels(
    form: Literal["LUNA16", "boxes"], file: str, annotations: list[Annotation], scan: Scan | None
) -> Labels:
    def read() -> Truth:
        for annotation in annotations:
            if scan is not None and annotation.counts and _is_outside(annotation, scan):
                raise TomolensError(
                    f"A lesion at {annotation.position_mm} lies outside its scan. "
                    "Give LPS mm, not RAS or voxels."
                )
        return Truth(annotations)

    return Labels(form, file, _digest(annotations), read)


def _is_as_written(mask: Path) -> bool:
    if (read_record(mask.parent) or {}).get("reviewed"):
        return False
    try:
        return Manifest.read(mask.parent).is_as_written(mask.name)
    except TomolensError:  # a damaged manifest does the mask no harm
        return False


def _mask_annotations(path: Path, scan: Scan) -> list[Annotation]:
    """One mark for each connected lesion, whatever its label values."""
    labels, grid = read_mask(path, scan).labels, scan.geometry
    if not labels.any():
        return []
    whole = Region.around(labels > 0)
    regions = pieces(whole.inside, whole.corner)
    volume_ml = max(region.size for region in regions) * np.prod(grid.spacing_mm) / 1000
    if volume_ml > _LARGEST_LESION_ML:
        raise TomolensError(f"{path.name} outlines {volume_ml:,.0f} mL in one piece: an organ, not a lesion.")
    return [Annotation(one.centre_mm(grid), ball_diameter_mm(one, grid), region=one) for one in regions]


def _is_outside(annotation: Annotation, scan: Scan) -> bool:
    index = scan.geometry.to_index(annotation.position_mm)
    return bool(((index < -1) | (index > scan.geometry.shape)).any())


def _annotations(tables: list[Path], counts: bool) -> dict[str, list[Annotation]]:
    """LUNA16's download holds two copies of its table."""
    joined: dict[str, list[Annotation]] = {}
    for table in tables:
        version = read_annotations(table, counts)
        if any(uid in joined and _digest(joined[uid]) != _digest(version[uid]) for uid in version):
            raise TomolensError(f"{table} and another {table.name} in the data disagree. Keep one.")
        joined |= version
    return joined


def _lidc_truth(file: Entry, scan: Scan) -> Truth:
    annotations = read_lidc(file, scan)
    others = [annotation.position_mm for annotation in annotations if annotation.kind == "non-nodule"]
    return Truth(merge_readers(annotations), np.reshape(others, (-1, 3)))


def _digest(annotations: list[Annotation]) -> str:
    return short_hash(
        repr(sorted((annotation.position_mm, annotation.diameter_mm) for annotation in annotations)).encode()
    )


FEWEST_READERS = 3


def merge_readers(annotations: Sequence[ReaderMark]) -> list[Annotation]:
    """The readers' marks as LUNA16 has them: a nodule counts if three drew it, and all else is doubtful.

    A nodule's centre and diameter are its readers' means, and its region is what half of them enclosed.
    """
    nodules = [
        _consensus(group)
        for group in _groups([annotation for annotation in annotations if annotation.kind == "nodule"])
    ]
    return nodules + [
        Annotation(annotation.position_mm, UNSIZED_MM, False)
        for annotation in annotations
        if annotation.kind != "nodule"
    ]


def _groups(nodules: list[ReaderMark]) -> list[list[ReaderMark]]:
    """Joins marks whose balls touch, the nearest first, but never two of one reader."""

    def distance_mm(pair: tuple[ReaderMark, ReaderMark]) -> float:
        return float(np.linalg.norm(np.subtract(pair[0].position_mm, pair[1].position_mm)))

    group_of = {nodule: [nodule] for nodule in nodules}
    for pair in sorted(combinations(nodules, 2), key=distance_mm):
        both = group_of[pair[0]] + group_of[pair[1]]
        touch = distance_mm(pair) < sum(nodule.diameter_mm or 0 for nodule in pair) / 2
        if touch and len({nodule.reader for nodule in both}) == len(both):
            group_of.update(dict.fromkeys(both, both))
    return [group for nodule, group in group_of.items() if group[0] is nodule]


def _consensus(group: list[ReaderMark]) -> Annotation:
    voxels = np.concatenate([annotation.region.indices for annotation in group if annotation.region])
    corner = voxels.min(0)
    votes = np.zeros(np.ptp(voxels, axis=0) + 1, int)
    np.add.at(votes, tuple((voxels - corner).T), 1)
    x, y, z = np.mean([annotation.position_mm for annotation in group], axis=0).tolist()
    diameter_mm = float(np.mean([annotation.diameter_mm or 0 for annotation in group]))
    region = Region.around(votes >= min(len(group) / 2, votes.max()), corner)
    return Annotation((x, y, z), diameter_mm, len(group) >= FEWEST_READERS, region)
