"""Small synthetic CT series for tests. Every name and number in them is made up."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom import uid as uids
from pydicom.valuerep import format_number_as_ds

AXIAL = (1, 0, 0, 0, 1, 0)


def body_hu(shape=(5, 24, 32), seed=0):
    """Noisy soft tissue in air, in whole HU, with no symmetry."""
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[1:]), indexing="ij")
    plane = np.where(rows**2 + columns**2 < 0.6, 40, -1000)
    return (plane + np.random.default_rng(seed).integers(-20, 21, shape)).astype(np.float32)


def ct_slices(
    hu=None,
    spacing_mm=(2.0, 0.8, 0.7),
    origin_mm=(-11.0, 23.0, 100.0),
    orientation=AXIAL,
    positions_mm=None,
    slope=1,
    intercept=-1024,
    dtype="<i2",
    **tags,
):
    """One dataset a slice of `hu` (slice, row, column), ascending along the normal. `tags` go in each."""
    hu = body_hu() if hu is None else np.asarray(hu)
    if positions_mm is None:
        step = np.cross(orientation[:3], orientation[3:]) * spacing_mm[0]
        positions_mm = np.asarray(origin_mm) + np.arange(len(hu))[:, None] * step
    common = {
        "SOPClassUID": uids.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Phantom^Test",
        "PatientID": "PHANTOM-1",
        "PatientBirthDate": "",
        "PatientSex": "O",
        "PatientPosition": "HFS",
        "BodyPartExamined": "CHEST",
        "StudyDate": "20000101",
        "StudyTime": "120000",
        "StudyID": "1",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "Manufacturer": "Factory",
        "KVP": 120,
        "StudyInstanceUID": uids.generate_uid(),
        "SeriesInstanceUID": uids.generate_uid(),
        "FrameOfReferenceUID": uids.generate_uid(),
        "PositionReferenceIndicator": "",
        "SeriesNumber": 2,
        "AcquisitionNumber": 1,
        "ImageOrientationPatient": _decimals(orientation),
        "PixelSpacing": _decimals(spacing_mm[1:]),
        "SliceThickness": spacing_mm[0],
        "Rows": hu.shape[1],
        "Columns": hu.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(np.dtype(dtype).kind == "i"),
        "RescaleSlope": slope,
        "RescaleIntercept": intercept,
    }
    slices = []
    for number, (plane, position) in enumerate(zip(hu, positions_mm, strict=True), 1):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uids.ExplicitVRLittleEndian
        own = {
            "SOPInstanceUID": uids.generate_uid(),
            "InstanceNumber": number,
            "ImagePositionPatient": _decimals(position),
        }
        dataset.update(common | own | tags)
        stored = np.rint((plane.astype(float) - intercept) / slope).astype(int).astype(dtype)
        dataset.add_new("PixelData", "OW", stored.tobytes())
        slices.append(dataset)
    return slices


def save(slices, folder, prefix=""):
    """Write datasets as `folder/<prefix>000.dcm` and so on. Returns the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(slices):
        dataset.save_as(folder / f"{prefix}{index:03}.dcm", enforce_file_format=True)
    return folder


def write_series(folder, hu=None, **settings):
    """`ct_slices`, saved. Returns the folder."""
    return save(ct_slices(hu, **settings), folder)


def multi_frame(slices, sop_class=uids.EnhancedCTImageStorage, rescale_type="HU"):
    """The slices as the frames of one file."""
    first = slices[0]
    shared = {
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness"),
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
    }
    own = {
        "PlanePositionSequence": ("ImagePositionPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept", "RescaleType"),
        "FrameContentSequence": ("FrameAcquisitionNumber",),
    }
    moved = {keyword for keywords in (shared | own).values() for keyword in keywords}
    for one in slices:
        one.RescaleType, one.FrameAcquisitionNumber = rescale_type, one.AcquisitionNumber
    dataset = _dataset({e.keyword: e.value for e in first if e.keyword not in {*moved, "PixelData"}})
    dataset.file_meta = first.file_meta
    dataset.SOPClassUID, dataset.NumberOfFrames = sop_class, len(slices)
    dataset.SharedFunctionalGroupsSequence = [_groups(first, shared)]
    dataset.PerFrameFunctionalGroupsSequence = [_groups(one, own) for one in slices]
    dataset.add_new("PixelData", "OW", b"".join(one.PixelData for one in slices))
    return dataset


def _groups(source, layout):
    return _dataset({name: [_dataset({k: source[k].value for k in keys})] for name, keys in layout.items()})


def _dataset(values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def _decimals(values):
    return [format_number_as_ds(round(float(value), 8)) for value in values]
