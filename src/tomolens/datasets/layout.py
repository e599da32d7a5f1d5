"""Which files under `--data` belong to which patient, dose and split, from their paths or a CSV."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.datasets.patients import public_code
from tomolens.io.tables import read_csv

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_DOSES = {
    **dict.fromkeys(("low", "lowdose", "quarter", "qd", "ld", "ldct"), "low"),
    **dict.fromkeys(("full", "fulldose", "normal", "high", "fd", "nd", "ndct"), "full"),
}
_FILLER = {"dose", "images", "dicom", "data", "scans"}
_LABELS = {"mask", "masks", "label", "labels", "seg", "segmentation"}
_LABEL_FOLDER = re.compile(r"masks?|labels?(Tr|Ts)?|seg(mentations?)?", re.IGNORECASE)
_ONE_FILE = re.compile(r"\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|zip)$", re.IGNORECASE)
_DICOM = re.compile(r"(\.(dcm|ima)|^DICOMDIR)$", re.IGNORECASE)
_NEVER_SCANS = re.compile(r"(\.(txt|md|csv|tsv|json|xml|html|png|jpe?g|pdf|z?raw|db|ini)|^LICENSE)$", re.I)
_LIST_FILES = ("pairs.csv", "scans.csv")


@dataclass(frozen=True)
class Entry:
    """A scan, or a low-dose scan and its full-dose partner. At least one path is set.

    Attributes:
        patient: As the folder or the CSV names them, which may be a real name.
        listed: Whether a CSV named the patient, which then outranks the headers.
    """

    patient: str
    split: str | None
    low: Path | None
    full: Path | None
    listed: bool = False


def find_entries(data: Path) -> list[Entry]:
    """The entries of a CSV, of a folder's `pairs.csv` or `scans.csv`, or of a folder tree."""
    if not data.exists():
        raise TomolensError(f"{data} does not exist.")
    for table in (data, *(data / name for name in _LIST_FILES)):
        if table.is_file() and table.suffix.lower() in (".csv", ".tsv"):
            return _listed(table)
    entries = _paired([_located(path, data) for path in _scan_paths(data)])
    if not entries:
        raise TomolensError(f"{data} holds no scans.")
    return entries


def _listed(table: Path) -> list[Entry]:
    entries = []
    for row in read_csv(table, required=("patient",)):
        where = f"{table.name}, line {row.line}"
        names = [row.get("low"), row.get("full") or row.get("scan")]
        low, full = (table.parent / name.replace("\\", "/") if name else None for name in names)
        if not (row["patient"] and (low or full)):
            raise TomolensError(f"{where}: it needs a patient, and a path under low and full, or under scan.")
        if {"low", "full"} <= row.keys() and not (row.get("scan") or (low and full)):
            raise TomolensError(f"{where}: a pair needs both low and full. A lone scan goes under scan.")
        for path in (low, full):
            if path and not path.exists():
                raise TomolensError(f"{where}: {path} does not exist.")
        split = row.get("split", "").lower()
        if split and split not in SPLITS:
            raise TomolensError(f"{where}: the split is '{split}', not train, validation or test.")
        entries.append(Entry(row["patient"], SPLITS.get(split), low, full, listed=True))
    if not entries:
        raise TomolensError(f"{table} lists no scans.")
    return entries


def _scan_paths(path: Path) -> Iterator[Path]:
    """Each image file or zip, and each folder of DICOM files."""
    if path.is_file():
        yield path
        return
    children = sorted(child for child in path.iterdir() if not child.name.startswith((".", "__MACOSX")))
    folders = [child for child in children if child.is_dir() and not _LABEL_FOLDER.fullmatch(child.name)]
    files = [child for child in children if child.is_file() and not _NEVER_SCANS.search(child.name)]
    others = [file for file in files if not _ONE_FILE.search(file.name)]
    if others and (any(_DICOM.search(file.name) for file in others) or len(others) == len(files + folders)):
        yield path
        return
    yield from (file for file in files if _ONE_FILE.search(file.name) and not _LABELS & {*_words(file.name)})
    for folder in folders:
        yield from _scan_paths(folder)


@dataclass(frozen=True)
class _Located:
    path: Path
    patient: str
    split: str | None
    dose: str | None
    rest: tuple[str, ...]


def _located(path: Path, data: Path) -> _Located:
    above, own = data.absolute().parent.name, _ONE_FILE.sub("", data.resolve().name)
    parts = [_ONE_FILE.sub("", part) for part in path.relative_to(data).parts]
    # `--data test/L506` is still test data.
    split = next((SPLITS[p.lower()] for p in reversed([above, own, *parts]) if p.lower() in SPLITS), None)
    words = [word for part in parts or [own] for word in _words(part)]
    dose = next((_DOSES[word] for word in reversed(words) if word in _DOSES), None)
    names = (_without_dose(part) for part in parts if part.lower() not in SPLITS)
    patient = public_code("/".join([own, *parts])) or next(filter(None, names), own)
    return _Located(path, patient, split, dose, tuple(word for word in words if word not in _DOSES))


def _paired(found: list[_Located]) -> list[Entry]:
    """Pairs paths that differ only in their dose, and then a patient's only two paths."""
    entries, waiting = [], found
    for by_whole_path in (True, False):
        groups = defaultdict(list)
        for item in waiting:
            groups[item.patient, item.split, item.rest if by_whole_path else ()].append(item)
        waiting = []
        for group in groups.values():
            doses = {item.dose: item.path for item in group}
            if len(group) == 2 and doses.keys() == {"low", "full"}:
                entries.append(Entry(group[0].patient, group[0].split, doses["low"], doses["full"]))
            else:
                waiting += group
    has_pairs = bool(entries)
    for item in waiting:
        if has_pairs and item.dose == "low":
            raise TomolensError(f"{item.path} has no full-dose partner, though other scans are paired.")
        low, full = (item.path, None) if item.dose == "low" else (None, item.path)
        entries.append(Entry(item.patient, item.split, low, full))
    return entries


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _without_dose(name: str) -> str:
    """`anna_low` and `anna_full` are both `anna`, and `Full Dose` names nobody."""
    pieces = re.split(r"([\W_]+)", name)
    return "".join(piece for piece in pieces if piece.lower() not in {*_DOSES, *_FILLER}).strip(" _-.")
