import json

import numpy as np
from typer.testing import CliRunner

from tests.dicom_factory import body_hu, write_series
from tomolens.cli import app
from tomolens.io.reading import read


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_info_lists_scans_and_reasons_but_no_patient(tmp_path):
    write_series(tmp_path / "ct", SeriesDescription="Chest\x07")
    write_series(tmp_path / "mr", Modality="MR")
    text, listing = run("info", tmp_path).stdout, run("info", tmp_path, "--json").stdout
    assert "1: 5 x 24 x 32 voxels of 2 x 0.8 x 0.7 mm, series 2 Chest?, in ct" in text
    assert "not CT (modality MR): mr/000.dcm, mr/001.dcm, mr/002.dcm and 2 more" in text
    assert json.loads(listing)["scans"][0]["shape"] == [5, 24, 32]
    assert len(json.loads(listing)["skipped"]) == 5
    assert "phantom" not in (text + listing).lower()


def test_convert_to_a_file_and_on_to_a_folder(tmp_path):
    write_series(tmp_path / "in/a", SeriesNumber=1, StudyInstanceUID="1.2")
    write_series(tmp_path / "in/b", body_hu(seed=1), StudyInstanceUID="1.2")
    run("convert", tmp_path / "in", tmp_path / "x.nrrd", "--series", 2)
    run("convert", tmp_path / "x.nrrd", tmp_path / "out")
    np.testing.assert_array_equal(read(tmp_path / "out/image.nii.gz").hu, body_hu(seed=1))
