"""The scans under `--data`, each with its known lesions. docs/labels.md gives the layouts."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.marks import Mark
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Data, Series, data_paths, open_entries
from tomolens.datasets.label_files import LabelFiles, find_label_files, lidc_files, tables_beside
from tomolens.datasets.label_masks import Owners, Place, mask_marks, mask_places
from tomolens.datasets.label_tables import read_annotations, read_boxes
from tomolens.datasets.layout import Entry, find_entries, list_file, uid_in_name
from tomolens.datasets.patients import public_code, short_hash, uid_key
from tomolens.io import entries as files
from tomolens.io.lidc import merged, read_lidc
from tomolens.io.sources import Source
from tomolens.io.tables import read_csv

Kind = Literal["nodule", "bone lesion"]

log = logging.getLogger(__name__)


class Truth(NamedTuple):
    marks: list[Mark]
    non_nodules_mm: Array = np.empty((0, 3))


class Labels(NamedTuple):
    """Where a scan's labels come from. `digest` changes when they do."""

    form: Literal["mask", "LIDC", "LUNA16", "boxes"]
    file: str
    digest: str
    read: Callable[[Scan], Truth]


@dataclass(frozen=True)
class Labelled(Series):
    """A scan and its labels, which are read when first wanted. `uid` is its series UID, if known."""

    labels: Labels | None = field(default=None, repr=False)
    uid: str | None = field(default=None, repr=False)

    @property
    def labelled(self) -> bool:
        return self.labels is not None

    @property
    def marks(self) -> list[Mark] | None:
        """None if nobody labelled this scan, and empty if it is clean. Regions lie on the grid of `best`."""
        return self._truth.marks if self.labelled else None

    @property
    def non_nodules_mm(self) -> Array:
        """(n, 3) LPS: each place that one of LIDC's readers marked as something other than a nodule."""
        return self._truth.non_nodules_mm

    @cached_property
    def _truth(self) -> Truth:
        if self.labels is None:
            return Truth([])
        try:
            return self.labels.read(self.best)
        except TomolensError as error:
            raise TomolensError(f"In {self.labels.file}: {error}") from error


def open_labelled(data: Data, kind: Kind = "nodule") -> list[Labelled]:
    """Every series under one or more folders or CSV files, matched with its labels.

    LIDC's and LUNA16's labels are nodules, so for another `kind` their scans are unlabelled.
    """
    entries, found, strict = _survey([path.resolve() for path in data_paths(data)])
    opened = open_entries(_with_public_codes(entries, found))
    places = [_place(entry, series.best) for entry, series in opened]
    claims: dict[int, list[Labels]] = defaultdict(list)
    if kind == "nodule":
        claims.update({number: [labels] for number, labels in _readers_labels(found, opened, places)})
    for number, labels in _box_labels(found, opened):
        claims[number].append(labels)
    for number, path in _masks(found, opened, places, strict, set(claims) if kind == "nodule" else set()):
        claims[number].append(_mask_labels(path))

    cohort = []
    for number, (entry, series) in enumerate(opened):
        own = [_mask_labels(entry.mask)] if entry.mask else claims[number]
        if len(own) > 1:
            raise TomolensError(
                f"{places[number].path} has more than one set of labels: {own[0].file} and {own[1].file}. "
                "Keep one, or name it in the mask column of a scans.csv."
            )
        uid = min(places[number].uids, default=None) or uid_in_name(places[number].path)
        changed = {
            "keys": series.keys | ({uid_key(uid)} if uid else set()),
            "fingerprint": short_hash("".join([series.fingerprint, *(one.digest for one in own)]).encode()),
        }
        cohort.append(Labelled(**(vars(series) | changed), labels=own[0] if own else None, uid=uid))
    return cohort


def _survey(paths: list[Path]) -> tuple[list[Entry], LabelFiles, bool]:
    """The scans and label files, and whether every mask must have a scan, which a list's need not."""
    entries: list[Entry] = []
    found, strict = LabelFiles(), True
    for path in paths:
        table = list_file(path) if not LabelFiles.is_table(path) else None
        own = find_label_files(table.parent if table else path)
        if table:
            listed = find_entries(table)
            strict = False
            for scan in {entry.path.resolve() for entry in listed}:
                if not scan.is_relative_to(table.parent):
                    own.update(find_label_files(scan))
            if any(entry.mask for entry in listed):  # then the column is the whole truth about masks
                own.masks, own.others = [], []
            entries += listed
        elif not LabelFiles.is_table(path):
            masks = set(own.masks)
            entries += [
                entry
                for entry in find_entries(path, may_be_empty=len(own) > 0)
                if entry.path not in masks and not _is_unpacked(entry.path)
            ]
        found.update(own)
    for path in paths:
        for beside in tables_beside(path):
            found.add(beside)
    return entries, found, strict


def _is_unpacked(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.with_suffix("").is_dir()


def _with_public_codes(entries: list[Entry], found: LabelFiles) -> list[Entry]:
    """LUNA16 does not say whose each series is, but the metadata.csv of LIDC-IDRI's download does."""
    if not any(uid_in_name(entry.path) for entry in entries):
        return entries
    rows = [row for table in found.tables["metadata.csv"] for row in read_csv(table)]
    codes = {row.get("series_uid", ""): public_code(row.get("subject_id", "")) for row in rows}
    codes.pop("", None)
    return [
        replace(entry, patient=codes.get(uid_in_name(entry.path) or "") or entry.patient) for entry in entries
    ]


def _frames(scan: Scan) -> "tuple":
    return scan.source.frames if isinstance(scan.source, Source) else ()


def _place(entry: Entry, scan: Scan) -> Place:
    frames = _frames(scan)
    if not frames:
        return Place(entry.path)
    first = frames[0].entry
    path = entry.path if first.archive or entry.path.is_file() else Path(first.location).parent
    return Place(path, frozenset(filter(None, [frames[0].series.uid])))


def _readers_labels(
    found: LabelFiles, opened: list[tuple[Entry, Series]], places: list[Place]
) -> Iterator[tuple[int, Labels]]:
    """LIDC's XML for a DICOM series that has one, or else LUNA16's tables, which were made from it."""
    xml = lidc_files(found.xml, {uid for place in places for uid in place.uids})
    named = [uid_in_name(place.path) if not place.uids else None for place in places]
    waiting = any(named) or any(place.uids - xml.keys() for place in places)
    nodules = _annotations(found.tables["annotations.csv"], True) if waiting else None
    excluded = _annotations(found.tables["annotations_excluded.csv"], False) if nodules is not None else None
    used = False
    for number, place in enumerate(places):
        uid = min(place.uids, default=named[number] or "")
        if place.uids and uid in xml:
            with xml[uid].open() as stream:
                digest = short_hash(stream.read())
            yield number, Labels("LIDC", xml[uid].location, digest, partial(_lidc_truth, xml[uid]))
        elif nodules is not None and (named[number] or uid in nodules or uid in (excluded or {})):
            used = True
            yield (
                number,
                _listed("LUNA16", "annotations.csv", nodules.get(uid, []) + (excluded or {}).get(uid, [])),
            )
    if used and excluded is None:
        log.warning(
            "Note: annotations_excluded.csv, from LUNA16's evaluationScript, is not in the data. "
            "Without it, doubtful findings count as false marks."
        )


def _annotations(tables: list[Path], counts: bool) -> dict[str, list[Mark]] | None:
    versions = [read_annotations(table, counts) for table in tables]
    digests = [{uid: _digest(marks) for uid, marks in version.items()} for version in versions]
    joined: dict[str, list[Mark]] = {}
    for table, version, digest in zip(tables, versions, digests, strict=True):
        if any(uid in joined and _digest(joined[uid]) != digest[uid] for uid in version):
            raise TomolensError(f"{table} and another {table.name} in the data disagree. Keep one.")
        joined |= version
    return joined if tables else None


def _lidc_truth(file: files.Entry, scan: Scan) -> Truth:
    marks = read_lidc(file, scan)
    others = [mark.position_mm for mark in marks if mark.kind == "non-nodule"]
    return Truth(merged(marks), np.reshape(others, (-1, 3)))


def _box_labels(found: LabelFiles, opened: list[tuple[Entry, Series]]) -> Iterator[tuple[int, Labels]]:
    numbers = defaultdict(list)
    for number, (entry, _) in enumerate(opened):
        numbers[entry.path.resolve()].append(number)
    for table in found.tables["boxes.csv"]:
        for path, marks in read_boxes(table).items():
            if len(numbers[path]) > 1:
                raise TomolensError(f"{table} names {path}, which holds {len(numbers[path])} scans.")
            yield from ((number, _listed("boxes", str(table), marks)) for number in numbers[path])


def _listed(form: Literal["LUNA16", "boxes"], file: str, marks: list[Mark]) -> Labels:
    return Labels(form, file, _digest(marks), partial(_within, marks))


def _digest(marks: list[Mark]) -> str:
    return short_hash(repr(sorted((mark.position_mm, mark.diameter_mm) for mark in marks)).encode())


def _within(marks: list[Mark], scan: Scan) -> Truth:
    for mark in marks:
        index = scan.geometry.to_index(mark.position_mm)
        if mark.counts and ((index < -1) | (index > scan.geometry.shape)).any():
            raise TomolensError(
                f"A lesion at {mark.position_mm} lies outside its scan. Give LPS mm, not RAS or voxels."
            )
    return Truth(marks)


def _masks(
    found: LabelFiles, opened: list[tuple[Entry, Series]], places: list[Place], strict: bool, read: set[int]
) -> Iterator[tuple[int, Path]]:
    """Each mask with its scan's number. LIDC's outlines also come as SEGs, which `read` scans skip."""
    slices = {frame.entry.location for _, series in opened for frame in _frames(series.best)}
    images, segs = mask_places(found.masks, (path for path in found.others if path not in slices))
    owners = Owners(places)
    for mask in [*images, *(seg for seg in segs if not read.intersection(owners.of(seg)))]:
        numbers = owners.of(mask)
        if len(numbers) == 1:
            yield numbers[0], mask.path
        elif numbers or strict:
            problem = f"could belong to any of {len(numbers)} scans" if numbers else "has no scan in the data"
            raise TomolensError(
                f"The mask {mask.path} {problem}. Name it after its scan, as X_mask.nii.gz for X.nii.gz, "
                "or list both in a scans.csv with the columns patient, scan and mask."
            )


def _mask_labels(path: Path) -> Labels:
    return Labels(
        "mask", str(path), short_hash(path.read_bytes()), lambda scan: Truth(mask_marks(path, scan))
    )
