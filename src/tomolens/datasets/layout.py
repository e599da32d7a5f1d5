"""Which files under `--data` belong to which patient, dose and split, from their paths or a CSV."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tomolens.core.errors import TomolensError
from tomolens.datasets.patients import public_code
from tomolens.io.folders import Folder, walk
from tomolens.io.names import DICOM_FOLDER, IMAGE_FILE, MANIFEST, MASK_FILE, SEG_FILE
from tomolens.io.results.tables import JSON_FILE
from tomolens.io.tables import read_csv

SPLITS = {
    **dict.fromkeys(("train", "training", "imagestr"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "imagests"), "test"),
}


class Pairing(NamedTuple):
    """The words in a path that name the two halves of a pair. The first of each is its column in a CSV."""

    low: tuple[str, ...]
    full: tuple[str, ...]

    @property
    def halves(self) -> dict[str, str]:
        return dict.fromkeys(self.low, "low") | dict.fromkeys(self.full, "full")


DOSES = Pairing(
    ("low", "lowdose", "quarter", "qd", "ld", "ldct"),
    ("full", "fulldose", "normal", "high", "fd", "nd", "ndct"),
)
_FILLER = {"dose", "images", "dicom", "data", "scans"}
LABEL_WORDS = {"mask", "masks", "label", "labels", "seg", "segmentation"}
_LABEL_FOLDER = re.compile(r"masks?|labels?(Tr|Ts)?|seg(mentations?)?", re.IGNORECASE)
# Hidden files, LUNA16's lung masks, and the part of a scan that a detector could not assess.
_SET_ASIDE = re.compile(r"\.|__MACOSX|seg-lungs|not-assessed\.", re.IGNORECASE)
UID = re.compile(r"[12](?:\.\d+){4,}")
_ONE_FILE = re.compile(r"\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|zip)$", re.IGNORECASE)
_DICOM = re.compile(r"(\.(dcm|ima)|^DICOMDIR)$", re.IGNORECASE)
_NEVER_SCANS = re.compile(
    r"(\.(txt|md|[ct]sv(\.gz)?|json|xml|html|png|jpe?g|pdf|z?raw|db|ini)|^LICENSE)$", re.I
)
_LIST_FILES = ("pairs.csv", "scans.csv")


@dataclass(frozen=True)
class Entry:
    """A scan, or a low-dose scan and its full-dose partner. At least one path is set.

    Attributes:
        patient: As the folder or the CSV names them, which may be a real name.
        listed: Whether a CSV named the patient, which then outranks the headers.
        mask: The labels that a CSV gave it.
    """

    patient: str
    split: str | None
    low: Path | None
    full: Path | None
    listed: bool = False
    mask: Path | None = None

    @property
    def path(self) -> Path:
        """The full-dose scan's, if there is one."""
        path = self.full or self.low
        assert path is not None
        return path


def find_entries(data: Path, may_be_empty: bool = False, pairing: Pairing = DOSES) -> list[Entry]:
    """The entries of a CSV, of a folder's `pairs.csv` or `scans.csv`, or of a folder tree."""
    if not data.exists():
        raise TomolensError(f"{data} does not exist.")
    if table := list_file(data):
        return _read_list(table, pairing)
    entries = _pair_doses([_locate(path, data, pairing) for path in _scan_paths(data)], pairing)
    if not (entries or may_be_empty):
        raise TomolensError(f"{data} holds no scans.")
    return entries


def list_file(data: Path) -> Path | None:
    """The CSV that lists the scans of `data`, if it is or has one."""
    tables = (data, *(data / name for name in _LIST_FILES))
    return next(
        (table for table in tables if table.is_file() and table.suffix.lower() in (".csv", ".tsv")), None
    )


def walk_data(data: Path) -> Iterator[Folder]:
    """The folders under `data`, without what is set aside. One that cannot be listed is refused."""
    for folder in walk(data):
        if folder.error:
            raise TomolensError(f"{folder.path} cannot be read ({folder.error.strerror}).")
        for paths in (folder.folders, folder.files):
            paths[:] = [path for path in paths if not is_set_aside(path.name)]
        yield folder


def is_set_aside(name: str) -> bool:
    """Whether a file or folder is neither a scan nor a label."""
    return bool(_SET_ASIDE.match(name))


def is_label_name(name: str) -> bool:
    return not LABEL_WORDS.isdisjoint(words(name))


def is_label_folder(name: str) -> bool:
    return bool(_LABEL_FOLDER.fullmatch(name))


def is_result_folder(folder: Path) -> bool:
    """Whether a detector wrote it. Copying often loses the hidden manifest."""
    return (folder / MASK_FILE).is_file() and any((folder / name).is_file() for name in (MANIFEST, JSON_FILE))


def stem(name: str) -> str:
    return _ONE_FILE.sub("", name)


def uid_in_name(path: Path) -> str | None:
    """The series UID that an image file is named by, as LUNA16's are."""
    name = stem(path.name)
    return name if name != path.name and UID.fullmatch(name) else None


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _read_list(table: Path, pairing: Pairing) -> list[Entry]:
    entries, first, second = [], pairing.low[0], pairing.full[0]
    for row in read_csv(table, required=("patient",)):
        names = [row.get(first), row.get(second) or row.get("scan"), row.get("mask")]
        low, full, mask = (table.parent / name.replace("\\", "/") if name else None for name in names)
        if not (row["patient"] and (low or full)):
            raise row.refusal(f"it needs a patient, and a path under {first} and {second}, or under scan.")
        if {first, second} <= row.keys() and not (row.get("scan") or (low and full)):
            raise row.refusal(f"a pair needs both {first} and {second}. A lone scan goes under scan.")
        for path in (low, full, mask):
            if path and not path.exists():
                raise row.refusal(f"{path} does not exist.")
        if mask and not mask.is_file():
            raise row.refusal(f"the mask must be one file, but {mask} is a folder.")
        split = row.get("split", "").lower()
        if split and split not in SPLITS:
            raise row.refusal(f"the split is '{split}', not train, validation or test.")
        entries.append(Entry(row["patient"], SPLITS.get(split), low, full, listed=True, mask=mask))
    if not entries:
        raise TomolensError(f"{table} lists no scans.")
    return entries


def _scan_paths(data: Path) -> Iterator[Path]:
    """Each image file or zip, and each folder of DICOM files."""
    if data.is_file():
        yield data
        return
    for folder in walk_data(data):
        inner = folder.folders
        inner[:] = [child for child in inner if not is_label_folder(child.name)]
        files = [file for file in folder.files if not _NEVER_SCANS.search(file.name) and file.is_file()]
        if (folder.path / DICOM_FOLDER / SEG_FILE).is_file():
            # A detector's copy of a study has no patient ID, and as another patient would cross the split.
            files = [file for file in files if file.name != IMAGE_FILE]
        others = [file for file in files if not _ONE_FILE.search(file.name)]
        has_slices = any(
            _DICOM.search(file.name) and not (inner and is_label_name(file.name)) for file in others
        )
        if others and (has_slices or len(others) == len(files + inner)):
            inner.clear()
            yield folder.path
        else:
            yield from (
                file for file in files if _ONE_FILE.search(file.name) and not is_label_name(file.name)
            )


@dataclass(frozen=True)
class _Place:
    path: Path
    patient: str
    split: str | None
    dose: str | None
    rest: tuple[str, ...]


def _locate(path: Path, data: Path, pairing: Pairing) -> _Place:
    halves = pairing.halves
    above, own = data.absolute().parent.name, stem(data.resolve().name)
    parts = [stem(part) for part in path.relative_to(data).parts]
    # `--data test/L506` is still test data.
    split = next((SPLITS[p.lower()] for p in reversed([above, own, *parts]) if p.lower() in SPLITS), None)
    terms = [word for part in parts or [own] for word in words(part)]
    dose = next((halves[word] for word in reversed(terms) if word in halves), None)
    names = (_without_dose(part, halves) for part in parts if part.lower() not in SPLITS)
    patient = public_code("/".join([own, *parts])) or uid_in_name(path) or next(filter(None, names), own)
    return _Place(path, patient, split, dose, tuple(word for word in terms if word not in halves))


def _pair_doses(found: list[_Place], pairing: Pairing) -> list[Entry]:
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
            raise TomolensError(
                f"{item.path} has no partner named {pairing.full[0]}, though other scans are paired."
            )
        low, full = (item.path, None) if item.dose == "low" else (None, item.path)
        entries.append(Entry(item.patient, item.split, low, full))
    return entries


def _without_dose(name: str, halves: Iterable[str]) -> str:
    """`anna_low` and `anna_full` are both `anna`, and `Full Dose` names nobody."""
    pieces = re.split(r"([\W_]+)", name)
    return "".join(piece for piece in pieces if piece.lower() not in {*halves, *_FILLER}).strip(" _-.")
