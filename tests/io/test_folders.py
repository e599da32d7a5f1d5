"""Walking trees as users really have them, and knowing a scan wherever it lies."""

import shutil

import pytest

from tests.dicom_factory import body_hu, ct_slices, save, write_series
from tomolens.datasets.label_files import find_label_files
from tomolens.datasets.layout import find_entries
from tomolens.io.entries import SkipKind
from tomolens.io.folders import walk
from tomolens.io.reading import open_scan, survey
from tomolens.io.scan_code import content_digest, scan_code
from tomolens.io.writing import write


@pytest.fixture
def deep(tmp_path):
    """The bottom of a tree that is deeper than Python recurses, and than pytest can clear away."""
    folders = [tmp_path]
    for _ in range(1100):
        folders.append(folders[-1] / "d")
        folders[-1].mkdir()
    yield folders[-1]
    for folder in folders[:0:-1]:
        shutil.rmtree(folder)


def test_a_scan_is_found_at_any_depth(tmp_path, deep):
    write_series(deep)
    assert len(survey(tmp_path).scans) == len(find_entries(tmp_path)) == 1
    assert len(find_label_files(tmp_path).others) == 5


def test_links_add_only_what_is_not_there_already(tmp_path):
    data = tmp_path / "data"
    for seed, folder in enumerate([data / "p1", data / "p2", tmp_path / "p3", tmp_path / "neighbour"]):
        write_series(folder, body_hu(seed=seed))
    links = {"latest": data / "p2", "loop": data, "up": tmp_path, "p3": tmp_path / "p3"}
    for name, target in links.items():
        (data / name).symlink_to(target)
    assert [folder.name for folder in walk(data)] == ["", "p1", "p2", "p3"]
    assert [entry.patient for entry in find_entries(data)] == ["p1", "p2", "p3"]
    assert len(survey(data).scans) == 3
    assert len(find_label_files(data).others) == 15
    assert [file.name for file in next(walk(data, follow_links=False)).files] == sorted(links)


def test_each_skipped_file_has_a_kind(tmp_path):
    slices = ct_slices()
    save([*slices, slices[0], *ct_slices(body_hu()[:1], Modality="MR")], tmp_path)
    (tmp_path / "notes.txt").write_text("Nothing to see. " * 20)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    kinds = [file.kind for file in survey(tmp_path).skipped]
    assert kinds == [SkipKind.SPARE, SkipKind.OTHER, SkipKind.UNKNOWN, SkipKind.DAMAGED]


def test_a_scan_is_known_by_its_content(tmp_path):
    slices = ct_slices()
    scan = open_scan(save(slices, tmp_path / "a"))
    renamed = open_scan(shutil.make_archive(tmp_path / "b", "zip", save(slices[::-1], tmp_path / "b", "x")))
    converted = open_scan(write(scan, tmp_path / "a.nii.gz"))
    assert content_digest(scan) == content_digest(renamed)
    assert scan_code(scan) == scan_code(renamed) == scan_code(converted)
    assert scan_code(scan) != scan_code(scan.with_hu(scan.hu + 1))
    slices[1].PixelData = bytes(2) + slices[1].PixelData[2:]
    assert content_digest(open_scan(save(slices, tmp_path / "c"))) != content_digest(scan)
