import threading
from contextlib import ExitStack

import pytest

from tests.detections import SpotJob, bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tests.report.conftest import browser  # noqa: F401
from tomolens.io.reading import read
from tomolens.report.detections import write_detection
from tomolens.service.view.server import Server
from tomolens.service.view.worklist import Worklist
from tomolens.tasks.detection.review import with_lesions


@pytest.fixture
def serve(tmp_path):
    """Starts a viewer on loopback until the test ends. Its new results go in `tmp_path / "out"`."""
    with ExitStack() as stack:

        def start(path, *results, **options):
            server = Server(Worklist(path, results, out=tmp_path / "out", **options))
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def found(tmp_path, monkeypatch):
    """A scan and its result: findings 1 and 3, number 4 under the threshold, and a spot that was missed."""
    monkeypatch.setattr("tomolens.tasks.detection.review.detector_job", lambda kind: SpotJob())
    hu = spotted_hu()
    hu[6, 5:7, 22:24] = 400
    hu[1:3, 16:19, 21:24] = 700
    scan = read(write_series(tmp_path / "scan", hu, spacing_mm=(2, 1, 1), origin_mm=(0, 0, 0)))
    detection = bright_spots(scan, min_score=0.5)
    (tmp_path / "result").mkdir()
    kept = [one for one in detection.lesions if one.finding.score in (0.9, 0.6)]
    write_detection(with_lesions(detection, kept, detection.uncounted), tmp_path / "result", report=False)
    return tmp_path / "scan", tmp_path / "result"


@pytest.fixture
def tab(browser):  # noqa: F811
    """A fresh tab. The test fails if a page has an error or asks for anything but loopback."""
    context = browser.new_context(viewport={"width": 1200, "height": 800})
    context.set_default_timeout(90_000)
    tab, faults = context.new_page(), []
    tab.on("pageerror", faults.append)
    tab.on(
        "request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(sent.url)
    )
    yield tab
    context.close()
    assert faults == []
