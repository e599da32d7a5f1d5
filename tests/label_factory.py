"""Small labelled collections in the layouts that users have. Every number in them is made up."""

import numpy as np

import tomolens as tl
from tests.dicom_factory import body_hu

SHAPE, SPACING_MM, ORIGIN_MM = (8, 32, 40), (2.0, 0.8, 0.7), (-11.0, 23.0, 100.0)
UID_ROOT = "1.3.6.1.4.1.14519.5.2.1.6279.6001."


def blocks(*centres):
    """A label for each centre, on 3 x 3 x 3 voxels."""
    labels = np.zeros(SHAPE, np.uint8)
    for label, centre in enumerate(centres, 1):
        labels[tuple(slice(at - 1, at + 2) for at in centre)] = label
    return labels


def small_scan(seed=0, bright=()):
    """`bright` holds a centre and the HU of each block to add."""
    hu = body_hu(SHAPE, seed)
    for centre, value in bright:
        hu[blocks(centre) > 0] = value
    return tl.Scan.from_array(hu, SPACING_MM, ORIGIN_MM)


def place_mm(centre):
    return tuple(small_scan().geometry.to_patient(centre).tolist())


def save_mask(path, *centres):
    return tl.write_mask(tl.Mask(blocks(*centres), small_scan().geometry), path)


def save_table(path, header, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n", encoding="utf-8")
    return path


def save_luna16_scan(folder, number, scan):
    folder.mkdir(parents=True, exist_ok=True)
    uid = f"{UID_ROOT}{number}"
    scan.hu.astype("<i2").tofile(folder / f"{uid}.raw")
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "TransformMatrix": "1 0 0 0 1 0 0 0 1",
        "Offset": " ".join(map(str, scan.geometry.positions_mm[0])),
        "ElementSpacing": " ".join(map(str, scan.geometry.spacing_mm[::-1])),
        "DimSize": " ".join(map(str, scan.geometry.shape[::-1])),
        "ElementType": "MET_SHORT",
        "ElementDataFile": f"{uid}.raw",
    }
    (folder / f"{uid}.mhd").write_text("".join(f"{key} = {value}\n" for key, value in fields.items()))
    return uid


def square(row, column, half):
    """The pixels of a reader's line, `half` from the centre, in order."""
    side = range(-half, half)
    offsets = [*((-half, k) for k in side), *((k, half) for k in side)]
    return [(row + down, column + right) for down, right in [*offsets, *((-a, -b) for a, b in offsets)]]


def roi(dataset, points, inclusion="TRUE"):
    edges = "".join(f"<edgeMap>{_point(*point)}</edgeMap>" for point in points)
    return f"<roi>{_slice(dataset)}<inclusion>{inclusion}</inclusion>{edges}</roi>"


def nodule(*rois):
    return f"<unblindedReadNodule>{''.join(rois)}</unblindedReadNodule>"


def non_nodule(dataset, row, column):
    return f"<nonNodule>{_slice(dataset)}<locus>{_point(row, column)}</locus></nonNodule>"


def lidc_xml(slices, *readers):
    header = f"<SeriesInstanceUid>{slices[0].SeriesInstanceUID}</SeriesInstanceUid>"
    sessions = "".join(f"<readingSession>{annotations}</readingSession>" for annotations in readers)
    body = f"<ResponseHeader>{header}</ResponseHeader>{sessions}"
    return f'<LidcReadMessage xmlns="http://www.nih.gov">{body}</LidcReadMessage>'


def _slice(dataset):
    height = f"<imageZposition>{dataset.ImagePositionPatient[2]}</imageZposition>"
    return f"{height}<imageSOP_UID>{dataset.SOPInstanceUID}</imageSOP_UID>"


def _point(row, column):
    return f"<xCoord>{column}</xCoord><yCoord>{row}</yCoord>"
