"""All that is written for a detection: its data files, a picture of each finding, and the report."""

from pathlib import Path

from tomolens.core.findings import Detection, Finding
from tomolens.core.parallel import ordered_map, track
from tomolens.core.regions import Region
from tomolens.io.names import image_suffix
from tomolens.io.results.folder import write_data_files, write_mask_alone
from tomolens.io.results.tables import picture_name
from tomolens.report.finding_picture import Pictures
from tomolens.report.finding_views import View, three_views
from tomolens.report.findings import FindingsPage
from tomolens.report.page import REPORT_FILE


def write_detection(detection: Detection, staged: Path, report: bool = True) -> Detection:
    """Write to the path that `staged_output` gave, which gets only the mask if it is an image file.

    Returns the detection, with notes on what the writing changed.
    """
    if image_suffix(staged):
        return write_mask_alone(detection, staged)
    if detection.findings:
        detection.scan.loaded()
    detection = write_data_files(detection, staged)
    pictures, page = Pictures(detection), FindingsPage(detection)

    def drawn(pair: tuple[Finding, Region]) -> list[View]:
        finding, region = pair
        views, path = three_views(detection.scan, finding, region), staged / picture_name(finding)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pictures.png(finding, views))
        return views

    pairs = list(zip(detection.findings, detection.regions, strict=True))
    for views in track(ordered_map(drawn, pairs), "Draw", len(pairs)):
        if report:
            page.add(views)
    if report:
        page.write(staged / REPORT_FILE)
    return detection
