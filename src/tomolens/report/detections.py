"""All that is written for a detection: its data files, a picture of each finding, and the report."""

from collections.abc import Iterator
from pathlib import Path

from PIL.Image import Image

from tomolens.core.findings import Detection, Finding
from tomolens.core.parallel import ordered_map, track
from tomolens.core.regions import Region, pieces
from tomolens.io.names import image_suffix
from tomolens.io.results.folder import write_data_files, write_mask_alone
from tomolens.io.results.tables import picture_name
from tomolens.report.finding_picture import Pictures
from tomolens.report.finding_views import View, three_views
from tomolens.report.findings import FindingsPage
from tomolens.report.page import REPORT_FILE

_MOST_PLACES = 6


def write_detection(detection: Detection, staged: Path, report: bool = True, label: str = "") -> Detection:
    """Write to the path that `staged_output` gave, which gets only the mask if it is an image file.

    `label` is the user's own name for the scan, for the report.
    Returns the detection, with notes on what the writing changed.
    """
    if image_suffix(staged):
        return write_mask_alone(detection, staged)
    if detection.findings:
        detection.scan.load()
    detection = write_data_files(detection, staged)
    pictures, page = Pictures(detection), FindingsPage(detection, label) if report else None

    def draw(pair: tuple[Finding, Region]) -> tuple[Finding, Image]:
        finding, region = pair
        strip = pictures.strip(three_views(detection.scan, finding.position_mm, region))
        path = staged / picture_name(finding)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pictures.png(finding, strip))
        return finding, strip

    pairs = list(zip(detection.findings, detection.regions, strict=True))
    for finding, strip in track(ordered_map(draw, pairs), "Draw", len(pairs)):
        if page:
            page.add(finding, strip)
    if page:
        page.write(
            staged / REPORT_FILE, [(text, pictures.strip(views)) for text, views in _places(detection)]
        )
    return detection


def _places(detection: Detection) -> Iterator[tuple[str, list[View]]]:
    """What a reader should see though it is no finding: where none was sought, and where one has gone."""
    scan = detection.scan
    if detection.not_assessed:
        whole = Region.around(detection.not_assessed.labels > 0)
        parts = sorted(pieces(whole.inside, whole.corner), key=lambda part: -part.size)
        for number, part in enumerate(parts[:_MOST_PLACES], 1):
            which = f" Part {number} of {len(parts)}, from the largest." if len(parts) > 1 else ""
            caption = f"Not assessed: a lesion inside this outline is not found.{which}"
            yield caption, three_views(scan, part.centre_mm(scan.geometry), part)
    if follow_up := detection.follow_up:
        earlier = {finding.label: region for finding, region in follow_up.prior.lesions}
        for gone in [one for one in follow_up.missing if one.status == "gone"][:_MOST_PLACES]:
            name = f"The earlier visit's {detection.kind} {gone.prior_label}"
            if region := earlier[gone.prior_label]:
                yield f"{name}, as it was.", three_views(follow_up.prior.scan, gone.prior_position_mm, region)
            yield f"{name} has gone. This is its place now.", three_views(scan, gone.position_mm, None)
