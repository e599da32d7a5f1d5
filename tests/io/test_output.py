import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import nibabel
import numpy as np
import pytest

from tests.dicom_factory import body_hu, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.lock import folder_lock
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
        with pytest.raises(TomolensError, match="`overwrite`"):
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


def test_a_folder_that_macos_has_shown_is_still_empty(tmp_path):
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


@pytest.mark.parametrize("name", ["mask.nii.gz", "findings.csv", "dicom/1"])
def test_a_corrected_file_that_kept_its_size_and_time_is_not_replaced(tmp_path, name):
    fill(tmp_path / "out", name)
    fill(tmp_path / "out", name, overwrite=True)
    file = tmp_path / "out" / name
    before = file.stat()
    file.write_bytes(b"mine")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(TomolensError, match="has been changed since"):
        fill(tmp_path / "out", name, overwrite=True)
    assert file.read_bytes() == b"mine"


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_corrected_image_file_is_not_replaced_though_it_keeps_our_header(tmp_path, suffix):
    sitk = pytest.importorskip("SimpleITK")
    scan = Scan.from_array(body_hu(), (1, 1, 1))
    out = write(scan, write(scan, tmp_path / f"x{suffix}"), overwrite=True)
    image = sitk.ReadImage(out)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), scan.hu)
    image[0, 0, 0] = 7
    sitk.WriteImage(image, out, suffix in (".nii.gz", ".nrrd"))
    with pytest.raises(TomolensError, match="has been changed since"):
        write(scan, out, overwrite=True)
    assert read(out).hu[0, 0, 0] == 7


@pytest.mark.parametrize("out", ["x.nii", "x.nii.gz", "folder"])
def test_an_image_that_nibabel_saved_again_is_not_replaced(tmp_path, out):
    scan = Scan.from_array(body_hu(), (1, 1, 1))
    file = write(scan, tmp_path / out) / ("image.nii.gz" if out == "folder" else "")
    image = nibabel.load(file, mmap=False)
    nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj) + 1, image.affine, image.header), file)
    with pytest.raises(TomolensError, match="has been changed since"):
        write(scan, file, overwrite=True)


@pytest.mark.parametrize("linked", ["dicom", "files"])
def test_an_input_that_links_into_out_is_not_replaced_by_its_result(tmp_path, linked):
    out, links = write(read(write_series(tmp_path / "in")), tmp_path / "out"), tmp_path / "links"
    links.mkdir()
    for place in [out / "dicom"] if linked == "dicom" else (out / "dicom").iterdir():
        (links / place.name).symlink_to(place)
    with pytest.raises(TomolensError, match="links to"):
        write(read(links), out, overwrite=True)
    (links / "up").symlink_to(tmp_path)
    assert len(read(write(read(links), tmp_path / "other"))) == 5


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("exists", [False, True])
def test_runs_into_one_folder_leave_one_whole_result(tmp_path, overwrite, exists):
    out, together = tmp_path / "out", Barrier(4)
    if exists:
        out.mkdir()

    def run(number):
        with staged_output(out, overwrite) as staged:
            for name in (*range(20), f"only-{number}"):
                (staged / str(name)).write_bytes(bytes([number]))
            together.wait(60)

    with ThreadPoolExecutor(4) as pool:
        errors = [one.exception() for one in [pool.submit(run, number) for number in range(4)]]
    assert errors.count(None) == (4 if overwrite else 1)
    assert all(isinstance(error, TomolensError | None) for error in errors)
    assert len(files(out)) == 21 and len({(out / name).read_bytes() for name in files(out)}) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_lock_has_one_holder_ends_with_its_process_and_leaves_no_file(tmp_path):
    script = (
        "import os, pathlib, sys; from tomolens.io.lock import folder_lock\n"
        "with folder_lock(pathlib.Path(sys.argv[1])): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    with folder_lock(tmp_path), folder_lock(tmp_path, "other"):
        second = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
        assert "Another Tomolens is using" in second.stderr
    assert not list(tmp_path.iterdir())
