"""What an input holds: its CT scans, and the reason for each file that is set aside."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.resample import runs
from tomolens.core.scan import Scan
from tomolens.io import limits
from tomolens.io.entries import Entry, Skipped, list_entries
from tomolens.io.images.image import Image
from tomolens.io.images.opening import ImageSlices, open_image
from tomolens.io.names import image_suffix
from tomolens.io.sources import Source


@dataclass(frozen=True, eq=False)
class Found:
    """One scan of an input.

    Attributes:
        number: What `--series` takes, from 1.
        name: Its file, or the folder of its first file, relative to the input.
        uid: Its series UID, if it has one.
        description: Its series description, and what tells it from other phases.
        problem: Why it cannot be used, such as a truncated slice.
    """

    number: int
    scan: Scan
    name: str
    uid: str | None = None
    description: str = ""
    problem: str | None = None

    def open(self) -> Scan:
        if self.problem:
            raise TomolensError(self.problem)
        return self.scan

    def summary(self) -> str:
        geometry = self.scan.geometry
        size = " x ".join(map(str, geometry.shape))
        spacing = " x ".join(f"{mm:.3g}" for mm in geometry.spacing_mm)
        parts = (f"{size} voxels of {spacing} mm", self.description, self.name and f"in {self.name}")
        return ", ".join(filter(None, parts))


@dataclass(frozen=True, eq=False)
class Survey:
    """The scans in `path`, and the files that are no part of one."""

    path: Path
    scans: list[Found]
    skipped: list[Skipped]

    def why_empty(self) -> str:
        """The refusal for an input with no scan."""
        if len(self.skipped) == 1:
            return (
                f"{self.path} holds no CT scan. {self.skipped[0].name}: {self.skipped[0].reason.rstrip('.')}."
            )
        reasons = Counter(skipped.reason for skipped in self.skipped).most_common(8)
        lines = [f"  {count} skipped: {reason}" for reason, count in reasons]
        return "\n".join([f"{self.path} holds no CT scan." + ("" if lines else " It has no files."), *lines])


def survey(path: str | PathLike[str]) -> Survey:
    """Find the scans in a file, folder tree or zip, from headers alone wherever they suffice."""
    root = Path(path).expanduser()
    listed = list_entries(root)
    skipped = [entry for entry in listed if isinstance(entry, Skipped)]
    entries = [entry for entry in listed if isinstance(entry, Entry)]
    scans: list[Found] = []
    if others := [entry for entry in entries if not image_suffix(entry.name)]:
        _add_dicom(root, others, scans, skipped)
    _add_images(root, [entry for entry in entries if image_suffix(entry.name)], scans, skipped)
    return Survey(root, scans, sorted(skipped, key=lambda entry: entry.name))


def _add_dicom(root: Path, entries: list[Entry], scans: list[Found], skipped: list[Skipped]) -> None:
    from tomolens.io.dicom.frames import Damaged, Frame, read_frames
    from tomolens.io.dicom.pixels import read_hu
    from tomolens.io.dicom.stacks import geometry_of, sort_into_stacks

    frames: list[Frame] = []
    damaged: list[Damaged] = []
    for result in map(read_frames, entries):
        if isinstance(result, Skipped):
            skipped.append(result)
        elif isinstance(result, Damaged):
            damaged.append(result)
            skipped.append(Skipped(result.entry.name, result.reason))
        else:
            frames += result
    stacks, unused = sort_into_stacks(frames)
    skipped += unused
    for stack in stacks:
        geometry = geometry_of(stack)
        limits.check_stack(*geometry.shape)
        scan = Scan(
            geometry,
            lambda index, stack=stack: read_hu(stack[index]),
            Source(root.absolute(), geometry, tuple(stack)),
            notes=geometry_notes(geometry),
            declared_units=stack[0].units,
        )
        bad = [d for d in damaged if d.series == stack[0].series]
        problem = f"{bad[0].entry.name} is {bad[0].reason}." if bad else None
        scans.append(
            Found(len(scans) + 1, scan, stack[0].entry.folder, stack[0].series.uid or None, "", problem)
        )


def _add_images(root: Path, entries: list[Entry], scans: list[Found], skipped: list[Skipped]) -> None:
    has_rivals = len(entries) + len(scans) > 1
    for entry in entries:
        try:
            image = open_image(entry)
            if has_rivals and _is_mask(entry, image):
                skipped.append(Skipped(entry.name, "a mask or 8-bit picture, not HU"))
                continue
            if image.layers:
                raise TomolensError(
                    f"{entry.name} holds {image.layers} volumes or colours. Save each volume as its own file."
                )
        except TomolensError as error:
            if root.is_file() and not entry.archive:
                raise
            skipped.append(Skipped(entry.name, str(error).removeprefix(entry.name).lstrip(": ")))
            continue
        source = Source(root.absolute(), image.geometry)
        notes = (*image.notes, *geometry_notes(image.geometry))
        scans.append(
            Found(len(scans) + 1, Scan(image.geometry, ImageSlices(image), source, notes=notes), entry.name)
        )


def _is_mask(entry: Entry, image: Image) -> bool:
    return entry.name.endswith("mask.nii.gz")


def geometry_notes(geometry: Geometry) -> tuple[str, ...]:
    """What is unusual about where the slices lie."""
    notes = []
    if not geometry.is_regular:
        notes.append(
            f"The slices are unevenly spaced, in {len(runs(geometry))} runs, {np.max(geometry.gaps_mm):.3g} mm apart at most."
        )
    return tuple(notes)
