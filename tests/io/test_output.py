import json
import subprocess
import sys

import pytest

from tests.dicom_factory import body_hu, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.output import staged_output
from tomolens.io.reading import read, survey
from tomolens.io.tables import read_csv, write_csv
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


def test_a_result_that_was_edited_is_the_users(tmp_path):
    fill(tmp_path, "mask.nii.gz", "report.html")
    (tmp_path / "mask.nii.gz").write_bytes(b"corrected")
    (tmp_path / "report.html").write_bytes(b"")
    with pytest.raises(TomolensError, match=r"mask\.nii\.gz .*changed"):
        fill(tmp_path, "mask.nii.gz", overwrite=True)
    fill(tmp_path, "other", overwrite=True)
    assert files(tmp_path) == {"mask.nii.gz", "other"}


def test_a_folder_that_detector_has_shown_is_still_empty(tmp_path):
    (tmp_path / ".DS_Store").write_bytes(b"")
    fill(tmp_path, "a")
    assert files(tmp_path) == {".DS_Store", "a"}


def test_a_dicomdir_guards_its_folder(tmp_path):
    (tmp_path / "DICOMDIR").write_bytes(b"")
    with pytest.raises(TomolensError, match="inside the input"):
        fill(tmp_path / "out", "a", inputs=[tmp_path / "DICOMDIR"])


def test_a_folder_named_like_a_file_is_pointed_out(tmp_path, caplog):
    scan = read(write_series(tmp_path / "in"))
    assert len(read(write(scan, tmp_path / "x.zip"))) == 5
    assert "is a folder" in caplog.text


def test_paths_as_they_are_typed(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(write_series(tmp_path / "in"))
    write(read("."), "~/out/")
    write_csv("~/t.csv", ["a"], [[1]])
    assert (len(read("~/out/")), read_csv(tmp_path / "t.csv")) == (5, read_csv("~/t.csv"))
    assert len(read(write_series("~old scan").name)) == 5


def test_a_corrected_mask_that_kept_its_size_is_not_replaced(tmp_path):
    fill(tmp_path / "out", "mask.nii.gz")
    fill(tmp_path / "out", "mask.nii.gz", overwrite=True)
    (tmp_path / "out/mask.nii.gz").write_bytes(b"mine")
    with pytest.raises(TomolensError, match="has been changed since"):
        fill(tmp_path / "out", "mask.nii.gz", overwrite=True)
    assert (tmp_path / "out/mask.nii.gz").read_bytes() == b"mine"
