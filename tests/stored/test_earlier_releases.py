"""What 0.1.0 and 0.2.0 stored is still ours, and what users changed in it is still theirs. See make.py."""

import os
import shutil
import tarfile
from pathlib import Path

import nibabel
import numpy as np
import pytest

from tests.batch.odd_jobs import Detect, until
from tests.batch.results import column, erase_label, table
from tests.node.peers import HOST, Archive, states
from tomolens.core.errors import TomolensError
from tomolens.io.reading import read
from tomolens.io.writing import write
from tomolens.service.batch.runner import run_batch
from tomolens.service.node.routes import Destination, Route
from tomolens.service.node.server import Node, run_node
from tomolens.tasks.upscale import Upscale

BICUBIC = Upscale(("bicubic",))


def unpack(version, folder):
    with tarfile.open(Path(__file__).with_name(f"{version}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=["0.1.0", "0.2.0"])
def stored(request, tmp_path):
    return unpack(request.param, tmp_path)


def test_its_outputs_are_replaced_unless_they_may_have_been_changed(stored):
    scan = read(stored / "in" / "0001")
    shutil.copytree(stored / "folder", stored / "edited")
    shutil.copytree(stored / "folder", stored / "copied", copy_function=shutil.copyfile)
    shutil.copy(stored / "x.nii.gz", stored / "edited.nii.gz")
    for out in ("folder", "copied", "x.nii.gz", "x.nrrd"):
        assert len(read(write(scan, stored / out, overwrite=True))) == len(scan)

    image = nibabel.load(stored / "edited.nii.gz")
    nibabel.save(
        nibabel.Nifti1Image(np.asarray(image.dataobj).copy(), image.affine, image.header),
        image.get_filename(),
    )
    file = stored / "edited" / "dicom" / "0001.dcm"
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    os.utime(file, (0, (stored / "edited" / ".tomolens.json").stat().st_mtime + 60))
    for out in ("edited", "edited.nii.gz", "x.nii"):
        with pytest.raises(TomolensError, match="never replaced"):
            write(scan, stored / out, overwrite=True)


def test_its_batch_is_carried_on_and_is_known_by_content_from_then_on(stored):
    out = stored / "upscaled"
    results, statuses = column(out, "result"), (out / "status.csv").read_bytes()
    os.utime(stored / "in" / "0002" / "001.dcm")
    run_batch(BICUBIC, stored / "in", out, workers=1, report=False)
    assert column(out, "reused") == ["yes", "no"]
    assert column(out, "result")[0] == results[0] and column(out, "result")[1] != results[1]
    assert (out / results[1]).is_dir() and (out / "earlier-tables" / "status.csv").read_bytes() == statuses
    shutil.copytree(stored / "in", stored / "copy", copy_function=shutil.copyfile)
    run_batch(BICUBIC, stored / "copy", out, workers=1, report=False)
    assert column(out, "reused") == ["yes", "yes"]


def test_a_mask_that_was_corrected_in_its_batch_reaches_the_tables(tmp_path):
    out = unpack("0.2.0", tmp_path) / "detected"
    erase_label(out / column(out, "result")[0] / "mask.nii.gz", 1)
    run_batch(Detect(), tmp_path / "in", out, workers=1, report=False)
    assert [row["label"] for row in table(out, "findings.csv")] == ["2"]
    assert len(table(out, "earlier-tables/findings.csv")) == 2


def test_the_images_in_its_spool_are_delivered(stored):
    archive = Archive().start()
    route = Route(BICUBIC, Destination("PACS", HOST, archive.port))
    try:
        with run_node(Node({"TOMOLENS": route}, stored / "spool", 0, quiet_seconds=0)):
            until(lambda: not states(stored / "spool"))
    finally:
        archive.stop()
    assert archive.sizes() == [2]
