"""Start-up, and the commands that are not tasks."""

import pydicom

import tomolens as tl
from benchmarks.timing.costs import command_cost, python_cost, table


def commands(inputs):
    chest, files = inputs.chest, 50 if inputs.quick else 10_000
    many = _many_files(next(chest.usual.path.glob("*.dcm")), inputs.work / "many", files)
    quality = ["quality", "--dose", "0.25", "--images", "16"]
    rows = [
        ["Python alone", python_cost("-c", "pass", repeats=3)],
        ["`import tomolens`", python_cost("-c", "import tomolens", repeats=3)],
        ["`tomolens --help`", command_cost("--help", repeats=3)],
        ["`tomolens models`", command_cost("models", repeats=2)],
        [f"`tomolens info`, {chest.usual.slices} files", command_cost("info", chest.usual.path, repeats=2)],
        [f"`tomolens info`, {files:,} files", command_cost("info", many)],
    ]
    small = chest.made(side=64)
    for study in (chest.made(1), chest.usual, small, chest.tenfold(small)):
        scan = tl.read(study.path)
        other = tl.write(scan.with_hu(scan.hu + 5), inputs.work / f"other {study}.nii")
        rows.append([f"`tomolens compare`, {study}", command_cost("compare", study.path, other)])
    rows.append([f"`tomolens {' '.join(quality)}`", command_cost(*quality)])
    rows.append(["`tomolens demo`", command_cost("demo", inputs.work / "demo")])
    return table(["Command", "Time and memory"], rows)


def _many_files(example, folder, count):
    """Copies of a real header, with small pixel data, in five series."""
    dataset = pydicom.dcmread(example)
    dataset.Rows = dataset.Columns = 16
    dataset.add_new("PixelData", "OW", bytes(512))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.SeriesInstanceUID, dataset.ImagePositionPatient = "1.2.3.777", ["0", "0", "987654"]
    folder.mkdir()
    dataset.save_as(folder / "0")
    template = (folder / "0").read_bytes()
    for index in range(count):
        data = template.replace(b"1.2.3.777", b"1.2.3.77%d" % (index % 5))
        (folder / str(index)).write_bytes(data.replace(b"987654", b"%6d" % (index // 5)))
    return folder
