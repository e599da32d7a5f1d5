import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pydicom
import pytest
from typer.testing import CliRunner

from tests.batch.odd_jobs import CRASHES, RAISES, WAITS, Odd, until
from tests.batch.results import column, table
from tests.dicom_factory import body_hu, write_series
from tests.node.peers import HOST, free_port, is_listening, started
from tomolens.cli import app
from tomolens.core.errors import TomolensError
from tomolens.io.reading import open_scan
from tomolens.service.batch.runner import run_batch
from tomolens.tasks.upscale import Upscale


def cohort(folder, *slice_counts):
    for number, count in enumerate(slice_counts):
        write_series(folder / f"Surname{number}", body_hu((count, 24, 32), number))
    return folder


def calls(cues):
    return [tuple(line.split()) for line in (cues / "calls").read_text(encoding="utf-8").splitlines()]


def test_the_command_isolates_a_bad_study_and_names_no_patient(tmp_path):
    source, out = cohort(tmp_path / "in", 4, 4), tmp_path / "out"
    cut = source / "Surname0" / "001.dcm"
    cut.with_name("Surname0.dcm").write_bytes(cut.read_bytes()[:-100])
    cut.unlink()
    write_series(source / "Surname1", body_hu((5, 24, 32)), SeriesNumber=3)
    write_series(source / "Surname2" / "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    command = [
        sys.executable,
        "-m",
        "tomolens",
        "batch",
        "upscale",
        source,
        out,
        "--model=bicubic",
        "--scale",
        "4",
    ]
    run = subprocess.run([*command, "--workers", "1"], capture_output=True, text=True)
    assert run.returncode == 1 and "Traceback" not in run.stderr
    bad, good, scout = table(out)
    assert (bad["status"], good["status"], scout["status"]) == ("failed", "done", "no CT")
    assert bad["input"] == "Surname0" and "truncated" in bad["reason"]
    assert open_scan(out / good["result"]).geometry.shape == (5, 96, 128)
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "truncated" in page and f'href="{good["result"]}/report.html"' in page
    assert "Surname" not in page + run.stderr + run.stdout + " ".join(map(str, out.rglob("*")))


def test_only_what_changed_is_done_again(tmp_path):
    source, out = cohort(tmp_path / "in", 4, 4, 4), tmp_path / "out"
    (source / "Surname2").rename(tmp_path / "apart")
    write_series(source / "Surname2", body_hu((5, 24, 32)), SeriesNumber=9)
    for file in (tmp_path / "apart").iterdir():
        file.rename(source / "Surname2" / f"other-{file.name}")

    def reused(job):
        run_batch(job, source, out, workers=1, report=False)
        assert column(out, "status") == ["done"] * 4
        return column(out, "reused")

    job = Upscale(("bicubic",))
    assert reused(job) == ["no"] * 4
    results = [out / name for name in column(out, "result")]
    write_series(source / "Surname0", body_hu((4, 24, 32), 9))
    (results[3] / "dicom" / "0002.dcm").unlink()
    (results[1].parent / ".tomolens-unfinished-left").mkdir()
    assert reused(job) == ["no", "yes", "yes", "no"]
    assert not list(out.rglob(".tomolens-unfinished-*"))
    assert reused(Upscale(("bicubic",), scale=4)) == ["no"] * 4
    assert reused(job) == ["yes"] * 4


@pytest.mark.parametrize("in_place", [False, True])
def test_another_patient_under_the_same_name_replaces_no_result(tmp_path, in_place):
    job, out, results = Upscale(("bicubic",)), tmp_path / "out", []
    for seed, site in enumerate(("a", "a" if in_place else "b")):
        folder = write_series(tmp_path / site / "0001", body_hu((2, 24, 32), seed), PatientID=f"P{seed}")
        for file in folder.iterdir():
            os.utime(file, (0, 0))
        run_batch(job, tmp_path / site, out, report=False)
        (row,) = table(out)
        assert Path(row["result"]).name == f"{row['study']}-1"
        results.append(out / row["result"] / "dicom" / "0001.dcm")
    assert [pydicom.dcmread(file).PatientID for file in results] == ["P0", "P1"]


def test_a_crash_and_an_error_cost_one_study_each(tmp_path, monkeypatch):
    monkeypatch.setenv("TOMOLENS_THREADS", "3")
    source, out = cohort(tmp_path / "in", CRASHES, RAISES, 4, 4), tmp_path / "out"
    run_batch(Odd(cues=str(tmp_path)), source, out, workers=1, report=False)
    assert column(out, "status") == ["crashed", "failed", "done", "done"]
    assert "ValueError" in table(out)[1]["reason"] and "Phantom" not in table(out)[1]["reason"]
    (last_process,) = set(calls(tmp_path)[2:])
    assert last_process[1:] == ("3", "3")


def test_a_study_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("TOMOLENS_THREADS", "2")
    source, out = cohort(tmp_path / "in", WAITS, 4), tmp_path / "out"
    run_batch(Odd(cues=str(tmp_path)), source, out, timeout_minutes=0.25, report=False)
    assert column(out, "status") == ["timed out", "done"]
    assert {call[1:] for call in calls(tmp_path)} == {("1", "1")}


def test_a_cluster_finishes_though_a_worker_is_killed(tmp_path):
    source, out, port = cohort(tmp_path / "in", 4, WAITS, 4, 4, 4), tmp_path / "out", free_port()
    address, environment = f"tcp://{HOST}:{port}", {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    environment["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    environment.pop("TOMOLENS_THREADS", None)
    local = ("--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0")
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:

        def dask(*arguments):
            command = (sys.executable, "-m", "dask", *arguments, *local)
            return stack.enter_context(started(*command, env=environment, cwd=tmp_path))

        dask("scheduler", "--port", port)
        until(lambda: is_listening(port))
        options = ("--nthreads", 1, "--no-nanny", "--local-directory", tmp_path)
        workers = {worker.pid: worker for worker in (dask("worker", address, *options) for _ in range(2))}
        batch = pool.submit(run_batch, Odd(cues=str(tmp_path)), source, out, address, report=False)
        (waiting,) = until(lambda: list(tmp_path.glob("waiting-*")) or (batch.done() and batch.result()))
        workers.pop(int(waiting.name.removeprefix("waiting-"))).send_signal(signal.SIGKILL)
        until((tmp_path / f"waiting-{next(iter(workers))}").exists)
        (tmp_path / "go").touch()
        batch.result(120)
    assert column(out, "status") == ["done"] * 5
    assert [len(open_scan(out / name)) for name in column(out, "result")] == [4, WAITS, 4, 4, 4]
    assert len(set(calls(tmp_path))) == 2 and {call[1] for call in calls(tmp_path)} == {"1"}


def test_refusals_come_before_any_work(tmp_path, monkeypatch):
    source, out, job = cohort(tmp_path / "in", 4), tmp_path / "out", Upscale(("bicubic",))
    with pytest.raises(TomolensError, match="inside"):
        run_batch(job, source, source / "out")
    out.mkdir()
    (out / "status.csv").write_text("mine", encoding="utf-8")
    with pytest.raises(TomolensError, match="not written by Tomolens"):
        run_batch(job, source, out)
    assert [path.name for path in out.iterdir()] == ["status.csv"]
    misspelt = CliRunner().invoke(app, ["batch", "simulate", str(source), str(out), "--dos", "0.5"])
    assert "no setting 'dos'" in str(misspelt.exception)
    monkeypatch.setattr("tomolens.core.errors.find_spec", lambda name: None)
    with pytest.raises(TomolensError, match="'cluster' extra"):
        run_batch(job, source, out, f"tcp://{HOST}:{free_port()}")
