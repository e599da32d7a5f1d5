"""The report of a task that turns one scan into another."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from tomolens.core.arrays import Array, spread
from tomolens.core.columns import Record
from tomolens.core.concepts import SOFT_TISSUE, Window
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io.scan_code import scan_code
from tomolens.io.sources import Numbering
from tomolens.metrics.flat_regions import FlatRegions, measure_flat_regions
from tomolens.report.blocks import Block, Table, Text
from tomolens.report.cards import card_blocks, meant_for
from tomolens.report.page import (
    ASSETS,
    asset,
    limits_list,
    script_of,
    sections,
    subject_of,
    tiles,
    write_page,
)
from tomolens.report.planes import MAX_SIDE, grid_record, window_record
from tomolens.report.recorder import Watcher
from tomolens.report.reformats import Cut, packed_reformat

if TYPE_CHECKING:
    from tomolens.models.card import Card

# The input's picture and the output's, at one place.
Frame = tuple[Record, Record]

# Short of 15 MB by far more than the page's script, style and labels take.
_PAGE_BYTES = 14_600_000
# 20 pairs of 512 x 512 slices, which fill most of the page if they are noisy.
_SHOWN_PIXELS = 40 * 512 * 512
_MEASURED_SLICES = 5
# Those that `scan_code` reads are kept, so that none is computed twice.
_CODED_SLICES = 3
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
        cuts = [
            Cut(grid, axis, index)
            for axis in (0, 1)
            for index in sorted({int(grid.size[axis] * part) for part in _CUT_FRACTIONS})
        ]
        self._measured = spread(shown, min(_MEASURED_SLICES, 1 + count // 3))
        whole = {*self._measured, *spread(range(len(scan)), _CODED_SLICES)}
        self._before = Watcher(scan, shown, whole, cuts)
        return self._before.watch()

    def watch_output(self, scan: Scan) -> Scan:
        """The same scan, to be written in its place."""
        before, grid = self._before, scan.geometry
        source = before.scan.geometry
        centres = _centres_mm(source)
        self._nearest = np.clip(np.rint(grid.to_index(centres)[:, 0]), 0, len(scan) - 1).astype(int).tolist()
        before.shown = spread(list(before.shown), _affordable(source, grid))
        if len(scan) == len(before.scan) and len(scan) < _FEWEST_SLICES_TO_CUT:
            before.cuts = []
        shown, measured = ({self._nearest[at] for at in chosen} for chosen in (before.shown, self._measured))
        self._after = Watcher(scan, shown, measured, [cut.on(grid) for cut in before.cuts])
        return self._after.watch()

    def write(
        self,
        path: Path,
        title: str,
        cards: Sequence["Card"] = (),
        notes: Iterable[str] = (),
        *,
        label: str = "",
        limits: Sequence[str] = (),
        window: Window = SOFT_TISSUE,
    ) -> None:
        """Write the page.

        Args:
            cards: Those of the models that took part.
            notes: Stated as well as the output's own, so they must name no patient.
            label: The user's own name for the scan.
            limits: What the processing is not to be trusted with, for the top of the page.
        """
        before, after = self._before, self._after
        measured = [(index, self._nearest[index]) for index in self._measured]
        figures = _figures(measure_flat_regions(before.values(), after.values(), measured))
        details = sections(self._details(cards, notes))
        views = [self._slices(), *(self._reformats(axis) for axis in (0, 1) if after.cuts)]
        _fit(views, _PAGE_BYTES - len(details.encode(errors="replace")))
        body = asset("before_after.html").format(
            limits=limits_list([*limits, *map(meant_for, cards)]),
            figures=figures,
            sampling=self._sampling(len(views[0])),
            details=details,
            help=asset("help.html").format(numbering=Numbering(before.scan).meaning),
        )
        subject = subject_of(scan_code(before.values()), label)
        data = {
            "views": views,
            "labels": ["Before", f"After: {after.scan.history[-1].label}" if after.scan.history else "After"],
            "grid": grid_record(before.scan),
            "caption": f"{subject} · {title}",
            "window": window_record(window),
            # Thinner slices show their gain across the stack, and a finer grid changes edges by far more HU.
            "view": int(len(after.scan) != len(before.scan) and len(views) > 1),
            "range_hu": 50 if after.scan.geometry.shape == before.scan.geometry.shape else 250,
        }
        script = script_of(ASSETS / "before_after.js")
        write_page(path, title, body, subject=subject, style=asset("viewer.css"), script=script, data=data)

    def _slices(self) -> list[Frame]:
        # If the output has fewer slices, several of the input's have the same nearest one.
        pairs = {self._nearest[index]: index for index in self._before.shown}
        return [(self._before.kept(old).picture, self._after.kept(new).picture) for new, old in pairs.items()]

    def _reformats(self, axis: int) -> list[Frame]:
        before, after = self._before, self._after
        return [
            (packed_reformat(old, before.lines(number), new), packed_reformat(new, after.lines(number), new))
            for number, (old, new) in enumerate(zip(before.cuts, after.cuts, strict=True))
            if new.axis == axis
        ]

    def _sampling(self, shown: int) -> str:
        source, grid = self._before.scan.geometry, self._after.scan.geometry
        said = []
        if shown < source.shape[0]:
            said.append(
                f"This page is a sample: it shows {shown} of the input's {source.shape[0]} slices, so a "
                "change in another is not seen here. The command tomolens view INPUT OUT shows every slice."
            )
        longest = max(*source.size, *grid.size, grid.shape[0] if self._after.cuts else 0)
        if longest > MAX_SIDE:
            said.append(f"Pictures over {MAX_SIDE} pixels are shrunk here; the output keeps its full size.")
        if source.shape[0] != grid.shape[0]:
            said.append("Each input slice is paired with the nearest output slice.")
        if source.shape != grid.shape:
            said.append("For the difference, the input is interpolated linearly to the output's grid.")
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


def _fit(views: list[list[Frame]], room: int) -> None:
    """Thin out whichever view is largest until all fit, since noise decides how well pictures pack."""

    def size(view: list[Frame]) -> int:
        return sum(len(picture["data"]) for frame in view for picture in frame)

    full = list(views)
    while sum(map(size, views)) > room:
        thinnable = [at for at, view in enumerate(views) if len(view) > 1]
        if thinnable:
            at = max(thinnable, key=lambda at: size(views[at]))
            views[at] = spread(full[at], len(views[at]) - 1)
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
