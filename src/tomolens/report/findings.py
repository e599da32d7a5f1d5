"""The report of a detection: its findings to scroll through and decide on, and their table."""

import hashlib
import json
from io import BytesIO
from pathlib import Path

import numpy as np
from markupsafe import Markup
from PIL import Image

from tomolens.core.columns import Record
from tomolens.core.errors import several
from tomolens.core.findings import Detection, Finding, Lesion, name_of
from tomolens.core.parallel import ordered_map
from tomolens.io.results.review import Review
from tomolens.io.results.tables import CSV_FILE
from tomolens.report.blocks import Block, Text
from tomolens.report.cards import card_blocks
from tomolens.report.finding_blocks import LEAST_SIDE_MM, packed_block, packed_overview, side_for
from tomolens.report.finding_picture import describe_finding
from tomolens.report.finding_views import inner_point
from tomolens.report.lesions import lesion_table, limits_of, mask_record, outline_record
from tomolens.report.page import (
    ASSETS,
    alignment_class,
    asset,
    encode,
    limits_list,
    script_of,
    sections,
    subject_of,
    table_class,
    table_row,
    tiles,
    write_page,
)
from tomolens.report.planes import grid_record, window_record

# The blocks get what the table and the pictures for print leave of this. The rest of 15 MB is for the cards.
_PAGE_BYTES, _PRINT_BYTES, _MOST_ROWS = 14_000_000, 5_000_000, 2000
# Noisy voxels, packed and in base64; and an overview.
_VOXEL_BYTES, _OVERVIEW_BYTES = 1.6, 100_000
# A block is at least this many times as wide as a finding reaches from its centre.
_BLOCK_REACHES = 3.0
_JPEG_QUALITY = 80


class FindingsPage:
    """Takes the picture of each finding, the best first, for as long as it has room; then writes the page."""

    def __init__(self, detection: Detection, label: str = "") -> None:
        self._detection, self._review = detection, Review.blank(detection)
        self._subject = subject_of(self._review.scan, label)
        self._pictures: list[Markup] = []
        self._room = _PRINT_BYTES

    def add(self, finding: Finding, strip: Image.Image) -> None:
        if self._room > 0:
            caption = Markup("{}: {} <b></b>").format(name_of(finding), describe_finding(finding))
            self._pictures.append(_figure(f"picture-{finding.label}", caption, strip))
            self._room -= len(self._pictures[-1])

    def write(self, path: Path, elsewhere: list[tuple[str, Image.Image]]) -> None:
        """`elsewhere` are captioned pictures of places that hold no finding, such as those not assessed."""
        detection, title = self._detection, self._detection.lesion.title
        places = Markup().join(_figure(f"place-{at}", *one) for at, one in enumerate(elsewhere))
        details = (places and Markup("<section>{}</section>").format(places)) + sections(self._details())
        style = asset("viewer.css") + asset("findings.css")
        counted = {finding.label for finding in detection.findings}
        lesions = [
            one
            for one in detection.lesions
            if one.finding.label in counted or (one.region and one.finding.review_status == "rejected")
        ]
        if not lesions:
            write_page(path, title, self._summary() + details, subject=self._subject, style=style)
            return
        table = lesion_table(detection, lesions[:_MOST_ROWS])
        data = self._data(table, [one for one, _ in lesions[_MOST_ROWS:] if one.label in counted])
        rows, pictures = _rows(table), Markup().join(self._pictures)
        room = _PAGE_BYTES - len(json.dumps(data)) - len(rows) - len(pictures) - len(details)
        data["blocks"] = self._blocks(lesions[:_MOST_ROWS], room)
        viewer = asset("findings.html").format(
            table_class=table_class(len(table["columns"])),
            head=Markup().join(map(_heading, table["columns"])),
            rows=rows,
            pictures=pictures,
            numbering=detection.slice_numbering,
            left_out=self._left_out(len(lesions), len(data["blocks"])),
            help=asset("help.html").format(numbering=detection.slice_numbering),
        )
        body, script = self._summary() + viewer + details, script_of(ASSETS / "findings.js")
        write_page(path, title, body, subject=self._subject, style=style, script=script, data=data)

    def _data(self, table: Record, unlisted: list[Finding]) -> Record:
        detection = self._detection
        data = {
            "table": table,
            "review": self._review.model_dump(mode="json"),
            # A result that was measured again starts with no decisions in the browser.
            "storage_code": hashlib.sha256(json.dumps(table).encode()).hexdigest()[:12],
            "grid": grid_record(detection.scan),
            "window": window_record(detection.lesion.window),
            "caption": f"{self._subject} · {detection.lesion.title}",
            "not_assessed": mask_record(detection.not_assessed),
            "unlisted": {
                "count": len(unlisted),
                "largest_mm": max((one.diameter_mm for one in unlisted), default=0),
                "volume_mm3": sum(one.volume_mm3 for one in unlisted),
            },
        }
        if follow_up := detection.follow_up:
            data["prior"] = {"grid": grid_record(follow_up.prior.scan), "title": prior_title(follow_up.days)}
        return data

    def _blocks(self, lesions: list[Lesion], room: int) -> dict[int, Record]:
        """As large as the room allows for all; if the smallest do not fit, for the first lesions only."""
        detection, blocks = self._detection, {}
        scan, follow_up = detection.scan, detection.follow_up
        share = (room / len(lesions) - _OVERVIEW_BYTES) / (2 if follow_up else 1)
        usual_mm = side_for(scan, max(share, 0) / _VOXEL_BYTES)

        def pack(lesion: Lesion) -> Record:
            finding, region = lesion
            assert region
            centre_mm, reach_mm = inner_point(scan.geometry, region, finding.position_mm)
            side_mm = max(usual_mm, _BLOCK_REACHES * reach_mm)
            near, overview = (
                packed_block(scan, centre_mm, side_mm),
                packed_overview(scan, centre_mm, usual_mm == LEAST_SIDE_MM),
            )
            block = {"near": near, "overview": overview, "field_mm": side_mm}
            change = finding.change
            if follow_up and change and change.prior_position_mm and change.status != "not covered":
                earlier = [own for one, own in follow_up.prior.lesions if one.label == change.prior_label]
                block["prior"] = {
                    "near": packed_block(follow_up.prior.scan, change.prior_position_mm, side_mm),
                    "shift_mm": np.subtract(change.prior_position_mm, finding.position_mm).tolist(),
                    "outlines": [outline_record(own) for own in earlier if own],
                }
            return block

        for (finding, _), block in zip(lesions, ordered_map(pack, lesions), strict=True):
            if (room := room - len(json.dumps(block))) < 0:
                break
            blocks[finding.label] = block
        return blocks

    def _summary(self) -> Markup:
        detection = self._detection
        figures = [("Findings", f"{len(detection.findings):,}", "")]
        if any(region and one.review_status for one, region in detection.uncounted) or detection.findings:
            figures += [
                ("Largest", f"{max((one.diameter_mm for one in detection.findings), default=0):.1f}", "mm"),
                ("Total volume", f"{detection.total_volume_mm3:,.0f}", "mm³"),
            ]
        if detection.min_score is not None:
            figures.append(("Threshold", f"{detection.min_score:.3g}", ""))
        if detection.not_assessed:
            figures.append(("Not assessed", f"{detection.not_assessed_mm3 / 1000:,.1f}", "ml"))
        lines = [*(() if detection.findings else [detection.headline]), *detection.conclusions]
        conclusions = Markup().join(Markup("<p>{}</p>").format(line) for line in lines)
        summary = Markup('<div id="summary">{}<div id="conclusions">{}</div></div>\n')
        limits = [*limits_of(detection), " ".join(detection.notes)]
        return summary.format(tiles(figures), conclusions) + limits_list(limits)

    def _left_out(self, count: int, blocks: int) -> str:
        detection, said = self._detection, []
        if count > _MOST_ROWS:
            said.append(f"These are the best {_MOST_ROWS:,} of {count:,} findings; {CSV_FILE} has them all.")
        if blocks < count:
            said.append(f"To stay small, this page holds the slices of the best {blocks} only.")
        if len(self._pictures) < len(detection.findings):
            said.append(f"A print has the pictures of the best {len(self._pictures)}.")
        if faint := sum(finding.review_status is None for finding, _ in detection.uncounted):
            said.append(
                f"The command tomolens view also shows {several(faint, 'candidate')} under the threshold."
            )
        return " ".join(said)

    def _details(self) -> list[Block]:
        detection, grid = self._detection, self._detection.scan.geometry
        size, spacing = (
            " \N{MULTIPLICATION SIGN} ".join(f"{value:.4g}" for value in values)
            for values in (grid.shape, np.round(grid.spacing_mm, 2))
        )
        thickness = f" The slices are {grid.thickness_mm:.3g} mm thick." if grid.thickness_mm else ""
        about = [f"{size} voxels of {spacing} mm (slices, rows, columns).{thickness}"]
        about += [f"Before detection: {step.description}" for step in detection.scan.history]
        for card in detection.cards[:1]:
            if voxel_mm := card.preprocessing.voxel_mm:
                resampled = " \N{MULTIPLICATION SIGN} ".join(f"{mm:.3g}" for mm in voxel_mm)
                about.append(
                    f"The detector resampled it to {resampled} mm. Findings are measured on its own voxels."
                )
        return [
            Text("The scan", about),
            *(block for card in detection.cards for block in card_blocks(card)),
        ]


def prior_title(days: float | None) -> str:
    """What the earlier visit is called on its pane. Dates identify people, so there is none."""
    return f"{days:.0f} days earlier" if days else "Earlier"


def _figure(name: str, caption: str, picture: Image.Image) -> Markup:
    jpeg = BytesIO()
    picture.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    figure = (
        '<figure id="{}"><figcaption>{}</figcaption><img alt="" src="data:image/jpeg;base64,{}"></figure>'
    )
    return Markup(figure).format(name, caption, encode(jpeg.getvalue()))


def _heading(column: Record) -> Markup:
    heading = Markup('<th scope="col" data-key="{}"{}><button type="button">{}</button></th>')
    return heading.format(column["key"], alignment_class(column["numeric"]), column["heading"])


def _rows(table: Record) -> Markup:
    keys, headings, numeric = (
        [one[part] for one in table["columns"]] for part in ("key", "heading", "numeric")
    )
    cells = ([row["cells"].get(key, "") for key in keys] for row in table["rows"])
    return Markup("\n").join(table_row(headings, row, numeric) for row in cells)
