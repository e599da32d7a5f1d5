import errno
import logging
import os
import random
import shutil
import time
from threading import Event

import pydicom
import pytest
from pydicom import uid as uids

from tests.batch.odd_jobs import CRASHES, RAISES, Odd, until
from tests.dicom_factory import body_hu, ct_slices, multi_frame
from tests.node.peers import free_port, send, serving, states
from tomolens.core.errors import TomolensError
from tomolens.service.node.spool import Spool
from tomolens.service.storage import Stored

BICUBIC = ("--task", "upscale", "--model", "bicubic", "--quiet-seconds", "0.3")


def test_results_return_to_the_study_and_are_not_processed_again(node, archive, spool):
    archive.start(uids.ImplicitVRLittleEndian)
    port = node()
    classic = ct_slices(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Test")
    enhanced = [multi_frame(ct_slices(StudyInstanceUID=classic[0].StudyInstanceUID))]
    assert send(port, classic + enhanced) == [0] * 6
    until(lambda: not states(spool))
    assert archive.sizes() == [5, 5]
    assert {(one.StudyInstanceUID, one.Rows) for one in archive.received} == {
        (classic[0].StudyInstanceUID, 48)
    }
    assert "Müller^Test" in {str(one.PatientName) for one in archive.received}

    localizer = ct_slices(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:1]
    assert send(port, archive.received + localizer) == [0] * 11
    assert not states(spool)
    send(port, classic)
    until(lambda: not states(spool))
    assert len(archive.received) == 10


def test_the_same_work_in_a_new_spool_has_the_same_uids(node, archive, spool):
    archive.start()
    series = ct_slices()
    for _ in range(2):
        port = node()
        send(port, series)
        until(lambda: not states(spool))
        shutil.rmtree(spool / "records")
    assert archive.sizes() == [5] and len(archive.received) == 10


def test_a_refused_file_is_sent_again_and_the_others_are_not(node, archive, spool):
    refusals = iter([0, 0xA700])
    archive.answer = lambda dataset: next(refusals, 0)
    archive.start()
    send(node(), ct_slices())
    until(lambda: not states(spool))
    assert archive.sizes() == [5] and len(archive.received) == 5


def test_bad_series_are_set_aside_and_block_nothing(node, archive, spool, tmp_path, caplog):
    caplog.set_level(logging.INFO, "tomolens")
    archive.start()
    port = node(Odd(cues=str(tmp_path)), quiet_seconds=2)
    truncated, good = ct_slices(), ct_slices()
    whole, truncated[2].PixelData = truncated[2].PixelData, truncated[2].PixelData[:100]
    odd = [one for count in (CRASHES, RAISES) for one in ct_slices(body_hu((count, 24, 32)))]
    send(port, truncated + odd + good)
    until(lambda: [state for state, _ in states(spool)] == ["set aside"] * 3)
    reasons = " ".join(reason for _, reason in states(spool))
    assert all(word in reasons for word in ("truncated", "died", "ValueError"))
    assert archive.sizes() == [5]

    truncated[2].PixelData = whole
    send(port, truncated[2:3])
    until(lambda: archive.sizes() == [5, 5])
    logged = " ".join(one.getMessage() for one in caplog.records if one.name.startswith("tomolens"))
    assert "set aside" in logged
    assert not any(text in logged + reasons for text in ("Phantom", "PHANTOM", good[0].StudyInstanceUID))


def test_a_full_disk_is_a_failure_status(node, spool, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    port, series = node(quiet_seconds=600), ct_slices()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert send(port, series[:1]) == [0xA700]
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(spool)._replace(free=10**6)
        patch.setattr(shutil, "disk_usage", lambda path: usage)
        assert send(port, series[:1]) == [0xA700]
    assert not [*spool.glob("work/*"), *spool.rglob("*.dcm")]
    assert send(port, series[:1]) == [0]


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_uids_decide_no_path(node, spool, tmp_path):
    port = node(quiet_seconds=600)
    assert send(port, ct_slices(SeriesInstanceUID="../../outside")[:1]) == [0xA900]
    assert send(port, ct_slices(SeriesInstanceUID="..", SOPInstanceUID="..")[:2]) == [0, 0]
    files = list(tmp_path.rglob("*.dcm"))
    assert len(files) == 2 and all(file.parents[2] == spool / "series" for file in files)
    assert pydicom.dcmread(files[0]).SeriesInstanceUID == ".."


def test_after_kills_nothing_is_lost_and_nothing_doubled(archive, spool):
    reached, resume = Event(), Event()

    def stall_at_the_third(dataset):
        if len(archive.received) == 2 and not reached.is_set():
            reached.set()
            resume.wait(120)
        return 0

    archive.answer = stall_at_the_third
    archive.start()
    port, chance = free_port(), random.Random(0)
    first, second = (ct_slices(body_hu((6, 24, 32), seed)) for seed in (0, 1))
    with serving(spool, port, archive.port, *BICUBIC):
        assert send(port, first[:4]) == [0] * 4
    with serving(spool, port, archive.port, *BICUBIC):
        assert send(port, first[4:]) == [0] * 2
        assert reached.wait(120)
    resume.set()
    with serving(spool, port, archive.port, *BICUBIC):
        assert send(port, second) == [0] * 6
        time.sleep(chance.uniform(0.3, 1))  # The moment of the kill: any will do.
    with serving(spool, port, archive.port, *BICUBIC):
        until(lambda: not states(spool))
    assert archive.sizes() == [6, 6]
    assert not list(spool.rglob("*.dcm"))


def test_a_spool_has_one_node_and_a_format_version(node, spool, archive):
    node()
    with pytest.raises(TomolensError, match="Another Tomolens"), Spool(spool).claim():
        pass
    (spool / "spool.json").write_text('{"format_version": 99}', encoding="utf-8")
    with pytest.raises(TomolensError, match="Upgrade"):
        node()
    (spool / "spool.json").unlink()
    with pytest.raises(TomolensError, match="not written by Tomolens"):
        node()


def test_a_version_1_spool_is_finished(node, spool, archive):
    """Written out by hand, so that a change of format cannot pass unnoticed."""
    folder = spool / "series" / "0a" / "result"
    folder.mkdir(parents=True)
    (spool / "records").mkdir()
    ct_slices()[0].save_as(folder / "000001.dcm", enforce_file_format=True)
    (spool / "spool.json").write_text('{"format_version": 1}', encoding="utf-8")
    (spool / "records" / "0a.json").write_text(
        '{"format_version": 1, "route": "TOMOLENS", "delivered": null, "delivered_at": 0, "problem": "",'
        ' "set_aside": "",'
        ' "sending": {"job": "x", "images": [], "snapshot": "", "revision": 1, "begun": true}}',
        encoding="utf-8",
    )
    archive.start()
    node(quiet_seconds=0)
    until(lambda: not states(spool))
    assert archive.sizes() == [1]


@pytest.mark.skipif(os.name == "nt", reason="needs fcntl")
def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda descriptor, command: asked.append(command))
    monkeypatch.setattr("sys.platform", "darwin")
    Stored().write(tmp_path / "record.json")
    assert asked == [51, 51]  # the file, and then its folder
