import shutil

from pydicom import uid as uids

from tests.batch.odd_jobs import Detect, until
from tests.detections import spotted_hu
from tests.dicom_factory import ct_slices
from tests.node.peers import send, states


def test_seg_and_report_are_the_same_objects_after_a_restart_and_are_not_searched(node, archive, spool):
    archive.start(uids.ImplicitVRLittleEndian)
    series = ct_slices(spotted_hu())
    for _ in range(2):
        # As if the node had died with the files sent and nothing recorded.
        shutil.rmtree(spool / "records", ignore_errors=True)
        port = node(Detect(), keep_seconds=0)
        send(port, series)
        until(lambda: not states(spool))
    assert len(archive.received) == 4
    (seg,), (report,) = archive.series()
    assert (seg.Modality, report.Modality, len(seg.SegmentSequence)) == ("SEG", "SR", 2)
    assert seg.StudyInstanceUID == report.StudyInstanceUID == series[0].StudyInstanceUID
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == series[0].SeriesInstanceUID
    assert send(port, [seg, report]) == [0, 0] and not states(spool)
