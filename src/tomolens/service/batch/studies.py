"""The studies of a batch, from a folder tree or a CSV."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from tomolens.core.errors import TomolensError
from tomolens.io.entries import list_entries
from tomolens.io.folders import walk
from tomolens.io.listing import printable
from tomolens.io.names import expand_path, image_suffix
from tomolens.io.tables import Row, read_csv

# The columns of a CSV that mean something. All others are only carried into the tables.
PARTICIPANT, VISIT, DAYS, LABEL = "participant", "visit", "days", "label"
_PATH_COLUMNS = ("path", "input", "scan", "folder", "study")
_BESIDE_SCANS = re.compile(
    r"(\.(txt|md|[ct]sv|json|xml|html?|png|jpe?g|pdf|xlsx?|docx?|z?raw|raw\.gz|db|ini)|^(DICOMDIR|LICENSE|README))$",
    re.IGNORECASE,
)
_COMMON_WORDS = {
    "ct",
    "dicom",
    "in",
    "of",
    "data",
    "scan",
    "scans",
    "study",
    "series",
    "image",
    "images",
    "zip",
}
# How a NRRD or MetaImage header names the file with its values, which may be missing.
_DATA_FILE = re.compile(r"data ?file *[=:](.+)", re.IGNORECASE)
_HEADER_CHARACTERS = 2**14
# A word with a hidden name or a folder's separator in it, or with a file's suffix.
_PATH_OR_FILE = r"(?<!\S)(\S*(…|[/\\])\S*?|\S+\.[A-Za-z]{2,5})(?=[:,.)]*(\s|$))"


@dataclass(frozen=True)
class Study:
    """One INPUT of a single-scan command. Each CT scan in it is processed, unless `series` picks one.

    Attributes:
        name: Its path in the tree, or as the CSV gives it. It may name a patient.
        listed: Whether a CSV named it, which makes it a failure to hold no CT.
        columns: The other cells of its row in that CSV.
    """

    path: Path
    name: str
    series: str | None = None
    listed: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)

    @property
    def code(self) -> str:
        """What logs, pages and folders call it, unless its scans have a result under another code."""
        return f"s{hashlib.sha256(ascii((self.name, self.series)).encode()).hexdigest()[:12]}"


def find_studies(source: Path) -> list[Study]:
    if not source.exists():
        raise TomolensError(f"{source} does not exist.")
    if source.is_file() and source.suffix.lower() in (".csv", ".tsv"):
        studies = _studies_in_table(source)
    elif source.is_dir():
        paths = sorted(_studies_in_tree(source))
        studies = [Study(path.absolute(), path.relative_to(source).as_posix()) for path in paths]
    else:
        raise TomolensError(
            f"A batch needs a folder of studies, or a CSV that lists them; {source} is neither."
        )
    if not studies:
        raise TomolensError(f"{source} holds no studies.")
    return studies


def _studies_in_table(table: Path) -> list[Study]:
    studies: dict[str, Study] = {}
    for row in read_csv(table, any_of=_PATH_COLUMNS):
        study = _study_in_row(row, table.parent)
        if earlier := studies.get(study.code):
            study = replace(study, columns=_join_columns(earlier.columns, study.columns, row))
        studies[study.code] = study
    return list(studies.values())


def _study_in_row(row: Row, folder: Path) -> Study:
    column = next(name for name in _PATH_COLUMNS if name in row)
    if not row[column]:
        raise row.refusal(f"the {column} is empty.")
    name = PurePosixPath(row[column].replace("\\", "/")).as_posix()
    # pandas writes 2 as 2.0 in a column that has empty cells.
    series = re.sub(r"^(\d+)\.0+$", r"\1", row.get("series", ""))
    others = {key: text for key, text in row.items() if key not in (column, "series")}
    return Study((folder / expand_path(name)).absolute(), name, series or None, listed=True, columns=others)


def _join_columns(first: Mapping[str, str], second: Mapping[str, str], row: Row) -> dict[str, str]:
    """A study that is listed twice is processed once, and keeps the text of both rows."""
    for key in (PARTICIPANT, VISIT, DAYS):
        if first.get(key) != second.get(key):
            raise row.refusal(f"this study is listed above with another {key}.")
    return {
        key: "; ".join(filter(None, dict.fromkeys([*first[key].split("; "), second[key]]))) for key in first
    }


def _studies_in_tree(root: Path) -> Iterator[Path]:
    """Each image file, each zip, and each folder that has DICOM files directly in it."""
    for folder in walk(root):
        folder.folders[:] = filter(_is_visible, folder.folders)
        files = list(filter(_is_visible, folder.files))
        whole = list(filter(_is_whole_study, files))
        loose = [file for file in files if not (_is_whole_study(file) or _BESIDE_SCANS.search(file.name))]
        has_studies = bool(whole or folder.folders)
        # A folder that cannot be listed fails in the open, as a study, and stops no other.
        if folder.error or (loose and (not has_studies or any(map(_is_dicom, loose)))):
            folder.folders.clear()
            yield folder.path
        else:
            yield from whole


def _is_visible(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def _is_whole_study(file: Path) -> bool:
    is_broken_link = file.is_symlink() and not file.exists()
    return is_broken_link or bool(image_suffix(file)) or file.suffix.lower() == ".zip"


def _is_dicom(path: Path) -> bool:
    from tomolens.io.dicom.header import looks_like_dicom  # pydicom is slow to import

    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return looks_like_dicom(file.read(132))
    return False


def without_names(reason: str, study: Study) -> str:
    """A reason that a page may show: with "[file]" for the name of each of the study's files and folders."""
    names = {*study.path.parts[1:], *PurePosixPath(study.name).parts}
    with suppress(TomolensError, OSError):
        names.update(part for entry in list_entries(study.path) for part in entry.name.split("/"))
        if image_suffix(study.path):
            with study.path.open(encoding="utf-8", errors="replace") as header:
                names.update(name.strip() for name in _DATA_FILE.findall(header.read(_HEADER_CHARACTERS)))
    for path in (str(study.path), repr(str(study.path))):
        reason = reason.replace(path, "The study")
    forms = {form for name in names for form in (name, printable(name), repr(name)[1:-1])}
    for form in sorted(forms, key=len, reverse=True):
        # A folder called 1 or CT names nobody, and such words are part of many reasons.
        is_common = len(form) < 2 or (len(form) < 4 and form.isdigit()) or form.lower() in _COMMON_WORDS
        if form in reason and not is_common:
            reason = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", "…", reason)
    reason = re.sub(_PATH_OR_FILE, "[file]", reason)
    return " ".join(reason.split())
