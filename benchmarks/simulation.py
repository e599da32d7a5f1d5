"""Simulated quarter-dose noise beside the real pairs' own. Prints a Markdown table."""

import numpy as np

import tomolens as tl
from benchmarks.harness import parser
from tomolens.datasets.cohort import open_cohort
from tomolens.metrics.spectra import noise_spectrum

SIDE = 32


def squares(hu):
    return hu.reshape(-1, 512 // SIDE, SIDE, 512 // SIDE, SIDE).swapaxes(2, 3).reshape(-1, SIDE, SIDE)


def main():
    print(
        "| Set | Slices | Real SD (HU) | Simulated | Real mean frequency (1/mm) | Simulated |\n"
        + "|---" * 6
        + "|"
    )
    for folder in sorted((parser(__doc__).parse_args().data / "low-dose").glob("*/*")):
        cohort = open_cohort(folder)
        full = np.concatenate([series.full.hu for series in cohort])
        body = (squares(full) > -300).all(axis=(1, 2))
        spectra = []
        for lows in ([s.low for s in cohort], [tl.simulate_dose(s.full, 0.25) for s in cohort]):
            added = squares(np.concatenate([low.hu for low in lows]) - full)[body]
            spectra.append(noise_spectrum(added, cohort[0].full.geometry.pixel_mm[0]))
        cells = [f"{s.level_hu:.1f}" for s in spectra] + [f"{s.mean_frequency_per_mm:.3f}" for s in spectra]
        print(f"| {folder.name} ({folder.parent.name}) | {len(full)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
