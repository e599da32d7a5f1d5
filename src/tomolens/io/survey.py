"""What an input holds: its CT scans, and the reason for each file that is set aside."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io.entries import Entry, SkipKind, Skipped, list_entries
from tomolens.io.images.provenance import Provenance
from tomolens.io.images.reader import ImageSlices, looks_like_mask, open_image
from tomolens.io.listing import ListedScan, geometry_notes, printable
from tomolens.io.names import MASK_FILE, image_suffix, input_root
from tomolens.io.sources import Source, files_of


@dataclass(frozen=True, eq=False)
class Survey:
    """The scans in `path`, and the files that are no part of one."""

    path: Path
    scans: list[ListedScan]
    skipped: list[Skipped]

    def why_empty(self) -> str:
        """The refusal for an input with no scan."""
        counts = Counter(file.reason for file in self.skipped)
        names = {file.reason: file.name for file in reversed(self.skipped)}
        lines = [
            printable(f"  {names[reason]}{f' and {count - 1} more' * (count > 1)}: {reason}")
            for reason, count in counts.most_common(8)
        ]
        return "\n".join([f"{self.path} holds no CT scan" + (":" if lines else ", and no files."), *lines])


def survey(path: str | PathLike[str]) -> Survey:
    """Find the scans in a file, folder tree or zip, from headers alone wherever they suffice."""
    root = input_root(path)
    listed = list_entries(root)
    skipped = [entry for entry in listed if isinstance(entry, Skipped)]
    entries = [entry for entry in listed if isinstance(entry, Entry)]
    scans: list[ListedScan] = []
    if others := [entry for entry in entries if not image_suffix(entry.name)]:
        from tomolens.io.dicom.discovery import find_scans  # pydicom is slow to import

        scans, unused = find_scans(root, others)
        skipped += unused
    images = [entry for entry in entries if image_suffix(entry.name)]
    first_image = len(scans)
    has_rivals = len(images) + len(scans) > 1
    for entry in images:
        try:
            result = _list_image(root, entry, has_rivals)
        except TomolensError as error:
            if root.is_file() and not entry.archive:
                raise
            result = Skipped(entry.name, str(error).removeprefix(entry.name).lstrip(": "), SkipKind.DAMAGED)
        if isinstance(result, ListedScan):
            scans.append(result)
        else:
            skipped.append(result)
    # A detached header's data file was first taken for a stray.
    used = {file.name for found in scans[first_image:] for file in files_of(found.scan)}
    skipped = sorted((file for file in skipped if file.name not in used), key=lambda file: file.name)
    notes: tuple[str, ...] = ()
    if damaged := sum(file.damaged for file in skipped):
        notes = (f"{damaged} of the input's files could not be read; `tomolens info` says why.",)
    numbered = [
        replace(found, number=number, scan=found.scan.with_notes(notes))
        for number, found in enumerate(scans, 1)
    ]
    return Survey(root, numbered, skipped)


def image_scan(
    geometry: Geometry,
    voxels: Hu | Callable[[int], Hu],
    provenance: Provenance | None,
    is_8_bit: bool,
    source: Source | None = None,
    notes: tuple[str, ...] = (),
) -> Scan:
    """A scan from an image file or object, with the notes that its header calls for."""
    if provenance is None:
        is_identity = np.allclose(np.abs(geometry.affine[:, [2, 1, 0, 3]]), np.eye(4), rtol=0, atol=1e-6)
        provenance = Provenance(placeholder_grid=is_identity)
    if provenance.unoriented:
        notes = ("The file states no orientation, so left, right, front and back are unknown.", *notes)
    if provenance.placeholder_grid:
        notes += (
            "The spacing and orientation look like placeholders: 1 mm voxels at the origin, as an identity "
            "affine gives. If they are, every size, volume and side is wrong.",
        )
    units = (
        "converted from a file in other units" if provenance.not_hu else "8-bit values" if is_8_bit else None
    )
    return Scan(geometry, voxels, source, (), (*notes, *geometry_notes(geometry)), units, provenance.facts)


def _list_image(root: Path, entry: Entry, has_rivals: bool) -> ListedScan | Skipped:
    image = open_image(entry)
    if (has_rivals or (root.is_dir() and entry.name == MASK_FILE)) and looks_like_mask(image):
        return Skipped(entry.name, "a mask or an 8-bit picture, not HU", SkipKind.OTHER)
    if image.layers > 1:
        raise TomolensError(
            f"{entry.name}: It holds {image.layers} volumes or colours. Save each volume as its own file."
        )
    provenance = image.provenance
    if image.unoriented:
        provenance = (provenance or Provenance())._replace(unoriented=True)
    files = tuple(dict.fromkeys([entry, image.data]))
    source = Source(root.absolute(), image.geometry, files=files, forms=image.forms)
    is_8_bit = image.dtype.itemsize == 1 and image.slope == 1
    scan = image_scan(image.geometry, ImageSlices(image), provenance, is_8_bit, source, image.notes)
    return ListedScan(scan, entry.name, description=scan.facts.processing)
