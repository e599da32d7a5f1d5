"""The scans under `--data`, each with its known lesions. docs/labels.md gives the layouts."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Data, Series, data_paths, open_entries
from tomolens.datasets.label_files import LabelFiles, find_label_files, tables_beside
from tomolens.datasets.label_masks import Owners, Place, mask_places
from tomolens.datasets.label_sources import (
    Labels,
    Truth,
    box_labels,
    listed_labels,
    luna16_annotations,
    mask_labels,
    readers_labels,
)
from tomolens.datasets.label_tables import read_patient_codes, read_series_uids
from tomolens.datasets.layout import Entry, find_entries, list_file, uid_in_name
from tomolens.datasets.patients import patient_code, public_code, short_hash, uid_key
from tomolens.io.sources import frames_of
from tomolens.io.survey import survey

# The kind of lesion that LIDC-IDRI and LUNA16 annotate.
LIDC_KIND = "nodule"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled(Series):
    """A scan and its labels, which are read when first wanted. `uid` is its series UID, if known."""

    labels: Labels | None = field(default=None, repr=False)
    uid: str | None = field(default=None, repr=False)

    @property
    def labelled(self) -> bool:
        return self.labels is not None

    @property
    def marks(self) -> list[Annotation] | None:
        """None if nobody labelled this scan, and empty if it is clean. Regions lie on the grid of `best`."""
        return self._truth.annotations if self.labelled else None

    @property
    def non_nodules_mm(self) -> Array:
        """(n, 3) LPS: each place that one of LIDC's readers marked as something other than a nodule."""
        return self._truth.non_nodules_mm

    @cached_property
    def _truth(self) -> Truth:
        if self.labels is None:
            return Truth([])
        try:
            return self.labels.read()
        except TomolensError as error:
            raise TomolensError(f"In {self.labels.file}, for {self.name}: {error}") from error


def open_labelled(data: Data, kind: str = LIDC_KIND, needs_scans: bool = True) -> list[Labelled]:
    """Every series under one or more folders or CSV files, matched with its labels.

    LIDC's and LUNA16's labels are nodules, so for another `kind` their scans are unlabelled.
    Without `needs_scans`, LUNA16's tables alone give its series, which then have marks but no images.
    """
    entries, found, strict = _survey([path.resolve() for path in data_paths(data)])
    if not (entries or needs_scans) and found.tables["annotations.csv"]:
        return _luna16_without_scans(found)
    entries = _with_public_codes(entries, found)
    opened = open_entries(entries)
    _note_unread(set(entries) - {entry for entry, _ in opened})
    scans = [series.best for _, series in opened]
    places = [_place(entry, series.best) for entry, series in opened]
    claims: dict[int, list[Labels]] = defaultdict(list)
    if kind == LIDC_KIND:
        claims.update({number: [labels] for number, labels in readers_labels(found, places, scans)})
    read = set(claims)
    for number, labels in box_labels(found, [entry.path for entry, _ in opened], scans):
        claims[number].append(labels)
    for number, path in _masks(found, kind, scans, places, strict, read):
        claims[number].append(mask_labels(path, scans[number]))

    cohort = []
    for number, (entry, series) in enumerate(opened):
        own = [mask_labels(entry.mask, series.best)] if entry.mask else claims[number]
        own = [labels for labels in own if not labels.uncorrected] or own
        if len(own) > 1:
            raise TomolensError(
                f"{places[number].path} has more than one set of labels: {own[0].file} and {own[1].file}. "
                "Keep one, or name it in the mask column of a scans.csv."
            )
        cohort.append(_labelled(series, own[0] if own else None, places[number].uid))
    if uncorrected := sum(series.labels.uncorrected for series in cohort if series.labels):
        log.warning(
            "Note: %d of the masks are just as Tomolens wrote them. Take out any that nobody has checked.",
            uncorrected,
        )
    return cohort


def _note_unread(scanless: set[Entry]) -> None:
    """Radiographs and SEGs are expected among these, but a scan that drops out changes every score."""
    damaged = {one.patient for one in scanless if any(file.damaged for file in survey(one.path).skipped)}
    for code in sorted(map(patient_code, damaged)):
        log.warning("Note: a scan of %s cannot be read, and is left out; `tomolens info` says why.", code)


def _labelled(series: Series, labels: Labels | None, uid: str | None) -> Labelled:
    # Crops and patches know a public patient by code alone, which a renamed folder still has in its headers.
    codes = [public_code(frame.series.patient_id) for frame in frames_of(series.best)[:1]]
    changed: dict[str, Any] = {
        "keys": series.keys.union(filter(None, [uid and uid_key(uid), *codes])),
        "fingerprint": short_hash((series.fingerprint + (labels.digest if labels else "")).encode()),
    }
    return Labelled(**(vars(series) | changed), labels=labels, uid=uid)


def _luna16_without_scans(found: LabelFiles) -> list[Labelled]:
    uids = sorted({uid for table in found.tables["seriesuids.csv"] for uid in read_series_uids(table)})
    if not uids:
        raise TomolensError(
            "The data has LUNA16's annotations, but neither its scans nor its seriesuids.csv, "
            "so the number of scans is not known."
        )
    annotations, cohort = luna16_annotations(found), []
    for uid in uids:
        labels, code = (
            listed_labels("LUNA16", "annotations.csv", annotations.get(uid, []), None),
            patient_code(uid),
        )
        cohort.append(Labelled(code, code, None, frozenset(), labels.digest, None, None, labels, uid))
    return cohort


def _survey(paths: list[Path]) -> tuple[list[Entry], LabelFiles, bool]:
    """The scans and label files, and whether every mask must have a scan, which a list's need not."""
    entries: list[Entry] = []
    found, strict = LabelFiles(), True
    for path in paths:
        if not path.exists():
            raise TomolensError(f"{path} does not exist.")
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
    codes = {uid: code for table in found.tables["metadata.csv"] for uid, code in read_patient_codes(table)}
    return [replace(one, patient=codes.get(uid_in_name(one.path) or "", one.patient)) for one in entries]


def _place(entry: Entry, scan: Scan) -> Place:
    frames = frames_of(scan)
    if not frames:
        return Place(entry.path)
    first = frames[0].entry
    path = entry.path if first.archive or entry.path.is_file() else Path(first.location).parent
    return Place(path, frozenset(filter(None, [frames[0].series.uid])))


def _masks(
    found: LabelFiles, kind: str, scans: list[Scan], places: list[Place], strict: bool, read: set[int]
) -> Iterator[tuple[int, Path]]:
    """Each mask with its scan's number. LIDC's outlines also come as SEGs, which `read` scans skip."""
    slices = {frame.entry.location for scan in scans for frame in frames_of(scan)}
    images, segs = mask_places(found.masks, (path for path in found.others if path not in slices), kind)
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
