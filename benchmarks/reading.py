"""Time reading, listing, start-up and each writer. Prints a Markdown table."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
import SimpleITK as sitk

from benchmarks.harness import heading, parser, row, seconds
from tomolens.core.findings import Finding, Mask
from tomolens.io.reading import read
from tomolens.io.seg import write_seg
from tomolens.io.sr import write_sr
from tomolens.io.writing import write

FILES = 10_000


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "tomolens", *arguments], capture_output=True, check=True
    ).stdout


def read_with_simpleitk(folder):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    return sitk.GetArrayFromImage(reader.Execute())


def time_reading(name, folder, scan):
    if not np.array_equal(read_with_simpleitk(folder), scan.hu):
        raise SystemExit("The two readers disagree.")
    ours, theirs = seconds(lambda: read(folder), 3), seconds(lambda: read_with_simpleitk(folder), 3)
    result = f"{ours:.2f} s; SimpleITK {theirs:.2f} s; ratio {ours / theirs:.2f}"
    row(f"Read {len(scan)} slices, {name}", result, "ratio at most 1, aim 0.5")


def time_listing(example, folder):
    """On copies of a real header, with small pixel data, in five series."""
    dataset = pydicom.dcmread(example)
    dataset.Rows = dataset.Columns = 16
    dataset.add_new("PixelData", "OW", bytes(512))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.SeriesInstanceUID, dataset.ImagePositionPatient = "1.2.3.777", ["0", "0", "987654"]
    folder.mkdir()
    dataset.save_as(folder / "0")
    template = (folder / "0").read_bytes()
    for index in range(FILES):
        data = template.replace(b"1.2.3.777", b"1.2.3.77%d" % (index % 5))
        (folder / str(index)).write_bytes(data.replace(b"987654", b"%6d" % (index // 5)))
    if not command("info", folder).startswith(b"5 CT scans"):
        raise SystemExit("The listing is wrong.")
    row(
        f"`tomolens info`, {FILES:,} files", f"{seconds(lambda: command('info', folder)):.1f} s", "under 10 s"
    )


def time_writing(scan, work):
    fractional = scan.with_hu(scan.hu * np.float32(1.0001))
    for name, source, out in [
        ("DICOM", fractional, "series"),
        (".nii.gz, whole HU", scan, "whole.nii.gz"),
        (".nii.gz, fractional HU", fractional, "fractional.nii.gz"),
        (".nii", scan, "x.nii"),
        (".nrrd", scan, "x.nrrd"),
        (".mha", scan, "x.mha"),
    ]:
        taken = seconds(lambda source=source, out=out: write(source, work / out))
        row(f"Write {name}", f"{1000 * taken / len(scan):.1f} ms a slice")
    labels, findings = np.zeros(scan.geometry.shape, np.uint8), []
    for label in range(1, 11):
        labels[10 * label : 10 * label + 3, 200:211, 200:211] = label
        centre = tuple(scan.geometry.to_patient((10 * label + 1, 205, 205)))
        findings.append(Finding(label, "nodule", centre, 8.0, 0.9, 400.0, -100.0))
    for name, writer in (("SEG", write_seg), ("SR", write_sr)):
        arguments = scan, Mask(labels, scan.geometry), findings, work / f"{name}.dcm", "benchmark"
        row(f"Write {name}, ten findings", f"{seconds(lambda w=writer, a=arguments: w(*a)):.2f} s")


def main():
    study = parser(__doc__).parse_args().data / "scans" / "chest-LIDC-IDRI-0001"
    scan = read(study)
    heading("Files")
    with TemporaryDirectory() as name:
        work = Path(name)
        time_reading("JPEG-LS", study, scan)
        time_reading("uncompressed", write(scan, work / "plain") / "dicom", scan)
        time_listing(next(study.glob("*.dcm")), work / "many")
        row("`tomolens --help`", f"{seconds(lambda: command('--help'), 5):.2f} s", "0.3 s")
        time_writing(scan, work)


if __name__ == "__main__":
    main()
