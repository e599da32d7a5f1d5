"""The tables and figures for scans of a phantom."""

import numpy as np

from tomolens.metrics.intervals import RESAMPLES, interval_of
from tomolens.metrics.regions import Roi
from tomolens.report.blocks import Block, Cell, Figure, Table, Text
from tomolens.studies.quality.scanned.measures import CORE_SHARE, RELIABLE_CNR
from tomolens.studies.quality.scanned.regions import REGIONS_FILE
from tomolens.studies.quality.scanned.results import Image, PhantomQuality

_LIMITS = ("95% low", "95% high")
_FREQUENCY = "Spatial frequency (1/mm)"
_WINDOW_HU = 400.0


def blocks(quality: PhantomQuality) -> list[Block]:
    """Everything, in the order for a page."""
    answer, notes = quality.dose_answer, quality.notes()
    return [
        Text("Conclusion", quality.conclusion()),
        *([answer.figure()] if answer else []),
        *overview(quality),
        *([Text("Notes", notes)] if notes else []),
        *_region_figures(quality),
        *_curve_figures(quality),
        *curves(quality),
    ]


def overview(quality: PhantomQuality) -> list[Table]:
    """The dose answer, each image's noise and detectability, and its inserts."""
    summary: list[list[Cell]] = []
    inserts: list[list[Cell]] = []
    for image in quality.images:
        lead = _lead(quality, image)
        if spectrum := image.measures.spectrum:
            measures = [
                ("Noise (HU)", "lower", spectrum.level_hu),
                ("NPS mean frequency (1/mm)", "higher", spectrum.mean_frequency_per_mm),
                ("Background (HU)", "unchanged", image.measures.background_hu),
                *((f"d', {observer}", "higher", draws) for observer, draws in image.d_prime.items()),
                *(
                    (f"d' of inserted lesions, {observer}", "higher", draws)
                    for observer, draws in image.inserted_d_prime.items()
                ),
            ]
            summary += [[*lead, name, better, *interval_of(draws)] for name, better, draws in measures]  # type: ignore[arg-type]
        for at, one in enumerate(image.measures.inserts):
            remark = "used for d'" if at == image.task_insert and image.d_prime else ""
            if quality.scans[image.scan].acquired.inserts[at].cnr < RELIABLE_CNR:
                remark = ", ".join(filter(None, ["noisy TTF", remark]))
            values = (*interval_of(one.mean_hu), one.contrast_hu[0], *interval_of(one.transfer.f50_per_mm))
            inserts.append([*lead, at + 1, *values, remark])
    lead_columns = _lead_columns(quality)
    resampling = f"Intervals are from {RESAMPLES} resamples of the regions in groups of neighbouring slices."
    tables = [
        Table(
            "summary",
            "Noise and detectability",
            [*lead_columns, "Measure", "Better", "Value", *_LIMITS],
            summary,
            "Noise is the deviation within the squares, less each one's quadratic trend. A lower mean "
            f"frequency looks blotchier. {quality.task_method} {resampling}",
        ),
        Table(
            "inserts",
            "Inserts",
            [
                *lead_columns,
                "Insert",
                *("Mean (HU)", "Mean low", "Mean high"),
                "Contrast (HU)",
                *("TTF 50% (1/mm)", "TTF low", "TTF high"),
                "Remark",
            ],
            inserts,
            f"The mean is over the inner {CORE_SHARE:.0%} of the diameter, and should not change with "
            "processing. A higher TTF 50% is sharper. A TTF is noisy where the contrast is less than "
            f"{RELIABLE_CNR:g} times the noise in the mean of the slices. Low and high are 95% limits.",
        ),
    ]
    answer = quality.dose_answer
    return [table for table in (*([answer.table()] if answer else []), *tables) if table.rows]


def curves(quality: PhantomQuality) -> list[Table]:
    """The points of every noise spectrum, and of the transfer function from which each d' came."""
    spectra: list[list[Cell]] = []
    transfers: list[list[Cell]] = []
    for image in quality.images:
        lead = _lead(quality, image)
        if spectrum := image.measures.spectrum:
            points = zip(spectrum.frequency_per_mm, spectrum.power_hu2_mm2.T, strict=True)
            spectra += [[*lead, per_mm, *interval_of(draws)] for per_mm, draws in points]
        if image.task_insert is not None:
            transfer = image.measures.inserts[image.task_insert].transfer
            points = zip(transfer.frequency_per_mm, transfer.value.T, strict=True)
            transfers += [[*lead, per_mm, *interval_of(draws)] for per_mm, draws in points]
    columns = [*_lead_columns(quality), _FREQUENCY]
    tables = [
        Table("nps", "Noise power spectrum, point by point", [*columns, "NPS (HU² mm²)", *_LIMITS], spectra),
        Table("ttf", "TTF of the insert used for d', point by point", [*columns, "TTF", *_LIMITS], transfers),
    ]
    return [table for table in tables if table.rows]


def _lead_columns(quality: PhantomQuality) -> list[str]:
    return ["Scan", "Image", f"Dose ({quality.doses.unit})"]


def _lead(quality: PhantomQuality, image: Image) -> list[Cell]:
    return [image.scan + 1, image.label, quality.doses.values[image.scan] if quality.doses.values else None]


def _region_figures(quality: PhantomQuality) -> list[Figure]:
    from tomolens.report.figures import RegionMap, region_maps

    figures = []
    for number, scan in enumerate(quality.scans, 1):
        maps = []
        if noise := scan.regions.noise:
            squares = [Roi(square.row, square.column, noise.size) for square in noise.squares]
            maps.append(RegionMap(f"Noise: {noise.label}", scan.pictures["noise"][1], squares=squares))
        if scan.rods:
            section, hu = scan.pictures["inserts"]
            rings = [
                (
                    tuple(rod.centres_mm.mean(axis=0) / scan.pixel_mm - 0.5),
                    np.array([CORE_SHARE * rod.radius_mm, rod.radius_mm + rod.reach_mm]) / scan.pixel_mm,
                )
                for rod in scan.rods
            ]
            maps.append(RegionMap(f"Inserts: {section.label}", hu, rings=rings))
        level_hu = float(np.median(maps[0].hu[maps[0].hu >= min(-500, maps[0].hu.max())]))
        picture = region_maps(maps, (level_hu - _WINDOW_HU / 2, level_hu + _WINDOW_HU / 2))
        caption = (
            "The mean of the slices. An insert's HU is taken within its inner circle, and its edge is "
            f"followed to the outer one. To move a region, edit {REGIONS_FILE} and pass it to --regions."
        )
        figures.append(Figure(f"regions-{number}", f"Regions of scan {number}", picture, caption))
    return figures


def _curve_figures(quality: PhantomQuality) -> list[Figure]:
    from tomolens.report.figures import Curve, Plot, line_plot

    spectra: list[Curve] = []
    transfers = []
    for image in quality.images:
        name, label = f"Scan {image.scan + 1}", quality.process_name if image.is_processed else "as acquired"
        if spectrum := image.measures.spectrum:
            title = f"{name}, {label}" if quality.scans[0].processed else name
            spectra.append(
                Curve(title, spectrum.frequency_per_mm, spectrum.power_hu2_mm2[0], None, not spectra)
            )
        scan = quality.scans[image.scan]
        lines = []
        for at, (insert, acquired) in enumerate(
            zip(image.measures.inserts, scan.acquired.inserts, strict=True)
        ):
            if scan.rods[at].is_round and (acquired.cnr >= RELIABLE_CNR or at == image.task_insert):
                shown = insert.transfer.frequency_per_mm <= 0.5 / scan.pixel_mm
                points = insert.transfer.frequency_per_mm[shown], insert.transfer.value[0, shown]
                lines.append(Curve(f"Insert {at + 1}", *points))
        if lines:
            transfers.append(Plot(lines, _FREQUENCY, "Task transfer function", f"{name}, {label}", level=0.5))
    figures = []
    if spectra:
        drawing = line_plot(Plot(spectra, _FREQUENCY, "Noise power (HU² mm²)"))
        caption = "Lower is better. Power that moves to the left is seen as blotchier noise."
        figures.append(Figure("noise-spectrum", "Noise power spectrum", drawing, caption))
    if transfers:
        caption = "Higher is sharper. Inserts whose TTF is noisy are left out."
        figures.append(Figure("transfer", "Task transfer function", line_plot(*transfers), caption))
    return figures
