"""Reading and each writer, beside SimpleITK."""

import time
from functools import partial

import nibabel
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import generate_uid

import tomolens as tl
from benchmarks.timing.costs import command_cost, duration, seconds, table
from tomolens.core.findings import Proposal
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region
from tomolens.io.dicom.stored_values import quantise
from tomolens.io.results.seg import write_seg
from tomolens.io.results.sr import write_sr
from tomolens.io.sources import frames_of
from tomolens.io.survey import survey
from tomolens.tasks import detector_for
from tomolens.tasks.detection.measuring import measure_proposals

# Each format's name for OUT, and whether SimpleITK must compress to match.
_FORMATS = {
    "DICOM": ("series", None),
    ".nii.gz": ("x.nii.gz", True),
    ".nii": ("x.nii", False),
    ".nrrd": ("x.nrrd", True),
    ".mha": ("x.mha", False),
}


def reading(inputs):
    chest, rows = inputs.chest, []
    for study, repeats in (
        (chest.made(1), 3),
        (chest.usual, 2),
        (chest.made(), 2),
        (chest.tenfold(chest.usual), 1),
    ):
        if study.slices <= chest.usual.slices and not np.array_equal(
            _read_with_simpleitk(study.path), tl.read(study.path).hu
        ):
            raise RuntimeError("The two readers disagree.")
        ours, theirs = (
            seconds(partial(read, study.path), repeats) for read in (tl.read, _read_with_simpleitk)
        )
        name = f"{study}, JPEG-LS" if study.path.is_relative_to(inputs.data) else study
        command = command_cost("convert", study.path, inputs.out())
        rows.append([name, duration(ours), duration(theirs), f"{ours / theirs:.2f}", command])
    return table(["Input", "`tl.read`", "SimpleITK", "Ratio", "`tomolens convert`, to DICOM"], rows)


def _read_with_simpleitk(folder):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    return sitk.GetArrayFromImage(reader.Execute())


def _sizes(inputs):
    chest = inputs.chest
    studies = [chest.made(1), chest.usual, chest.made(side=128), chest.tenfold(chest.made(side=128))]
    return studies, [tl.read(study.path) for study in studies]


def _write_seconds(inputs, write, name):
    return seconds(partial(write, inputs.out(name)))


def writing(inputs):
    studies, scans = _sizes(inputs)
    image, rows = sitk.GetImageFromArray(scans[1].hu.astype(np.int16)), []
    for kind, (name, compressed) in _FORMATS.items():
        _, *times = (_write_seconds(inputs, partial(tl.write, scan), name) for scan in (scans[0], *scans))
        ratio = ""
        if compressed is not None:
            theirs = _write_seconds(inputs, partial(sitk.WriteImage, image, useCompression=compressed), name)
            ratio = f"{times[1] / theirs:.2f}"
        command = command_cost("convert", studies[1].path, inputs.out(name))
        rows.append([kind, *map(duration, times), ratio, command])
    return table(["`tl.write`", *studies, "Ratio to SimpleITK", "`tomolens convert`"], rows)


def libraries(inputs):
    """What our own DICOM parser, DICOM writer and gzip framing gain over the plain use of a library."""
    study = inputs.chest.made()
    scan, files = tl.read(study.path), sorted(study.path.iterdir())
    jobs = {
        "Read the headers": (
            "pydicom",
            "",
            lambda _: survey(study.path),
            lambda _: _headers_with_pydicom(files),
        ),
        "Write DICOM": ("pydicom", "series", partial(tl.write, scan), partial(_write_with_pydicom, scan)),
        "Write .nii.gz": ("nibabel", "x.nii.gz", partial(tl.write, scan), partial(_write_with_nibabel, scan)),
    }
    rows = []
    for job, (library, name, *ways) in jobs.items():
        (ours, our_cpu), (theirs, their_cpu) = (
            min(_wall_and_cpu_seconds(way, inputs.out(name)) for _ in range(3)) for way in ways
        )
        times = [duration(ours), f"{library} {duration(theirs)}"]
        rows.append([job, *times, f"{ours / theirs:.2f}", f"{our_cpu / their_cpu:.2f}"])
    return table([study, "Tomolens", "Library", "Ratio", "Ratio of CPU time"], rows)


def _wall_and_cpu_seconds(work, out):
    start = time.process_time()
    return seconds(partial(work, out)), time.process_time() - start


def _headers_with_pydicom(files):
    """Only the tags that place and scale a slice, which are fewer than Tomolens looks at."""
    wanted = "SeriesInstanceUID ImagePositionPatient ImageOrientationPatient PixelSpacing RescaleIntercept"
    for file in files:
        header = pydicom.dcmread(file, stop_before_pixels=True)
        for keyword in wanted.split():
            header.get(keyword)


def _write_with_pydicom(scan, folder):
    """The least that a derived series needs, on as many threads as ours, with no value checked or mended."""
    folder.mkdir()
    series_uid, frames = generate_uid(), frames_of(scan)

    def write(index):
        image = pydicom.dcmread(frames[index].entry.location, stop_before_pixels=True)
        image.remove_private_tags()
        image.SeriesInstanceUID, image.SOPInstanceUID = series_uid, generate_uid()
        image.add_new("PixelData", "OW", quantise(scan.slice(index), frames[index]).values.tobytes())
        image.save_as(folder / f"{index}.dcm", enforce_file_format=True)

    list(ordered_map(write, range(len(scan))))


def _write_with_nibabel(scan, path):
    nibabel.save(nibabel.Nifti1Image(scan.hu.astype(np.int16).T, np.eye(4)), path)


def findings(inputs):
    studies, scans = _sizes(inputs)
    found = [_detection(scan) for scan in scans]
    writers = {
        "Mask": (lambda one, path: tl.write(one, path), "mask.nii.gz"),
        "DICOM SEG": (
            lambda one, path: write_seg(one.scan, one.mask, one.lesion, one.findings, path, "test"),
            "seg.dcm",
        ),
        "DICOM SR": (
            lambda one, path: write_sr(one.scan, one.mask, one.lesion, one.findings, path, "test"),
            "sr.dcm",
        ),
        "All, with tables, pictures and report": (lambda one, path: tl.write(one, path), "findings"),
    }
    rows = [["Findings", *(len(one.findings) for one in found)]]
    for kind, (write, name) in writers.items():
        _, *times = (_write_seconds(inputs, partial(write, one), name) for one in (found[0], *found))
        rows.append([kind, *map(duration, times)])
    return table(["", *studies], rows)


def _detection(scan):
    """A small block in every 27th slice."""
    block = np.ones((min(len(scan), 3), 11, 11), bool)
    starts = range(0, len(scan) - len(block) + 1, 27)
    proposals = [Proposal(Region((at, 50, 50), block), 0.9, "solid") for at in starts]
    return measure_proposals(
        scan, detector_for("nodule").kind, proposals, "Made up, to time the writers.", 0.5
    )
