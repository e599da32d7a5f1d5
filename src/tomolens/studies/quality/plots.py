"""The figures of an assessment. Throughout, the unprocessed image is dashed."""

from typing import TYPE_CHECKING

import numpy as np

from tomolens.report.blocks import Figure
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.studies.quality.lesion_tasks import SIZES_CONTRAST_HU, SIZES_MM
from tomolens.studies.quality.phantom import CONTRASTS_HU

if TYPE_CHECKING:
    from tomolens.studies.quality.results import Quality

_FREQUENCY = "Spatial frequency (1/mm)"


def figures(quality: "Quality") -> list[Figure]:
    labels = ("Unprocessed", quality.name)
    spectra, transfers, kept = [], [], []
    for dose, pair in quality.phantom.items():
        curves = [
            Curve(label, arm.spectrum.frequency_per_mm, arm.spectrum.power_hu2_mm2, baseline=arm is pair[0])
            for label, arm in zip(labels, pair, strict=True)
        ]
        spectra.append(Plot(curves, _FREQUENCY, "Noise power (HU² mm²)", f"{dose:.0%} dose"))
        # The unprocessed image is linear, so one contrast stands for all.
        named = {labels[0]: pair.unprocessed.transfer[CONTRASTS_HU[0]]}
        named |= {f"{hu:+g} HU": transfer for hu, transfer in pair.processed.transfer.items()}
        curves = [
            Curve(label, transfer.frequency_per_mm, transfer.value, baseline=label == labels[0])
            for label, transfer in named.items()
        ]
        transfers.append(Plot(curves, _FREQUENCY, "Task transfer function", f"{dose:.0%} dose"))

    for background, by_dose in quality.lesions.items():
        curves = [Curve(labels[0], SIZES_MM, np.ones(len(SIZES_MM)), baseline=True)]
        curves += [
            Curve(f"{dose:.0%} dose", SIZES_MM, list(pair.processed.kept.values()))
            for dose, pair in by_dose.items()
        ]
        kept.append(Plot(curves, "Lesion diameter (mm)", "Share of contrast kept", background.capitalize()))

    return [
        Figure(
            "noise-spectrum",
            "Noise power spectrum",
            line_plot(*spectra),
            "Simulated phantom; lower is better. Power that moves to the left is seen as blotchier noise.",
        ),
        Figure(
            "transfer",
            "Task transfer function",
            line_plot(*transfers),
            f"Simulated inserts after {quality.name}, by contrast. A curve below the dashed one is blurrier.",
        ),
        Figure(
            "kept",
            "Contrast kept by size",
            line_plot(*kept),
            f"Simulated {SIZES_CONTRAST_HU:g} HU lesions; 1 is best.",
        ),
    ]
