import json
import subprocess
import sys

import pytest

from tests.dicom_factory import body_hu, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.output import staged_output
from tomolens.io.reading import read, survey
from tomolens.io.writing import write


def fill(out, *names, **options):
    with staged_output(out, **options) as staged:
        for name in names:
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_bytes(b"ours")


def files(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()} - {".tomolens.json"}


def test_an_empty_or_new_folder_is_filled_and_a_used_one_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    for out in (tmp_path / "empty", tmp_path / "deep/new"):
        fill(out, "dicom/1")
        assert files(out) == {"dicom/1"}
        with pytest.raises(TomolensError, match="--overwrite"):
            fill(out, "x")


def test_overwrite_replaces_ours_and_keeps_theirs(tmp_path):
    fill(tmp_path, "dicom/1", "dicom/2", "old/1", "report.html")
    for name in ("notes.txt", "dicom/mine"):
        (tmp_path / name).write_bytes(b"theirs")
    fill(tmp_path, "dicom/1", overwrite=True)
    assert files(tmp_path) == {"dicom/1", "dicom/mine", "notes.txt"}
    with pytest.raises(TomolensError, match=r"notes\.txt was not written by Tomolens"):
        fill(tmp_path, "notes.txt", overwrite=True)
    assert (tmp_path / "notes.txt").read_bytes() == b"theirs"
    assert (tmp_path / "dicom/1").exists()


def test_a_manifest_reaches_nothing_outside_its_folder(tmp_path):
    fill(tmp_path / "out", "a")
    (tmp_path / "precious").write_bytes(b"theirs")
    manifest = tmp_path / "out/.tomolens.json"
    manifest.write_text(json.dumps({"version": 1, "files": ["../precious"]}), encoding="utf-8")
    fill(tmp_path / "out", "b", overwrite=True)
    assert (tmp_path / "precious").exists()
    manifest.write_text(json.dumps({"version": 2, "files": ["b"]}), encoding="utf-8")
    with pytest.raises(TomolensError, match="newer"):
        fill(tmp_path / "out", "b", overwrite=True)


def test_only_our_own_image_file_is_overwritten(tmp_path):
    scan = Scan.from_array(body_hu(), (1, 1, 1))
    out = write(scan, tmp_path / "x.nii.gz")
    with pytest.raises(TomolensError, match="exists"):
        write(scan, out)
    with pytest.raises(TomolensError, match="is or holds the input"):
        write(read(out), out, overwrite=True)
    assert len(read(write(Scan.from_array(body_hu()[:2], (1, 1, 1)), out, overwrite=True))) == 2
    out.write_bytes(b"theirs")
    with pytest.raises(TomolensError, match="not written by Tomolens"):
        write(scan, out, overwrite=True)


@pytest.mark.parametrize("out", ["in", ".", "in/out", "in/x.nii", "other/../in"])
def test_out_is_kept_apart_from_the_input(tmp_path, out):
    scan = read(write_series(tmp_path / "in"))
    before = files(tmp_path)
    with pytest.raises(TomolensError, match="input"):
        write(scan, tmp_path / out, overwrite=True)
    assert files(tmp_path) == before


def test_an_interrupted_run_keeps_the_old_result(tmp_path):
    fill(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt), staged_output(tmp_path, overwrite=True) as staged:
        (staged / "new").write_bytes(b"")
        raise KeyboardInterrupt
    assert files(tmp_path) == {"old"}


def test_a_killed_run_leaves_nothing_that_is_read_or_in_the_way(tmp_path):
    source, out = write_series(tmp_path / "in"), tmp_path / "out"
    out.mkdir()
    script = (
        "import os, shutil, sys; from tomolens.io.output import staged_output\n"
        "with staged_output(sys.argv[2]) as staged:\n"
        "    shutil.copytree(sys.argv[1], staged / 'dicom'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, source, out]).returncode == 9
    assert survey(out).scans == []
    with pytest.raises(TomolensError, match="unfinished"):
        read(next(out.rglob("dicom")))
    assert len(read(write(read(source), out))) == 5
