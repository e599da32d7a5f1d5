"""Label volumes from other tools, put on a scan's grid by where their voxels lie in the patient."""

import logging
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Mask
from tomolens.core.geometry import Geometry
from tomolens.core.resample import EvenStack
from tomolens.core.scan import Scan
from tomolens.io.entries import Entry
from tomolens.io.images.image import Image
from tomolens.io.images.nifti import is_sheared, shear_mm
from tomolens.io.images.objects import unpack_image
from tomolens.io.images.provenance import Provenance
from tomolens.io.images.reader import open_image
from tomolens.io.images.writer import save_image
from tomolens.io.itk_snap import straighten
from tomolens.io.label_canvas import LabelCanvas
from tomolens.io.names import expand_path, image_suffix
from tomolens.io.output import staged_output
from tomolens.io.sources import Source
from tomolens.io.writing import even_stack, image_notes

if TYPE_CHECKING:
    import SimpleITK
    from nibabel.spatialimages import SpatialImage

_log = logging.getLogger(__name__)


def read_mask(path: "str | PathLike[str] | SpatialImage | SimpleITK.Image", scan: Scan) -> Mask:
    """Read a mask, and put it on a scan's grid by where its voxels lie in the patient.

    Args:
        path: A NIfTI, NRRD, MetaImage, DICOM SEG or RTSTRUCT file, or a nibabel or SimpleITK image. It may
            have any axis order, and be cropped or have an empty margin.
        scan: The scan that it was drawn on.

    Returns:
        The mask, with `labels` in the scan's shape, and the segments' `names` if the file has them. Where
        segments overlap, the later one wins.

    Raises:
        TomolensError: If it is no label map, or if its voxels are not the scan's. A mask is never resampled.

    Example:
        >>> scan = tl.read("study/")
        >>> mask = tl.read_mask("liver.seg.nrrd", scan)
        >>> mean_hu = scan.hu[mask.labels == 1].mean()
    """
    if not isinstance(scan, Scan):
        raise TomolensError(f"`scan` must be a Scan, as from tl.read, not {type(scan).__name__}.")
    if not isinstance(path, str | PathLike):
        values, geometry, _ = unpack_image(path)
        canvas = LabelCanvas(scan.geometry, "The image")
        _paint(canvas, _whole(values, canvas.name), geometry, scan)
        return Mask(canvas.labels, scan.geometry)
    file = expand_path(path)
    canvas = LabelCanvas(scan.geometry, file.name)
    names = paint_mask(file, scan, canvas)
    if canvas.overlaps:
        _log.warning(
            "Note: Segments overlap in %d voxels, which take the later one's label.", canvas.overlaps
        )
    return Mask(canvas.labels, scan.geometry, names)


def paint_mask(file: Path, scan: Scan, canvas: LabelCanvas) -> dict[int, str]:
    """Paint a file of any of those formats. Returns its segments' names by label."""
    if not file.is_file():
        raise TomolensError(f"{file} is not a file." if file.exists() else f"{file} does not exist.")
    if image_suffix(file):
        return _paint_image(open_image(Entry(file.name, str(file.absolute()))), canvas, scan)
    from tomolens.io.dicom.seg_reader import paint_seg  # pydicom is slow to import
    from tomolens.io.results.rtstruct_reader import is_rtstruct, paint_rtstruct

    return (paint_rtstruct if is_rtstruct(file) else paint_seg)(file, scan, canvas)


def write_mask(mask: Mask, path: str | PathLike[str], overwrite: bool = False) -> Path:
    """Write a mask as an image file, on the grid that its scan has as an image file.

    Args:
        mask: Whole-number labels on a scan's geometry.
        path: A name that ends in .nii.gz, .nii, .nrrd or .mha.
        overwrite: Replace a file that Tomolens wrote there before.

    Returns:
        The path.

    Raises:
        TomolensError: If the labels are negative or fractional, or the file exists and may not be replaced.

    Example:
        >>> scan = tl.read("study/")
        >>> path = tl.write_mask(tl.Mask(scan.hu > 300, scan.geometry), "bone.nii.gz")
    """
    if not isinstance(mask, Mask):
        raise TomolensError(f"`mask` must be a tl.Mask(labels, scan.geometry), not {type(mask).__name__}.")
    if not image_suffix(Path(path)):
        raise TomolensError(f"{path} must end in .nii.gz, .nii, .nrrd or .mha.")
    with staged_output(path, overwrite) as staged:
        save_mask(mask, staged, Provenance())
    for note in image_notes(mask.geometry, Path(path)):
        _log.warning("Note: %s", note)
    return expand_path(path)


def save_mask(mask: Mask, path: Path, provenance: Provenance) -> None:
    """`write_mask` to a staged path."""
    labels = _whole(mask.labels, "The mask")
    even = None if mask.geometry.is_regular else even_stack(mask.geometry)
    save_image(
        path,
        even.geometry if even else mask.geometry,
        lambda index: even.labels(labels, index) if even else labels[index],
        "Write",
        labels.dtype.newbyteorder("<").str,
        provenance,
    )


def _whole(values: Array, name: str) -> Array:
    """In the smallest unsigned type that holds them."""
    if values.min() < 0 or values.max() >= 2**32 or (values.dtype.kind == "f" and (values % 1).any()):
        raise TomolensError(f"{name} is not a label map: it holds negative or fractional values.")
    return values.astype(np.min_scalar_type(int(values.max())), copy=False)


def _paint_image(image: Image, canvas: LabelCanvas, scan: Scan) -> dict[int, str]:
    stored = image.load()
    if (image.slope, image.intercept) != (1, 0):
        scaled = stored * np.float32(image.slope) + np.float32(image.intercept)
        stored = np.where(np.abs(scaled - np.rint(scaled)) < 0.01, np.rint(scaled), scaled)
    layers = _whole(stored, canvas.name)
    segments = _slicer_segments(image.fields)
    if image.layers > 1 and not segments:
        raise TomolensError(f"{canvas.name} holds {image.layers} volumes, not one label map.")
    if image.layers == 1:
        _paint(canvas, layers[0], image.geometry, scan)
        return {value: name for _, value, name in segments}
    # Each of Slicer's layers has its own label values, so the segments are numbered afresh.
    for label, (layer, value, _) in enumerate(segments, 1):
        if layer >= image.layers:
            raise TomolensError(f"{canvas.name} names a layer that it does not hold.")
        _paint(canvas, (layers[layer] == value) * np.min_scalar_type(label).type(label), image.geometry, scan)
    return {label: name for label, (_, _, name) in enumerate(segments, 1)}


def _paint(canvas: LabelCanvas, labels: Array, geometry: Geometry, scan: Scan) -> None:
    own = canvas.geometry
    even = None if own.is_regular else EvenStack(own)
    if even and (even.geometry.matches(geometry) or straighten(even.geometry).matches(geometry)):
        # Drawn on our conversion of an uneven scan.
        canvas.paint_slices(enumerate(even.restore_labels(labels)))
    elif _is_itk_view(geometry, scan):
        canvas.paint_slices(enumerate(labels))
    else:
        canvas.paint(labels, geometry)


def _is_itk_view(geometry: Geometry, scan: Scan) -> bool:
    """Whether programs built on ITK show the scan there, and so save there a mask drawn slice for slice."""
    own, forms = scan.geometry, scan.source.forms if isinstance(scan.source, Source) else None
    if forms and Geometry.from_affine(own.shape, forms.to_qform @ own.affine, space="LPS").matches(geometry):
        return True
    # A qform squares up a slight shear, about the first voxel.
    same_start = np.allclose(own.positions_mm[0], geometry.positions_mm[0], rtol=0, atol=0.01)
    if same_start and not is_sheared(own) and own.matches(geometry, shear_mm(own) + 0.01):
        return True
    return straighten(own).matches(geometry)  # ITK ignores a series' tilt and uneven gaps


def _slicer_segments(fields: Mapping[str, str]) -> list[tuple[int, int, str]]:
    """Each segment's layer, label value and name. Older files have one layer a segment."""
    numbers = sorted(int(found[1]) for key in fields if (found := re.fullmatch(r"Segment(\d+)_ID", key)))
    return [
        (
            int(fields.get(f"Segment{number}_Layer", number)),
            int(fields.get(f"Segment{number}_LabelValue", 1)),
            fields.get(f"Segment{number}_Name", ""),
        )
        for number in numbers
    ]
