import json
import os
import signal
import subprocess
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest

import tomolens as tl
from tests.detections import bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tomolens.core.parallel import track
from tomolens.service.jobs import make_job, run_job
from tomolens.service.view.runs import Runner
from tomolens.service.view.study import is_live, task_records
from tomolens.service.view.worklist import Worklist
from tomolens.tasks import TASKS


def send(address, path="/", method="GET", body=None, headers=None, **query):
    """To the server at `address`, with that address's own query unless `token` is given."""
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc, timeout=60)
    own = "" if "token" in query else parts.query
    connection.request(method, f"{path}?{own}&{urlencode(query)}", body and json.dumps(body), headers or {})
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


def ask(*arguments, **details):
    response = send(*arguments, **details)
    assert response.status == 200, response.content
    return json.loads(response.content)


def finished_run(address):
    while (status := ask(address, "/api/1/run"))["running"]:
        time.sleep(0.05)
    return status


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_the_printed_address_is_answered(serve, found):
    server = serve(*found)
    address, port = server.address, urlsplit(server.address).port
    assert urlsplit(address).hostname == "127.0.0.1" and address != serve(*found).address
    page = send(address)
    assert (page.status, page.headers["Cache-Control"]) == (200, "no-store")
    assert b"Phantom^" not in page.content and b"default-src &#39;none&#39;" in page.content
    for method, path in (("GET", "/"), ("GET", "/api/1/images/input/0"), ("POST", "/api/1/run")):
        assert {send(address, path, method, token=token).status for token in ("", "wrong", "é")} == {403}
        assert send(address, path, method, headers={"Host": f"viewer.example:{port}"}).status == 403
    assert send(address, headers={"Host": f"localhost:{port}"}).status == 200
    assert send(server.launch_address).headers["Location"] == address
    assert send(server.launch_address).status == 403


def test_requests_name_no_paths_and_bad_ones_get_their_cause(serve, found, tmp_path):
    address, before = serve(*found).address, files_in(tmp_path)
    refused = {
        "no such result": send(address, "/api/1/results/.."),
        "no such study": send(address, "/api/2/results"),
        "no slice 8": send(address, "/api/1/images/input/8"),
        "not an image": send(address, "/api/1/images/given-1/0"),
        "cannot be shown live": send(address, "/api/1/live/nodules/0"),
        "Bad settings": send(
            address, "/api/1/run", "POST", {"task": "denoise", "settings": {"model": "run"}}
        ),
        "cannot set model": send(
            address, "/api/1/run", "POST", {"task": "denoise", "settings": {"model": 1}}
        ),
        "strength": send(address, "/api/1/run", "POST", {"task": "denoise", "settings": {"strength": 2}}),
        "not a review": send(address, "/api/1/results/given-1/review", "PUT", {"decisions": 1}),
    }
    for cause, response in refused.items():
        assert response.status == 400 and cause in response.content.decode()
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if is_live(task)])
def test_a_live_slice_and_a_saved_result_are_the_commands(serve, found, tmp_path, task):
    address, settings = serve(found[0]).address, {"strength": 0.5}
    run_job(make_job(task, settings), found[0], tmp_path / "command")
    expected = tl.read(tmp_path / "command").hu
    live = send(address, f"/api/1/live/{task}/3", settings=json.dumps(settings)).content
    assert np.array_equal(np.frombuffer(live, "<i2").reshape(24, 32), expected[3])
    assert not np.array_equal(expected[3], tl.read(found[0]).hu[3])
    assert not (tmp_path / "out").exists()
    ask(address, "/api/1/run", "POST", {"task": task, "settings": settings})
    name = finished_run(address)["result"]
    (listed,) = ask(serve(found[0]).address, "/api/1/results")
    assert (listed["name"], listed["title"]) == (name, f"{TASKS[task].title}, strength 0.5")
    assert np.array_equal(tl.read(listed["path"]).hu, expected)


def test_every_task_that_runs_alone_has_a_button():
    buttons = {one["name"]: one for one in task_records()}
    assert set(buttons) == {name for name, task in TASKS.items() if task.job.runs_alone}
    assert buttons["denoise"]["live"] and buttons["sharpen"]["live"] and not buttons["upscale"]["live"]


def test_a_stopped_run_ends_and_a_second_is_refused_meanwhile():
    def work():
        for _ in track(range(10_000), "Count", 10_000):
            time.sleep(0.01)

    runner = Runner()
    runner.start("Counting", 1, work)
    with pytest.raises(tl.TomolensError, match="Counting is still running"):
        runner.start("Another", 1, work)
    runner.stop()
    assert runner.status["failure"].startswith("Stopped") and not runner.status["running"]


def test_a_window_that_is_behind_cannot_overwrite_a_review(serve, found):
    first, second, path = serve(*found).address, serve(*found).address, "/api/1/results/given-1"
    record = ask(first, path)

    def reject(address, label):
        review = record["review"] | {"decisions": [{"label": label, "status": "rejected"}]}
        return send(address, f"{path}/review", "PUT", review, revision=record["revision"]).status

    assert [reject(first, 99), reject(first, 1), reject(second, 3)] == [400, 200, 409]
    assert [row["status"] for row in ask(second, path)["table"]["rows"]] == ["rejected", None, None]


def test_a_result_of_another_scan_is_refused(serve, found, tmp_path):
    other = tl.Scan.from_array(spotted_hu(), (2, 1, 1), (500, 0, 0))
    with pytest.raises(tl.TomolensError, match="is of another scan"):
        Worklist(found[0], [tl.write(bright_spots(other), tmp_path / "other")])
    with pytest.raises(tl.TomolensError, match="does not exist"):
        Worklist(found[0], [tmp_path / "absent"])
    address = serve(found[0], tl.write(other, tmp_path / "far.nii")).address
    assert b"Is it of another scan?" in send(address, "/api/1/results/given-1").content


def test_new_results_never_go_inside_the_input(found, monkeypatch):
    monkeypatch.chdir(found[0])
    assert Worklist(found[0]).out == found[0].parent / "tomolens-results"


def test_an_input_with_several_scans_is_a_list_to_choose_from(serve, tmp_path):
    for name, slices in (("a", 4), ("b", 6)):
        write_series(tmp_path / "in" / name, np.zeros((slices, 8, 8)))
    address = serve(tmp_path / "in").address
    assert send(address).content.count(b"study=") == 2
    assert sorted(send(address, f"/api/{study}/images/input/5").status for study in (1, 2)) == [200, 400]


@pytest.mark.skipif(os.name == "nt", reason="sends Ctrl+C")
def test_the_command_prints_its_address_first_and_stops_quietly(found, tmp_path):
    command = [sys.executable, "-m", "tomolens", "view", *found, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            assert send(process.stdout.readline().strip()).status == 200
            process.send_signal(signal.SIGINT)
            _, messages = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0 and "Traceback" not in messages
    assert not (tmp_path / "tomolens-results").exists()
