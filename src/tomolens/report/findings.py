"""The report of a search: its findings in a table, each with its three planes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from tomolens.core.findings import Detection, Finding, name_of
from tomolens.io.names import NOT_ASSESSED_FILE
from tomolens.io.results.tables import CSV_FILE, picture_name
from tomolens.report.blocks import Block, Text
from tomolens.report.cards import card_blocks
from tomolens.report.finding_picture import described
from tomolens.report.finding_views import View, overview
from tomolens.report.page import asset, sections, tiles, write_page
from tomolens.report.planes import packed_plane

# With the longest table, these leave over a megabyte of the 15 for the cards, script and style.
_PICTURE_BYTES, _MOST_ROWS = 12_000_000, 2000
_TEXT_COLUMNS = ("Type", "Side")


class FindingsPage:
    """Takes the views of each finding, the best first, for as long as it has room; then writes the page."""

    def __init__(self, detection: Detection) -> None:
        self._detection = detection
        self._pictures: list[dict[str, Any]] = []
        self._room = _PICTURE_BYTES

    def add(self, views: Sequence[View]) -> None:
        if self._room < 0:
            return
        near = views[0]
        whole = overview(self._detection.scan, near.centre_mm[2])
        packed = [_packed(view) for view in (*views, whole)]
        self._room -= sum(len(one["data"]) + len(one["outline"]) for one in packed)
        if self._room >= 0:
            place = 0.5 + (near.centre_mm - whole.centre_mm)[:2] / whole.field_mm
            self._pictures.append({"views": packed, "place": np.round(place, 4).tolist()})

    def write(self, path: Path) -> None:
        detection, title = self._detection, self._detection.lesion.title
        listed = detection.findings[:_MOST_ROWS]
        summary, details = self._summary(), sections(self._details())
        style = asset("viewer.css") + asset("findings.css")
        if not listed:
            write_page(path, title, summary + details, style=style)
            return
        headings, *rows = detection.table()
        viewer = asset("findings.html").format(
            window=detection.lesion.window.name,
            head=Markup().join(
                Markup('<th scope="col"{}><button type="button">{}</button></th>').format(
                    _aligned(name), name
                )
                for name in headings
            ),
            rows=Markup("\n").join(_row(headings, cells) for cells in rows[: len(listed)]),
            numbering=detection.slice_numbering,
            left_out=self._left_out(),
        )
        data = [_entry(finding) for finding in listed]
        for entry, pictures in zip(data, self._pictures, strict=False):
            entry.update(pictures)
        script = asset("viewer.js") + asset("findings.js")
        write_page(path, title, summary + viewer + details, style=style, script=script, data=data)

    def _summary(self) -> Markup:
        detection = self._detection
        figures = [("Candidates", f"{len(detection.findings):,}", "")]
        if detection.findings:
            figures += [
                ("Largest", f"{max(one.diameter_mm for one in detection.findings):.1f}", "mm"),
                ("Total volume", f"{detection.total_volume_mm3:,.0f}", "mm³"),
            ]
        if detection.min_score is not None:
            figures.append(("Threshold", f"{detection.min_score:.3g}", ""))
        notes = list(detection.notes)
        if detection.not_assessed:
            figures.append(("Not assessed", f"{detection.not_assessed_mm3 / 1000:,.1f}", "ml"))
            notes.append(f"{NOT_ASSESSED_FILE} marks the region that could not be assessed.")
        nothing = "" if detection.findings else Markup("<b>{}</b> ").format(detection.headline)
        items = Markup().join(Markup("<li>{}</li>").format(note) for note in notes)
        return Markup('<section aria-label="Summary">{}<p class="caveat wide">{}{}</p>{}</section>\n').format(
            tiles(figures),
            nothing,
            detection.caveat,
            items and Markup('<ul class="notes">{}</ul>').format(items),
        )

    def _left_out(self) -> str:
        count, said = len(self._detection.findings), []
        if count > _MOST_ROWS:
            said.append(f"These are the best {_MOST_ROWS:,} of {count:,} findings; {CSV_FILE} has them all.")
        if len(self._pictures) < count:
            said.append(
                f"To stay small, this page holds the pictures of the best {len(self._pictures)} only."
            )
        return " ".join(said)

    def _details(self) -> list[Block]:
        detection, grid = self._detection, self._detection.scan.geometry
        size, spacing = (
            " \N{MULTIPLICATION SIGN} ".join(f"{value:.4g}" for value in values)
            for values in (grid.shape, np.round(grid.spacing_mm, 2))
        )
        thickness = f" The slices are {grid.thickness_mm:.3g} mm thick." if grid.thickness_mm else ""
        searched = [f"{size} voxels of {spacing} mm (slices, rows, columns).{thickness}"]
        searched += [f"Before the search: {step.description}" for step in detection.scan.history]
        for card in detection.cards[:1]:
            if voxel_mm := card.preprocessing.voxel_mm:
                resampled = " \N{MULTIPLICATION SIGN} ".join(f"{mm:.3g}" for mm in voxel_mm)
                searched.append(
                    f"The search resampled it to {resampled} mm. Findings are measured on its own voxels."
                )
        return [
            Text("The scan", searched),
            *(block for card in detection.cards for block in card_blocks(card)),
        ]


def _entry(finding: Finding) -> dict[str, Any]:
    return {"name": name_of(finding), "about": described(finding), "file": picture_name(finding)}


def _packed(view: View) -> dict[str, Any]:
    hanging = view.hanging
    steps_mm = (hanging.down * view.pitch_mm, hanging.right * view.pitch_mm)
    origin_mm = view.centre_mm - len(view.hu) // 2 * sum(steps_mm)
    outline = "".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in path.tolist()) + "Z" for path in view.outlines
    )
    return packed_plane(view.hu, origin_mm, steps_mm, hanging) | {
        "letters": hanging.letters,
        "outline": outline,
    }


def _aligned(heading: str) -> str:
    return "" if heading in _TEXT_COLUMNS else " class=number"


def _row(headings: Sequence[str], cells: Sequence[str]) -> Markup:
    first = Markup('<button type="button" tabindex="-1" aria-label="Show finding {0}">{0}</button>').format(
        cells[0]
    )
    return Markup("<tr>{}</tr>").format(
        Markup().join(
            Markup("<td{}>{}</td>").format(_aligned(heading), cell)
            for heading, cell in zip(headings, (first, *cells[1:]), strict=True)
        )
    )
