from tests.batch.odd_jobs import WAITS, Odd, until
from tests.dicom_factory import body_hu, ct_slices
from tests.node.peers import send, states
from tomolens.tasks.upscale import Upscale

THIN = Upscale(("cubic",), slice_mm=1.0)


def slices(count):
    return ct_slices(body_hu((count, 24, 32)))


def test_slices_that_come_during_processing_give_one_result(node, archive, spool, tmp_path):
    archive.start()
    port, series = (
        node(Odd(cues=str(tmp_path), whole_series=True), quiet_seconds=2, keep_seconds=0),
        slices(5),
    )
    send(port, series[:WAITS])
    until(lambda: list(tmp_path.glob("waiting-*")))
    send(port, series[WAITS:])
    (tmp_path / "go").touch()
    until(lambda: not states(spool))
    assert archive.sizes() == [5] and len(archive.received) == 5


def test_slices_that_come_after_delivery_join_the_same_series(node, archive, spool):
    archive.start()
    series = slices(6)
    send(node(), series[:2] + series[3:5])
    until(lambda: not states(spool))
    assert archive.sizes() == [4] and not list(spool.rglob("*.dcm"))

    port = node()
    send(port, [series[2], series[5], series[0]])
    until(lambda: not states(spool))
    (result,) = archive.series()
    sources = {one.InstanceNumber: one.SourceImageSequence[0].ReferencedSOPInstanceUID for one in result}
    assert sources == {one.InstanceNumber: one.SOPInstanceUID for one in series}
    assert len(archive.received) == 6


def test_late_slices_that_are_no_volume_alone_wait_for_their_series(node, archive, spool):
    archive.start()
    first = slices(3)
    shared = {
        key: first[0][key].value for key in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    }
    second = ct_slices(body_hu((3, 24, 32), 1), AcquisitionNumber=2, **shared)
    port = node(quiet_seconds=2)
    send(port, first[:2] + second[:2])
    until(lambda: not states(spool))
    send(port, [first[2], second[2]])
    until(lambda: "one position" in states(spool)[0][1])
    send(port, first + second)
    until(lambda: not states(spool))
    assert archive.sizes() == [6]


def test_a_late_part_is_not_joined_to_the_work_of_other_settings(node, archive, spool):
    archive.start()
    series = slices(4)
    send(node(), series[:2])
    until(lambda: not states(spool))
    send(node(Upscale(("bicubic",), scale=4)), series[2:])
    until(lambda: states(spool)[0][0] == "set aside")
    assert archive.sizes() == [2]


def test_a_whole_series_task_keeps_its_sources_for_late_slices(node, archive, spool):
    archive.start()
    port, series = node(THIN, keep_seconds=600, quiet_seconds=2), slices(6)
    send(port, series[:4])
    until(lambda: states(spool) == [("delivered", "")])
    send(port, series[4:])
    until(lambda: states(spool) == [("delivered", "")])
    assert archive.sizes() == [8, 12]
    assert [one[0].SeriesDescription.startswith("Revision 2") for one in archive.series()] == [False, True]


def test_once_the_sources_are_gone_a_whole_series_task_waits_for_all_of_them(node, archive, spool):
    archive.start()
    port, series = node(THIN, keep_seconds=0, quiet_seconds=2), slices(7)
    send(port, series[:4])
    until(lambda: not states(spool))
    send(port, series[4:])
    until(lambda: "Send the whole series again" in states(spool)[0][1])
    assert archive.sizes() == [8]
    send(port, series)
    until(lambda: not states(spool))
    assert archive.sizes() == [8, 14]


def test_late_slices_withdraw_a_result_that_has_not_gone_yet(node, archive, spool):
    port, series = node(THIN, keep_seconds=0, quiet_seconds=2), slices(6)
    send(port, series[:4])
    until(lambda: "cannot be reached" in states(spool)[0][1])
    send(port, series[4:])
    archive.start()
    until(lambda: not states(spool))
    assert archive.sizes() == [12]
