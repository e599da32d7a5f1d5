import pytest

from tests.dicom_factory import write_series
from tomolens.core.errors import TomolensError
from tomolens.service.batch.orders import Order, process
from tomolens.service.batch.studies import find_studies, without_names
from tomolens.service.jobs import job_key
from tomolens.tasks.upscale import Upscale


def test_a_tree_gives_each_folder_of_dicom_each_image_and_each_zip(tmp_path):
    write_series(tmp_path / "a" / "1")
    for file in write_series(tmp_path / "a" / "2").iterdir():
        file.rename(file.with_suffix(""))
    for name in (
        "a/DICOMDIR",
        "a/viewer.exe",
        "a/2/x.nii",
        "b.nii.gz",
        "c.zip",
        "d.mhd",
        "d.raw",
        "notes.txt",
    ):
        (tmp_path / name).write_bytes(b"x")
    assert [study.name for study in find_studies(tmp_path)] == ["a/1", "a/2", "b.nii.gz", "c.zip", "d.mhd"]


@pytest.mark.parametrize(
    "text",
    ["path,series\na/1,\nb,2\n", "\ufeffNote; Path ;Series\r\nx;a\\1\\;\r\n;;\r\ny;./b;2\r\nz;b;2.0\r\n"],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    found = [(study.path, study.series) for study in find_studies(tmp_path / "list.csv")]
    assert found == [(tmp_path / "a" / "1", None), (tmp_path / "b", "2")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb\n", "header"),
        ("path,note\n,x\n", "line 2"),
        ("path", "no stud"),
        ("path,visit\na,1\na,2\n", "another visit"),
    ],
)
def test_a_csv_that_would_lose_a_study_is_refused(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text, encoding="utf-8")
    with pytest.raises(TomolensError, match=message):
        find_studies(tmp_path / "list.csv")


def test_only_a_sound_folder_of_other_objects_is_passed_over(tmp_path):
    job = Upscale(("bicubic",))
    (folder := tmp_path / job_key(job)).mkdir()
    write_series(tmp_path / "in" / "mr", Modality="MR")
    (tmp_path / "in" / "rubbish").mkdir()
    (tmp_path / "in" / "rubbish" / "IM1").write_bytes(b"x" * 200)
    (tmp_path / "list.csv").write_text("path\nin/mr\n", encoding="utf-8")
    studies = find_studies(tmp_path / "in") + find_studies(tmp_path / "list.csv")
    assert [process(Order(job, study, folder))[0].status for study in studies] == [
        "no CT",
        "failed",
        "failed",
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"Jane O'Neil/Roe_J 1": b"x" * 200}, "not DICOM"),
        ({"Jane O'Neil.zip": b"x"}, "damaged or incomplete zip"),
        ({"Jane O'Neil.nii.gz": b"x"}, "NIfTI"),
        (
            {"Jane O'Neil.mhd": b"DimSize = 2 2 2\nElementType = MET_SHORT\nElementDataFile = Jane Roe.raw"},
            "missing",
        ),
    ],
)
def test_the_cause_of_a_failure_has_no_name_in_it(tmp_path, files, cause):
    job = Upscale(("bicubic",))
    (folder := tmp_path / job_key(job)).mkdir()
    for name, content in files.items():
        (tmp_path / "Roe" / name).parent.mkdir(parents=True)
        (tmp_path / "Roe" / name).write_bytes(content)
    (study,) = find_studies(tmp_path / "Roe")
    (status,) = process(Order(job, study, folder))
    assert "Jane" in status.reason and cause in status.cause
    assert not any(word in status.cause for word in ("Jane", "Neil", "Roe", tmp_path.name))
    assert "Neil" not in without_names(str(PermissionError(13, "Denied", str(study.path / "x"))), study)
