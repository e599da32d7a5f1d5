import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests.batch.odd_jobs import until
from tests.dicom_factory import ct_slices
from tests.node.peers import HOST, send, states
from tomolens.cli import app
from tomolens.core.errors import TomolensError
from tomolens.service.jobs import job_key, make_job
from tomolens.service.node.routes import Destination, Route, read_routes
from tomolens.tasks import TASKS
from tomolens.tasks.base import Job
from tomolens.tasks.simulate import Simulate
from tomolens.tasks.upscale import Upscale

ROUTE = '[routes.{0}]\ntask = "upscale"\nmodel = "bicubic"\nscale = {1}\nforward = "PACS@{2}:{3}"\n'


def test_each_called_title_has_its_route(node, archive, spool, tmp_path):
    path = tmp_path / "routes.toml"
    text = ROUTE.format("TWICE", 2, HOST, archive.port) + ROUTE.format("FOUR", 4, HOST, archive.port)
    path.write_text(text, encoding="utf-8-sig")
    archive.start()
    port, series = node(routes=read_routes(path)), ct_slices()
    for title in ("TWICE", "FOUR"):
        send(port, series, called=title)
    until(lambda: not states(spool))
    assert sorted((len(one), one[0].Rows) for one in archive.series()) == [(5, 48), (5, 96)]
    rows = json.loads(CliRunner().invoke(app, ["spool", str(spool), "--all", "--json"]).stdout)["series"][
        "rows"
    ]
    assert {(row["route"], row["state"]) for row in rows} == {("TWICE", "delivered"), ("FOUR", "delivered")}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scale = 2", "scale = 3", "route A: The scale is 2 or 4"),
        ("scale = 2", "scael = 2", "no setting 'scael'"),
        ('"upscale"', '"polish"', "no task 'polish'"),
        (":104", "", "AET@HOST:PORT"),
        ("routes.A", "routes.SEVENTEEN_LETTERS", "no AE title"),
        ("[routes.A]", "", "outside"),
        ("scale = 2", 'forward_tls = "false"', "true or false"),
    ],
)
def test_a_bad_route_is_named(tmp_path, old, new, message):
    (tmp_path / "routes.toml").write_text(ROUTE.format("A", 2, HOST, 104).replace(old, new), encoding="utf-8")
    with pytest.raises(TomolensError, match=message):
        read_routes(tmp_path / "routes.toml")


def test_typed_settings_and_toml_give_one_job():
    typed = make_job("upscale", {"model": ["cubic"], "slice-mm": ["1"]})
    assert typed == make_job("upscale", {"model": "cubic", "slice_mm": 1}) == Upscale(("cubic",), None, 1.0)
    assert (
        job_key(make_job("simulate", {"dose": ["0.25"]})) == job_key(Simulate()) != job_key(Simulate(seed=1))
    )
    with pytest.raises(TomolensError, match="strength"):
        make_job("denoise", {"strength": ["1.5"]})
    assert Destination.parse("A@B@[::1]:104") == Destination("A@B", "::1", 104)


def test_serve_names_its_extra(monkeypatch, spool):
    monkeypatch.setattr("tomolens.core.errors.find_spec", lambda name: None)
    assert "'node' extra" in str(CliRunner().invoke(app, ["serve", "--spool", str(spool)]).exception)


def test_a_task_that_writes_no_dicom_is_no_route(monkeypatch):
    monkeypatch.setitem(TASKS, "count", replace(TASKS["upscale"], name="count", job=Job))
    with pytest.raises(TomolensError, match="count writes no DICOM"):
        Route(Job(), Destination("PACS", HOST, 104))
