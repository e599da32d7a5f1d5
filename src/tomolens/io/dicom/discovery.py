"""The CT scans among DICOM files, each with what is wrong or unusual about it."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError, list_names
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import track
from tomolens.core.scan import Scan
from tomolens.io import limits
from tomolens.io.dicom.elements import Elements
from tomolens.io.dicom.frames import Damaged, Frame, read_frames
from tomolens.io.dicom.header import decode_text, read_header
from tomolens.io.dicom.kinds import read_facts
from tomolens.io.dicom.phases import name_phases
from tomolens.io.dicom.pixels import read_hu
from tomolens.io.dicom.stacks import Stack, geometry_of, sort_into_stacks
from tomolens.io.entries import Entry, SkipKind, Skipped
from tomolens.io.listing import ListedScan, geometry_notes
from tomolens.io.sources import Source

_SIBLINGS_TRIED = 6


def find_scans(root: Path, entries: list[Entry]) -> tuple[list[ListedScan], list[Skipped]]:
    frames: list[Frame] = []
    damaged: list[Damaged] = []
    skipped: list[Skipped] = []
    for result in map(read_frames, track(entries, "Sort", len(entries))):
        if isinstance(result, Skipped):
            skipped.append(result)
        elif isinstance(result, Damaged):
            damaged.append(result)
            kind = SkipKind.DAMAGED if result.series else SkipKind.UNUSABLE
            skipped.append(Skipped(result.entry.name, result.reason, kind))
        else:
            frames += result
    stacks, unused, left_out = sort_into_stacks(frames)
    intact = {frame.sop_uid for frame in frames}
    # A damaged copy of an intact file loses nothing, if UIDs can be trusted to say so.
    if len(intact) == len({frame.entry.name for frame in frames}) > 1:
        damaged = [file for file in damaged if not file.sop_uid or file.sop_uid not in intact]
    by_series = defaultdict(list)
    for stack in stacks:
        by_series[stack[0].series].append(stack)
    found = []
    for series, volumes in by_series.items():
        odd = [(frame, why) for frame, why in left_out if frame.series == series]
        names = name_phases([[frame.phase for frame in stack] for stack in volumes])
        for stack, name in zip(volumes, names, strict=True):
            notes = _notes(root, stack, len(volumes), odd)
            found.append((stack, _list_stack(root, stack, f"({name})" * (len(volumes) > 1), notes, damaged)))
    ranked = sorted(found, key=lambda pair: _rank(pair[0][0]))
    return [scan for _, scan in ranked], skipped + unused


def _list_stack(root: Path, stack: Stack, phase: str, notes: list[str], damaged: list[Damaged]) -> ListedScan:
    first, geometry = stack[0], geometry_of(stack)
    with first.entry.open() as file:
        header = read_header(file)
    elements = header.elements if header else Elements()
    files = tuple(dict.fromkeys(frame.entry for frame in stack))
    scan = Scan(
        geometry,
        partial(_slice, stack),
        Source(root.absolute(), geometry, tuple(stack), files),
        notes=(*geometry_notes(geometry), *notes),
        declared_units=next((frame.units for frame in stack if frame.units), None),
        facts=read_facts(elements),
    )
    number = elements.text("SeriesNumber")
    description = " ".join(
        filter(None, [number and f"series {number}", decode_text(elements, "SeriesDescription"), phase])
    )
    name = first.entry.name if len(files) == 1 else first.entry.folder
    return ListedScan(scan, name, first.series.uid or None, description, _problem(stack, geometry, damaged))


def _slice(stack: Stack, index: int) -> Hu:
    return read_hu(stack[index])


def _rank(frame: Frame) -> tuple[str, ...]:
    """By patient, study and series number, so that renaming files does not renumber the scans."""
    series = frame.series
    return series.patient_id, series.study_uid, series.stand_in.partition("/")[0].zfill(12), series.uid


def _has_siblings(file: Path, frame: Frame) -> bool:
    """Whether other slices of its series lie beside it, going by the first few files."""
    with suppress(OSError):
        for other in islice(filter(Path.is_file, file.parent.iterdir()), _SIBLINGS_TRIED):
            found = read_frames(Entry(other.name, str(other)))
            if isinstance(found, list) and found[0].series == frame.series and other.name != file.name:
                return True
    return False


def _notes(root: Path, stack: Stack, in_series: int, left_out: list[tuple[Frame, str]]) -> list[str]:
    notes = []
    for why in dict.fromkeys(why for _, why in left_out):
        numbers = [f"{frame.order[0]:g}" for frame, its in left_out if its == why]
        notes.append(f"Left out, because {why}: the image with Instance Number {list_names(numbers)}.")
    if len(stack) == 1 and root.is_file() and not stack[0].entry.archive and _has_siblings(root, stack[0]):
        notes.append("Only this one slice is read. Name the folder to read its whole series.")
    if in_series > 1:
        notes.append(f"This is one of {in_series} volumes that share a series.")
    if stack[0].series != stack[-1].series:
        notes.append("Each slice has its own series UID. They were joined by their positions.")
    if any(frame.encoding.lossy for frame in stack):
        notes.append("The images went through lossy compression, which changes noise and fine detail.")
    return notes


def _problem(stack: Stack, geometry: Geometry, damaged: list[Damaged]) -> str | None:
    try:
        limits.check_stack(*geometry.shape)
    except TomolensError as error:
        return str(error)
    unscaled = next((frame for frame in stack if not frame.states_rescale), None)
    if unscaled and any(frame.intercept for frame in stack):
        return f"{unscaled.entry.name} lacks the rescale intercept that the other slices have."
    # A file that is too damaged to name its series is judged by its folder and its name.
    places = {(frame.entry.folder, _name_style(frame.entry)) for frame in stack} if damaged else set()
    joined = stack[0].series != stack[-1].series
    for file in damaged:
        if file.series == stack[0].series:
            return f"{file.entry.name}, a slice of this scan, is {file.reason}."
        if (joined or file.series is None) and (file.entry.folder, _name_style(file.entry)) in places:
            return (
                f"{file.entry.name} is {file.reason}, and may be a slice of this scan. "
                "Copy it again, or remove it if it is not."
            )
    return None


def _name_style(entry: Entry) -> tuple[str, bool]:
    """The suffix, unless it is the end of a UID, and whether there are digits."""
    name = entry.name.rpartition("/")[2]
    suffix = Path(name).suffix.lower()
    return suffix if suffix[1:].isalpha() else "", any(map(str.isdigit, name))
