"""The studies of a batch, from a folder tree or a CSV."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tomolens.core.errors import TomolensError
from tomolens.io.names import expand_path, image_suffix
from tomolens.io.tables import read_csv

_PATH_COLUMNS = ("path", "input", "scan", "folder", "study")
_BESIDE_SCANS = re.compile(
    r"(\.(txt|md|[ct]sv|json|xml|html?|png|jpe?g|pdf|xlsx?|docx?|z?raw|raw\.gz|db|ini)|^(DICOMDIR|LICENSE|README))$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Study:
    """One INPUT of a single-scan command. Each CT scan in it is processed, unless `series` picks one.

    Attributes:
        name: Its path in the tree, or as the CSV gives it. It may name a patient.
        listed: Whether a CSV named it, which makes it a failure to hold no CT.
    """

    path: Path
    name: str
    series: str | None = None
    listed: bool = False

    @property
    def code(self) -> str:
        """What logs, pages and folders call it."""
        return f"s{hashlib.sha256(ascii((self.name, self.series)).encode()).hexdigest()[:12]}"


def find_studies(source: Path) -> list[Study]:
    if not source.exists():
        raise TomolensError(f"{source} does not exist.")
    if source.is_file() and source.suffix.lower() in (".csv", ".tsv"):
        studies = list({study.code: study for study in _listed(source)}.values())
    elif source.is_dir():
        paths = _in_tree(source, set())
        studies = [Study(path.absolute(), path.relative_to(source).as_posix()) for path in paths]
    else:
        raise TomolensError(
            f"INPUT must be a folder of studies, or a CSV that lists them; {source} is neither."
        )
    if not studies:
        raise TomolensError(f"{source} holds no studies.")
    return studies


def _listed(table: Path) -> Iterator[Study]:
    for row in read_csv(table):
        column = next((name for name in _PATH_COLUMNS if name in row), None)
        if column is None:
            # Its columns are not quoted: with no header, they are a path, which may name a patient.
            raise TomolensError(f"{table} needs a header on its first line, with a column named path.")
        if not row[column]:
            raise TomolensError(f"{table}, line {row.line}: the {column} is empty.")
        name = PurePosixPath(row[column].replace("\\", "/")).as_posix()
        path = table.parent / expand_path(name)
        # pandas writes 2 as 2.0 in a column that has empty cells.
        series = re.sub(r"^(\d+)\.0+$", r"\1", row.get("series", ""))
        yield Study(path.absolute(), name, series or None, listed=True)


def _in_tree(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Each image file, each zip, and each folder that has DICOM files directly in it."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        items = [item for item in os.scandir(folder) if not item.name.startswith((".", "__MACOSX"))]
    except OSError:
        # As a study it fails in the open, and stops no other.
        yield folder
        return
    items.sort(key=lambda item: item.name)
    inner = [item for item in items if _is_study_or_tree(item)]
    names = {item.name for item in inner}
    loose = [Path(item) for item in items if item.name not in names and not _BESIDE_SCANS.search(item.name)]
    if loose and (not inner or any(_is_dicom(path) for path in loose if path.is_file())):
        yield folder
        return
    for item in inner:
        yield from _in_tree(Path(item), seen) if item.is_dir() else [Path(item)]


def _is_study_or_tree(item: os.DirEntry[str]) -> bool:
    is_broken_link = item.is_symlink() and not Path(item).exists()
    return (
        item.is_dir() or is_broken_link or bool(image_suffix(item.name)) or item.name.lower().endswith(".zip")
    )


def _is_dicom(path: Path) -> bool:
    from tomolens.io.dicom.header import looks_like_dicom  # pydicom is slow to import

    try:
        with path.open("rb") as file:
            return looks_like_dicom(file.read(132))
    except OSError:
        return False
