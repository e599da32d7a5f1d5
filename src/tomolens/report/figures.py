"""Plots and panels of slices as PNG and SVG. No pyplot, so no state is shared with a user's plots."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Circle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry
from tomolens.metrics.profiles import Line
from tomolens.metrics.regions import Roi
from tomolens.report.blocks import Drawing
from tomolens.report.finding_views import PATIENT_PLANES, Hanging
from tomolens.report.planes import unit

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31")
_REGION, _LINE = "#ffd23f", "#00e0ff"
_INK, _FAINT = "#222831", "#dfe3e8"
_DPI = 170
# An oblique direction gets a second letter where it leans this far towards another axis.
_LEAN = 0.35
_MARKED_UP_TO_POINTS = 12


@dataclass(frozen=True)
class Curve:
    """One line of a plot. NaN leaves a gap.

    Attributes:
        limits: The lower and upper ends of each point's interval.
        baseline: Drawn dashed, as what the others are judged against.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    limits: tuple[ArrayLike, ArrayLike] | None = None
    baseline: bool = False


@dataclass(frozen=True)
class Plot:
    """One pair of axes. The curves' x may be numbers or names. A dotted line marks `level`."""

    curves: Sequence[Curve]
    x_label: str
    y_label: str
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    level: float | None = None


@dataclass(frozen=True)
class RegionMap:
    """A (row, column) image with regions. Each of `rings` is a (row, column) centre and radii, in pixels."""

    title: str
    hu: Array
    squares: Sequence[Roi] = ()
    rings: Sequence[tuple[tuple[float, ...], Array]] = ()


def line_plot(*plots: Plot) -> Drawing:
    """One or more plots in a grid, over one legend.

    Plots share the axes that they label alike, and curves with the same label have the same colour.
    """
    figure, grid = _grid(len(plots), 3, (6.8, 4.0) if len(plots) == 1 else (3.9, 3.4))
    curves = [curve for plot in plots for curve in plot.curves]
    labels = dict.fromkeys(curve.label for curve in curves if not curve.baseline)
    # Once the colours run out, they come again with another kind of line.
    looks = dict(zip(labels, cycle([(colour, line) for line in ("-", "-.") for colour in _COLOURS])))
    handles = {}
    _share_axes(grid, plots)
    for axes, plot in zip(grid, plots, strict=True):
        if plot.level is not None:
            axes.axhline(plot.level, color=_INK, ls=":", lw=0.9)
        for curve in plot.curves:
            colour, style, layer = (_INK, "--", 3) if curve.baseline else (*looks[curve.label], 2)
            x, y = np.asarray(curve.x), np.asarray(curve.y, float)
            x = np.array([_literal(name) for name in x]) if x.dtype.kind == "U" else x
            marker = "o" if len(y) <= _MARKED_UP_TO_POINTS else ""
            (handles[curve.label],) = axes.plot(
                x, y, ls=style, marker=marker, color=colour, lw=1.6, ms=4, zorder=layer
            )
            if curve.limits:
                axes.vlines(x, *curve.limits, color=colour, lw=1.2, alpha=0.6)
        _dress(axes, plot)
    if len(handles) > 1:
        fitting = int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, handles))))
        figure.legend(
            handles.values(),
            map(_literal, handles),
            loc="outside lower center",
            ncols=max(1, fitting),
            frameon=False,
            fontsize=9,
        )
    drawing = _drawing(figure)
    drawing.is_single_point = all(np.size(curve.y) <= 1 for curve in curves)
    return drawing


def region_maps(maps: Sequence[RegionMap], window_hu: tuple[float, float]) -> Drawing:
    """Images as they are stored, with axes that count rows and columns, so that a region can be placed."""
    figure, grid = _grid(len(maps), 2, (4.8, 4.9))
    for axes, one in zip(grid, maps, strict=True):
        axes.imshow(one.hu, "gray", vmin=window_hu[0], vmax=window_hu[1])
        for square in one.squares:
            axes.plot(*_outline(square).T, color=_REGION, lw=0.9)
        for number, ((row, column), radii) in enumerate(one.rings, 1):
            for radius in radii:
                axes.add_patch(Circle((column, row), radius, fill=False, color=_LINE, lw=0.7))
            label = axes.text(
                column + 0.8 * max(radii), row - 0.8 * max(radii), str(number), size=9, color="white"
            )
            label.set_path_effects([withStroke(linewidth=2.5, foreground="black")])
        axes.set_title(f"{one.title} ({window_hu[0]:.0f} to {window_hu[1]:.0f} HU)", fontsize=10, color=_INK)
        axes.set_xlabel("Column", fontsize=9, color=_INK)
        axes.set_ylabel("Row", fontsize=9, color=_INK)
        axes.tick_params(labelsize=8, colors=_INK)
    return _drawing(figure)


def slice_panels(
    slices: Mapping[str, Array],
    geometry: Geometry,
    window_hu: tuple[float, float],
    zoom: Roi | None = None,
    roi: Roi | None = None,
    line: Line | None = None,
    differences: bool = False,
) -> Drawing:
    """Titled (row, column) slices, hung as radiologists hang them, with a scale bar and a colour bar.

    `zoom` is the part to show. `roi` and `line` are drawn on the first panel.
    """
    hanging = _nearest_hanging(geometry)
    to_mm = np.eye(3)
    steps_mm = np.column_stack([geometry.column_step_mm, geometry.row_step_mm])
    to_mm[:2, :2] = np.stack([hanging.right, hanging.down]) @ steps_mm
    to_screen = Affine2D(to_mm)
    whole = np.array([(0, 0), geometry.size[::-1]]) - 0.5
    corners_mm = to_screen.transform(_outline(zoom) if zoom else whole)
    (left, top), (right, bottom) = corners_mm.min(axis=0), corners_mm.max(axis=0)

    height = 3.1 * float(np.clip((bottom - top) / (right - left), 0.4, 1.6))
    figure, grid = _grid(len(slices), 4, (3.1, height + 0.4), extra_width=0.8)
    for axes, (title, hu) in zip(grid, slices.items(), strict=True):
        image = axes.imshow(
            hu,
            "RdBu_r" if differences else "gray",
            vmin=window_hu[0],
            vmax=window_hu[1],
            interpolation="nearest" if zoom else "antialiased",
            transform=to_screen + axes.transData,
        )
        axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
        axes.spines[:].set_color(_FAINT)
        axes.set_title(_literal(textwrap.fill(title, 34)), fontsize=10, color=_INK)
    if roi:
        grid[0].plot(*to_screen.transform(_outline(roi)).T, color=_REGION, lw=1.2)
    if line:
        grid[0].plot(*to_screen.transform(np.reshape(line, (2, 2))[:, ::-1]).T, color=_LINE, lw=1.2)
    _annotate(grid[0], hanging, right - left, on_dark=not differences)
    bar = figure.colorbar(image, ax=grid, shrink=0.85 * height / figure.get_figheight(), aspect=25, pad=0.015)
    bar.ax.set_title("HU", fontsize=8, color=_INK)
    bar.ax.tick_params(labelsize=8, colors=_INK)
    bar.ax.spines[:].set_color(_FAINT)
    return _drawing(figure)


def _nearest_hanging(geometry: Geometry) -> Hanging:
    """The quarter turn or mirror of the slices that is nearest to the radiological convention."""
    usual = max(PATIENT_PLANES, key=lambda plane: abs(np.cross(plane.right, plane.down) @ geometry.normal))
    down, right = unit(geometry.row_step_mm), unit(geometry.column_step_mm)
    if abs(down @ usual.right) + abs(right @ usual.down) > abs(right @ usual.right) + abs(down @ usual.down):
        down, right = right, down
    right, down = right * np.copysign(1, right @ usual.right), down * np.copysign(1, down @ usual.down)
    return Hanging(usual.name, right, down, "")


def _letters(direction: Array) -> str:
    axes = [axis for axis in np.argsort(-np.abs(direction)) if abs(direction[axis]) > _LEAN]
    return "".join(("LPS" if direction[axis] > 0 else "RAI")[axis] for axis in axes)


def _grid(
    count: int, most_columns: int, cell_inches: tuple[float, float], extra_width: float = 0.0
) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    inches = (columns * cell_inches[0] + extra_width, rows * cell_inches[1])
    figure = Figure(inches, layout=ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _share_axes(grid: Sequence[Axes], plots: Sequence[Plot]) -> None:
    first_x: dict[tuple[str, bool], Axes] = {}
    first_y: dict[tuple[str, bool], Axes] = {}
    for axes, plot in zip(grid, plots, strict=True):
        if plot.x_label and first_x.setdefault((plot.x_label, plot.log_x), axes) is not axes:
            axes.sharex(first_x[plot.x_label, plot.log_x])
        if plot.y_label and first_y.setdefault((plot.y_label, plot.log_y), axes) is not axes:
            axes.sharey(first_y[plot.y_label, plot.log_y])


def _dress(axes: Axes, plot: Plot) -> None:
    axes.set_title(_literal(plot.title), fontsize=10, color=_INK)
    axes.set_xlabel(_literal(plot.x_label), fontsize=9, color=_INK)
    axes.set_ylabel(_literal(plot.y_label), fontsize=9, color=_INK)
    if plot.log_x:
        axes.set_xscale("log")
    elif all(np.asarray(curve.x).dtype.kind == "i" for curve in plot.curves):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if plot.log_y:
        axes.set_yscale("log")
    axes.grid(color=_FAINT, lw=0.6)
    axes.set_axisbelow(True)
    axes.tick_params(which="both", labelsize=8, colors=_INK, length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color("#9aa3ad")


def _annotate(axes: Axes, hanging: Hanging, width_mm: float, on_dark: bool) -> None:
    """Orientation letters and a scale bar."""
    ink, edge = ("white", "black") if on_dark else (_INK, "white")
    decade = 10 ** math.floor(math.log10(width_mm / 4))
    bar_mm = max(step * decade for step in (1, 2, 5) if step * decade <= width_mm / 4)
    end = 0.04 + bar_mm / width_mm
    outlined = [withStroke(linewidth=2.5, foreground=edge)]
    axes.plot([0.04, end], [0.035] * 2, color=ink, lw=1.4, transform=axes.transAxes, path_effects=outlined)
    places = ((0.5, 0.965), (0.965, 0.5), (0.5, 0.035), (0.035, 0.5), (max(0.08, (0.04 + end) / 2), 0.075))
    letters = map(_letters, (-hanging.down, hanging.right, hanging.down, -hanging.right))
    for (x, y), text in zip(places, (*letters, f"{bar_mm:g} mm"), strict=True):
        label = axes.text(x, y, text, size=8, color=ink, ha="center", va="center", transform=axes.transAxes)
        label.set_path_effects(list(outlined))


def _outline(roi: Roi) -> Array:
    """(column, row) corners along the pixels' outer edges, closed."""
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * roi.size + (roi.column - 0.5, roi.row - 0.5)


def _literal(text: str) -> str:
    """Text that Matplotlib will not read as a formula."""
    return text.replace("$", r"\$")


def _drawing(figure: Figure) -> Drawing:
    drawing = Drawing(_encode(figure, "png", {"Software": None}))
    # The layout is settled, and working it out is much of the time that drawing takes.
    figure.set_layout_engine("none")
    drawing.svg = partial(_encode, figure, "svg", {"Creator": None, "Date": None})
    return drawing


def _encode(figure: Figure, form: str, metadata: dict[str, None]) -> bytes:
    buffer = io.BytesIO()
    # With a fixed salt, the same figure gives the same SVG.
    with warnings.catch_warnings(), rc_context({"svg.hashsalt": "tomolens"}):
        # The bundled font lacks some scripts. The tables beside a figure show such names in full.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=form, dpi=_DPI, metadata=metadata)
    return buffer.getvalue()
