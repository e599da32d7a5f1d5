"""DCMTK and Orthanc, started here. Each test skips where its programs are absent."""

import json
import subprocess
from http.client import HTTPConnection

import numpy as np
import pytest

from tests.batch.odd_jobs import Detect, until
from tests.detections import spotted_hu
from tests.dicom_factory import body_hu, ct_slices, save
from tests.node.peers import HOST, free_port, is_listening, started, states
from tomolens.service.node.routes import Destination
from tomolens.tasks.denoise import Denoise


def call(program, port, *arguments, called="TOMOLENS"):
    subprocess.run([program, "-aec", called, HOST, str(port), *arguments], check=True, timeout=120)


@pytest.fixture
def orthanc(program, tmp_path):
    """Its DICOM port, and a function that gets from its web interface."""
    dicom_port, web_port = free_port(), free_port()
    settings = {
        "DicomAet": "PACS",
        "DicomPort": dicom_port,
        "HttpPort": web_port,
        "RemoteAccessAllowed": False,
        "DicomAlwaysAllowStore": False,
        "DicomCheckModalityHost": True,
        "DicomModalities": {title: [title, HOST, dicom_port] for title in ("TOMOLENS", "STORESCU")},
        "StorageDirectory": str(tmp_path / "orthanc"),
    }
    (tmp_path / "orthanc.json").write_text(json.dumps(settings), encoding="utf-8")

    def get(path):
        connection = HTTPConnection(HOST, web_port, timeout=60)
        connection.request("GET", path)
        return connection.getresponse().read()

    with started(program("Orthanc"), tmp_path / "orthanc.json"):
        until(lambda: is_listening(web_port) and is_listening(dicom_port))
        yield dicom_port, get


def test_seg_and_report_arrive_in_the_sources_study(node, spool, orthanc, program, tmp_path):
    archive_port, get = orthanc
    port = node(Detect(), Destination("PACS", HOST, archive_port), keep_seconds=0, quiet_seconds=2)
    files = sorted(save(ct_slices(spotted_hu()), tmp_path / "in").iterdir())
    call(program("echoscu"), port)
    call(program("storescu"), archive_port, *files, called="PACS")
    call(program("storescu"), port, *files)
    until(lambda: not states(spool))
    (study,) = json.loads(get("/studies"))
    series = json.loads(get(f"/studies/{study}/series"))
    kinds = sorted((one["MainDicomTags"]["Modality"], len(one["Instances"])) for one in series)
    assert kinds == [("CT", 8), ("SEG", 1), ("SR", 1)]

    results = [one["Instances"][0] for one in series if one["MainDicomTags"]["SeriesNumber"] != "2"]
    for name in results:
        (tmp_path / name).write_bytes(get(f"/instances/{name}/file"))
    call(program("storescu"), port, "-R", *(tmp_path / name for name in results))
    assert len(results) == 2 and not states(spool)


def test_compressed_images_from_dcmtk_keep_their_values(node, archive, spool, program, tmp_path):
    archive.start()
    port, hu = node(Denoise("tv", 0)), body_hu((3, 24, 32))
    files = sorted(save(ct_slices(hu), tmp_path / "in").iterdir())
    codecs = [("dcmcjpls", "-xt"), ("dcmcjpeg", "-xs"), ("dcmcrle", "-xr")]
    for file, (codec, option) in zip(files, codecs, strict=True):
        subprocess.run([program(codec), file, tmp_path / "packed"], check=True)
        call(program("storescu"), port, option, tmp_path / "packed")
    until(lambda: not states(spool))
    (result,) = archive.series()
    result.sort(key=lambda one: one.InstanceNumber)
    np.testing.assert_array_equal([one.pixel_array + one.RescaleIntercept for one in result], hu)
