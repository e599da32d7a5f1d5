"""The report of a command that turns one scan into another: denoise, simulate or upscale."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from tomolens.core.arrays import Array, spread
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.metrics.flat_regions import FlatRegions, measure_flat_regions
from tomolens.report.blocks import Block, Table, Text
from tomolens.report.cards import card_blocks
from tomolens.report.page import asset, sections, tiles, write_page
from tomolens.report.planes import MAX_SIDE, Hanging
from tomolens.report.recorder import Watcher
from tomolens.report.reformats import Cut, packed_reformat

if TYPE_CHECKING:
    from tomolens.models.card import Card

Frame = dict[str, Any]

# Short of 15 MB by far more than the page's script, style and labels take.
_PAGE_BYTES = 14_800_000
# 20 pairs of 512 x 512 slices, which fill most of the page if they are noisy.
_SHOWN_PIXELS = 40 * 512 * 512
_MEASURED_SLICES = 5
_CUT_FRACTIONS = (0.4, 0.5, 0.6)
_FEWEST_SLICES_TO_CUT = 16


class BeforeAfter:
    """Watches a scan being processed and written, and then writes `report.html`.

    Example:
        view = BeforeAfter()
        after = view.watch_output(process(view.watch_input(scan)))
        write(after, out)
        view.write(out / "report.html", "Denoising", cards)

    The output may be finer than the input along any axis, but its rows and columns must run the same way.
    """

    def watch_input(self, scan: Scan) -> Scan:
        """The same scan, to be processed in its place."""
        grid = scan.geometry
        # The number of pictures follows the length of the run, to keep the report within a tenth of it.
        count = min(5 + len(scan) // 6, _affordable(grid, grid))
        shown = spread(range(len(scan)), count)
        cuts = [Cut(grid, axis, int(grid.size[axis] * part)) for axis in (0, 1) for part in _CUT_FRACTIONS]
        hanging = Hanging.of(grid.row_step_mm, grid.column_step_mm)
        self._before = Watcher(
            scan, hanging, shown, spread(shown, min(_MEASURED_SLICES, 1 + count // 3)), cuts
        )
        return self._before.watched()

    def watch_output(self, scan: Scan) -> Scan:
        """The same scan, to be written in its place."""
        before, grid = self._before, scan.geometry
        source = before.scan.geometry
        centres = _centres_mm(source)
        self._nearest = np.clip(np.rint(grid.to_index(centres)[:, 0]), 0, len(scan) - 1).astype(int).tolist()
        before.shown = spread(list(before.shown), _affordable(source, grid))
        if len(scan) == len(before.scan) and len(scan) < _FEWEST_SLICES_TO_CUT:
            before.cuts = []
        shown, measured = ({self._nearest[at] for at in chosen} for chosen in (before.shown, before.measured))
        self._after = Watcher(scan, before.hanging, shown, measured, [cut.on(grid) for cut in before.cuts])
        return self._after.watched()

    def write(self, path: Path, title: str, cards: Sequence["Card"] = (), notes: Iterable[str] = ()) -> None:
        """Write the page. It states `notes` as well as the output's own, so they must name no patient."""
        before, after = self._before, self._after
        measured = [(index, self._nearest[index]) for index in before.measured]
        figures = _figures(measure_flat_regions(before.values(), after.values(), measured))
        details = sections(self._details(cards, notes))
        views = [self._slices(), *(self._reformats(axis) for axis in (0, 1) if after.cuts)]
        style = asset("viewer.css") + asset("before_after.css")
        script = asset("viewer.js") + asset("before_after.js")
        _fit(views, _PAGE_BYTES - len(details.encode(errors="replace")))
        body = asset("before_after.html").format(
            # Thinner slices show their gain across the stack, and a finer grid changes edges by far more HU.
            view=int(len(after.scan) != len(before.scan) and len(views) > 1),
            range_hu=50 if after.scan.geometry.shape == before.scan.geometry.shape else 250,
            figures=figures,
            after=after.scan.history[-1].label if after.scan.history else "unchanged",
            sampling=self._sampling(len(views[0]["frames"])),
            details=details,
        )
        write_page(path, title, body, style=style, script=script, data=views)

    def _slices(self) -> dict[str, Any]:
        before, after = self._before, self._after
        frames, centres_mm = [], _centres_mm(after.scan.geometry)
        for index in before.shown:
            other = self._nearest[index]
            label = f"Slice {index + 1} of {len(before.scan)}"
            if len(after.scan) != len(before.scan):
                label += f" → {other + 1} of {len(after.scan)}"
            pictures = before.kept(index).picture, after.kept(other).picture
            frames.append(_frame(label, centres_mm[other], before.hanging, *pictures))
        return _view(before.hanging, frames)

    def _reformats(self, axis: int) -> dict[str, Any]:
        frames = []
        for number, grid in enumerate(self._after.cuts):
            if grid.axis == axis:
                sides = (self._before, self._after)
                pictures = (packed_reformat(side.cuts[number], side.lines(number), grid) for side in sides)
                hanging = grid.hanging
                centre_mm = grid.starts_mm.mean(axis=0) + grid.step_mm * (grid.length - 1) / 2
                frames.append(_frame("Across all slices", centre_mm, hanging, *pictures))
        return _view(hanging, frames)

    def _sampling(self, shown: int) -> str:
        source, grid = self._before.scan.geometry, self._after.scan.geometry
        said = []
        if shown < source.shape[0]:
            said.append(
                f"This page shows {shown} of the input's {source.shape[0]} slices, spread through it."
            )
        longest = max(*source.size, *grid.size, grid.shape[0] if self._after.cuts else 0)
        if longest > MAX_SIDE:
            said.append(f"Pictures over {MAX_SIDE} pixels are shrunk here; the output keeps its full size.")
        if source.shape[0] != grid.shape[0]:
            said.append("Each input slice is paired with the nearest output slice.")
        if source.shape != grid.shape:
            said.append("For display, the input is interpolated linearly to the output's grid.")
        return " ".join(said)

    def _details(self, cards: Sequence["Card"], notes: Iterable[str]) -> list[Block]:
        after = self._after.scan
        steps = [step.description for step in after.history] or ["Nothing was changed."]
        if not cards:
            steps.append("No trained model was used.")
        remarks = list(dict.fromkeys([*after.notes, *notes]))
        rows = [("Before", *_grid_cells(self._before.scan.geometry)), ("After", *_grid_cells(after.geometry))]
        columns = ["", "Slices", "Rows by columns", "Pixel (mm)", "Slice gap (mm)", "Thickness (mm)"]
        return [
            Text("Notes on this scan", remarks or ["The run reported nothing skipped or unusual."]),
            Text("Processing", steps),
            Table("grids", "Grids", columns, rows),
            *(block for card in cards for block in card_blocks(card)),
        ]


def _centres_mm(grid: Geometry) -> Array:
    rows, columns = (np.array(grid.size) - 1) / 2
    return grid.positions_mm + rows * grid.row_step_mm + columns * grid.column_step_mm


def _affordable(*grids: Geometry) -> int:
    pixels = sum(min(grid.size[0], MAX_SIDE) * min(grid.size[1], MAX_SIDE) for grid in grids)
    return min(_SHOWN_PIXELS // pixels, 200)


def _frame(label: str, centre_mm: Array, hanging: Hanging, *pictures: dict[str, Any]) -> Frame:
    axis = int(np.abs(hanging.forward).argmax())
    return {
        "label": f"{label} · {'xyz'[axis]} = {centre_mm[axis]:.1f} mm",
        "depth": float(centre_mm @ hanging.forward),
        "pictures": pictures,
    }


def _view(hanging: Hanging, frames: list[Frame]) -> dict[str, Any]:
    ordered = sorted(frames, key=lambda frame: frame["depth"])
    return {"name": hanging.name, "letters": hanging.letters, "frames": ordered}


def _fit(views: list[dict[str, Any]], room: int) -> None:
    """Thin out whichever view is largest until all fit, since noise decides how well pictures pack."""

    def size(view: dict[str, Any]) -> int:
        return sum(len(picture["data"]) for frame in view["frames"] for picture in frame["pictures"])

    full = [view["frames"] for view in views]
    while sum(map(size, views)) > room:
        thinnable = [at for at, view in enumerate(views) if len(view["frames"]) > 1]
        if thinnable:
            at = max(thinnable, key=lambda at: size(views[at]))
            views[at]["frames"] = spread(full[at], len(views[at]["frames"]) - 1)
        elif len(views) > 1:
            views.pop()
        else:
            return


def _grid_cells(grid: Geometry) -> tuple[int, str, str, float | None, float | None]:
    gap_mm = round(grid.spacing_mm[0], 3) if grid.shape[0] > 1 else None
    pixel = "{:.3g} \N{MULTIPLICATION SIGN} {:.3g}".format(*grid.pixel_mm)
    return grid.shape[0], "{} \N{MULTIPLICATION SIGN} {}".format(*grid.size), pixel, gap_mm, grid.thickness_mm


def _figures(flat: FlatRegions | None) -> Markup:
    if flat is None:
        return Markup(
            '<p class="caption">Noise and HU shift were not measured: too little flat soft tissue.</p>'
        )
    figures = [
        ("Noise before", f"{flat.noise_before_hu:.1f}", "HU"),
        ("Noise after", f"{flat.noise_after_hu:.1f}", "HU"),
    ]
    # A phantom without noise has nothing to take a share of.
    if flat.noise_before_hu >= 0.5:
        figures.append(
            ("Change in noise", f"{100 * (flat.noise_after_hu / flat.noise_before_hu - 1):+z.0f}", "%")
        )
    figures.append(("HU shift", f"{flat.shift_hu:+z.1f}", "HU"))
    return tiles(figures) + Markup('<p class="caption">{}</p>').format(flat.method)
