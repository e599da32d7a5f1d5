"""Each main command once, as a user runs it: for Windows, and for the oldest and newest libraries."""

import json
import shutil
import subprocess
import sys
from threading import Timer

import pydicom
import pytest

import tomolens as tl
from tests.batch.odd_jobs import until
from tests.batch.results import column
from tests.dicom_factory import body_hu, ct_slices, write_series
from tests.node.peers import Archive, free_port, send, serving, states
from tomolens.core.errors import TomolensError
from tomolens.io.lock import folder_lock
from tomolens.service.storage import Stored
from tomolens.tasks.nodules.phantom import chest_phantom


def run(*words):
    command = [sys.executable, "-m", "tomolens", *map(str, words)]
    # Not through a pipe, which Wine's desktop process would inherit and keep open.
    subprocess.run(command, check=True, timeout=600)


def test_denoise_from_a_zip_that_is_free_afterwards(tmp_path):
    series, out = write_series(tmp_path / "Müller", body_hu((3, 64, 64))), tmp_path / "out"
    archive = shutil.make_archive(tmp_path / "study", "zip", series)
    for again in ((), ("--overwrite",)):
        run("denoise", archive, out, *again)
    before, after = tl.read(archive), tl.read(out)
    shutil.move(archive, tmp_path / "moved.zip")
    centre = (slice(None), slice(24, 40), slice(24, 40))
    assert after.hu[centre].std() < before.hu[centre].std() and (out / "report.html").is_file()


def test_nodules(tmp_path):
    chest = chest_phantom(slices=24)
    write_series(tmp_path / "in", chest.hu, spacing_mm=chest.geometry.spacing_mm)
    run("nodules", tmp_path / "in", tmp_path / "out")
    findings = json.loads((tmp_path / "out" / "findings.json").read_bytes())["findings"]
    assert len(pydicom.dcmread(tmp_path / "out" / "dicom" / "seg.dcm").SegmentSequence) == len(findings) > 0


def test_batch(tmp_path):
    for number in range(2):
        write_series(tmp_path / "in" / str(number), body_hu((2, 64, 64), number))
    for reused in ("no", "yes"):
        run("batch", "denoise", tmp_path / "in", tmp_path / "out", "--workers", 1, "--timeout-minutes", 3)
        assert column(tmp_path / "out", "reused") == [reused] * 2


def test_serve(tmp_path):
    archive, port, spool = Archive().start(), free_port(), tmp_path / "spool"
    try:
        with serving(spool, port, archive.port, "--task", "denoise", "--quiet-seconds", 2):
            assert send(port, ct_slices(body_hu((3, 64, 64)))) == [0] * 3
            until(lambda: not states(spool))
    finally:
        archive.stop()
    assert archive.sizes() == [3]


def test_a_record_is_replaced_though_someone_is_reading_it(tmp_path):
    path = tmp_path / "record.json"
    path.write_bytes(b"old")
    with path.open("rb") as reader:
        Timer(0.5, reader.close).start()
        Stored().write(path)
    assert Stored.read(path) == Stored()


def test_a_folder_has_one_owner(tmp_path):
    with folder_lock(tmp_path), pytest.raises(TomolensError, match="Another"), folder_lock(tmp_path):
        pass
    assert not list(tmp_path.iterdir())
