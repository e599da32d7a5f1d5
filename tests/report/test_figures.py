import io
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from tomolens.core.geometry import Geometry
from tomolens.metrics.regions import Roi
from tomolens.report.figures import Curve, Plot, line_plot, slice_panels


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def test_a_slice_is_hung_the_same_way_however_it_is_stored():
    hu = np.zeros((20, 30))
    hu[2:8, 3:12] = 100
    plain = Geometry.axial((1, 20, 30), (1, 1, 1))
    turned = replace(
        plain, size=(30, 20), row_step_mm=-plain.column_step_mm, column_step_mm=plain.row_step_mm
    )
    first = pixels(slice_panels({"a": hu}, plain, (0, 100), roi=Roi(2, 3, 6)))
    second = pixels(slice_panels({"a": hu.T[::-1]}, turned, (0, 100), roi=Roi(21, 2, 6)))
    mirrored = pixels(slice_panels({"a": hu[:, ::-1]}, plain, (0, 100), roi=Roi(2, 3, 6)))
    assert np.abs(first - second).mean() < 0.5 < 5 < np.abs(first - mirrored).mean()


def test_plots_share_the_axes_that_they_label_alike_and_names_stay_text_in_svg():
    small, large = (Plot([Curve("<script>--><b>", [0, 1], [0, top])], "x", "y", "<i>") for top in (1, 800))
    svg = line_plot(small, large).svg().decode()
    assert svg.count("<!-- 800 -->") == 2
    assert {"script", "b", "i"}.isdisjoint(
        one.tag.rpartition("}")[2] for one in ElementTree.fromstring(svg).iter()
    )


def test_plots_take_names_gaps_and_intervals():
    named = Plot([Curve("a", ["$x_{", "l1"], [1, np.inf])], "loss", "PSNR")
    rates = Plot([Curve("a", [1e-4, 1e-3], [2, np.nan], ([1, np.nan], [3, np.nan]))], "rate", "", log_x=True)
    first_colour = (pixels(line_plot(named, rates)) == (0, 114, 178)).all(axis=2)
    assert all(half[: len(half) * 3 // 4].any() for half in np.array_split(first_colour, 2, axis=1))
