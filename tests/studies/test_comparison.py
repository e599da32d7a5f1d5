import io
import json
import math
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.metrics.profiles import Line
from tomolens.metrics.regions import Roi
from tomolens.report.tables import as_json
from tomolens.studies.comparison import REFERENCE, Case, Placement, compare_methods, timing


def case(patient="a", slices=3, offset_hu=4.0):
    """A vessel of FWHM 4.71 pixels, and an input that is the same but for an offset."""
    vessel = 150 * np.exp(-np.sum((np.indices((40, 48)) - 20) ** 2, axis=0) / 8)
    reference = Scan.from_array([20 + vessel] * slices, (3, 0.5, 0.5))
    return Case(patient, "scan", reference.with_hu(reference.hu + offset_hu), reference)


def halved(given):
    return given.input.with_hu((given.input.hu + given.reference.hu) / 2)


METHODS = {"input": lambda given: given.input, "halved": halved}


def test_means_are_over_slices_and_intervals_over_patients():
    result = compare_methods([case("a", 3, 4), case("b", 1, 40)], METHODS)
    assert result.interval("input", "psnr") == pytest.approx((35, 20, 40), abs=1e-3)
    assert result.difference("halved", "input", "psnr") == pytest.approx([20 * math.log10(2)] * 3, abs=1e-3)
    assert result.mean("input", "fwhm_mm") == pytest.approx(4.71 * 0.5, rel=0.02)
    tables = {table.name: table for table in (*result.overview(), *result.details())}
    assert "by patient" in tables["intervals"].caption
    assert all("-160..240 HU" in table.caption for name, table in tables.items() if name != "regions")
    assert [row[:3] for row in tables["patients"].rows[::2]] == [["a", "input", 3], ["b", "input", 1]]
    assert [row[4] for row in tables["slices"].rows[::2]] == pytest.approx([40, 40, 40, 20], abs=1e-3)


def test_a_given_placement_is_used():
    given = case()
    given.input.hu[0] += 100
    result = compare_methods([given], METHODS, placement=Placement(1, Roi(0, 0, 5), Line(35, 30, 35, 45)))
    assert result.mean("input", "roi_mean_hu") == pytest.approx(124)
    assert result.mean(REFERENCE, "roi_mean_hu") == pytest.approx(20)
    assert math.isnan(result.mean("input", "fwhm_mm"))


def test_equal_and_blank_outputs_give_tables_and_figures():
    methods = {"$same_{": lambda c: c.reference, "_空": lambda c: c.input.with_hu(c.input.hu * 0)}
    result = compare_methods([case()], methods, repeats=0)
    tables = {table.name: json.loads(as_json(table)) for table in result.overview()}
    assert tables["summary"]["rows"][0][:5] == ["$same_{", "inf", 1, 1, 0]
    assert tables["differences"]["rows"][0][3:] == ["-inf", None, None]
    figures = result.figures()
    assert [figure.name for figure in figures] == ["side-by-side", "zoom", "difference", "profile"]
    assert all(np.asarray(Image.open(io.BytesIO(figure.png))).std() > 5 for figure in figures)


def test_time_leaves_out_reading_and_warm_up(monkeypatch):
    now, calls, given = [0.0], [], case(slices=5)
    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])

    def costing(seconds, scan):
        def compute(index):
            now[0] += seconds if calls else 1000
            calls.append(seconds)
            return scan.slice(index)

        return replace(scan, voxels=compute)

    cases = [replace(given, input=costing(7, given.input))]
    result = compare_methods(cases, {"slow": lambda c: costing(2, c.input)}, repeats=3)
    assert result.mean("slow", "seconds") == 2
    assert calls.count(2) == 1 + 3 * 5


@pytest.mark.parametrize("repeats", [0, 1])
def test_slices_are_streamed(monkeypatch, repeats):
    monkeypatch.setenv("TOMOLENS_THREADS", "2")
    given, made, alive = case(slices=40), [], []

    def compute(index):
        hu = given.input.slice(index).copy()
        made.append(weakref.ref(hu))
        alive.append(sum(ref() is not None for ref in made))
        return hu

    compare_methods([given], {"lazy": lambda c: replace(c.input, voxels=compute)}, repeats=repeats)
    assert max(alive) < 12


def test_refusals_name_the_cause():
    with pytest.raises(TomolensError, match=r"short gives shape \(1, 40, 48\)"):
        compare_methods([case()], {"short": lambda _: case(slices=1).input})
    with pytest.raises(TomolensError, match="not numbers"):
        compare_methods([case()], {"nan": lambda c: replace(c.input, voxels=c.reference.hu * np.nan)})
    with pytest.raises(TomolensError, match="no slice 4"):
        compare_methods([case()], METHODS, placement=Placement(slice=4))
