"""The files under `--data` that hold labels, and not scans."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.datasets.layout import is_label_folder, is_label_name, walk_data
from tomolens.io.entries import Entry, list_entries
from tomolens.io.images.reader import looks_like_mask, open_image
from tomolens.io.lidc import lidc_digest, lidc_series_uid
from tomolens.io.names import image_suffix

TABLES = ("annotations.csv", "annotations_excluded.csv", "seriesuids.csv", "metadata.csv", "boxes.csv")
# Where LUNA16's downloads keep their tables, seen from the folder that holds the subsets.
_TABLE_FOLDERS = ("", "CSVFILES", "evaluationScript/annotations")
_NOT_DICOM = re.compile(r"\.(txt|md|csv|tsv|json|html|png|jpe?g|pdf|z?raw|gz|py|npz|label)$", re.IGNORECASE)


@dataclass
class LabelFiles:
    """The files of a tree, sorted by the kind of labels that they may hold.

    Attributes:
        masks: Image files that are named as masks, or hold only labels.
        others: Files that are slices of a scan, or else may be DICOM SEG.
        xml: XML files and zips, which may hold some.
        tables: By their name in `TABLES`.
    """

    masks: list[Path] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    xml: list[Path] = field(default_factory=list)
    tables: dict[str, list[Path]] = field(default_factory=lambda: {name: [] for name in TABLES})

    def add(self, path: Path, is_labels: bool = False) -> None:
        """Sort one file. `is_labels` says that its folder is named for labels."""
        name = path.name.lower()
        if self.is_table(path):
            tables = self.tables[name.removesuffix(".gz")]
            tables += [path] * (path not in tables)
        elif name.endswith((".xml", ".zip")):
            self.xml.append(path)
        elif image_suffix(name):
            if is_labels or is_label_name(name) or _holds_labels(path):
                self.masks.append(path)
        elif not _NOT_DICOM.search(name):
            self.others.append(str(path))

    @staticmethod
    def is_table(path: Path) -> bool:
        return path.name.lower().removesuffix(".gz") in TABLES

    def update(self, other: "LabelFiles") -> None:
        self.masks = list(dict.fromkeys(self.masks + other.masks))
        self.others += other.others
        self.xml += other.xml
        for table in (table for tables in other.tables.values() for table in tables):
            self.add(table)

    def __len__(self) -> int:
        return len(self.masks) + len(self.xml) + sum(map(len, self.tables.values()))


def find_label_files(root: Path) -> LabelFiles:
    """Everything under the absolute path `root`."""
    files = LabelFiles()
    if root.is_file():
        files.add(root)
    for folder in walk_data(root) if root.is_dir() else ():
        is_labels = any(map(is_label_folder, [root.name, *folder.name.split("/")]))
        for path in folder.files:
            files.add(path, is_labels)
    return files


def tables_beside(root: Path) -> list[Path]:
    """The tables next to `root`, which may be one of LUNA16's subsets or one scan of several."""
    paths = (root.parent / folder / name for folder in _TABLE_FOLDERS for name in TABLES)
    return [path for path in paths if path.is_file()]


def lidc_files(paths: Iterable[Path], uids: set[str]) -> dict[str, Entry]:
    """The XML of each of these series that has one. LIDC-IDRI holds copies, and one correction."""
    found = defaultdict(list)
    for path in paths if uids else ():
        for file in list_entries(path):
            is_xml = isinstance(file, Entry) and file.name.lower().endswith(".xml")
            if is_xml and isinstance(file, Entry) and (uid := lidc_series_uid(file)) and uid in uids:
                found[uid].append(file)
    chosen = {}
    for uid, files in found.items():
        files = [file for file in files if "resubmitted" in file.name.lower()] or files
        if len(files) > 1 and len(versions := {lidc_digest(file): file for file in files}) > 1:
            names = " and ".join(file.location for file in versions.values())
            raise TomolensError(f"{names} give one series different annotations. Remove all but one.")
        chosen[uid] = files[0]
    return chosen


def _holds_labels(path: Path) -> bool:
    return looks_like_mask(open_image(Entry(str(path), str(path))))
