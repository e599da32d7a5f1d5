"""The public scans behind the shipped models: their list, and their names and credit in a shipped card.

Run as a module, it checks a folder of scans against scans.tsv, which gives each one's collection and
series UID. With those, each can be downloaded from The Cancer Imaging Archive or the Imaging Data Commons.
"""

import csv
import sys
from argparse import ArgumentParser
from pathlib import Path

from tomolens.datasets.patients import TCIA_CREDIT, credit_for, patient_code
from tomolens.io.survey import survey

LIST = Path(__file__).with_name("scans.tsv")

_CUBES = "Bone lesions: Zhang et al., Nat Commun 2025, doi:10.1038/s41467-025-59433-7, MIT."
# Public scans whose folder or file name does not tell their collection: their code, and their credit.
_UNRECOGNISED = {
    **{name: (f"Zhang2025-{name}", _CUBES) for name in ("1", "3", "6", "7")},
    "ct": ("TotalSegmentator-example", "TotalSegmentator (Wasserthal et al., Radiol AI 2023), Apache-2.0."),
    "C3N-00247": ("C3N-00247", TCIA_CREDIT.format("CPTAC-LSCC", "K9/TCIA.2018.6EMUB5L2")),
    "C3L-00189": ("C3L-00189", TCIA_CREDIT.format("CPTAC-PDA", "K9/TCIA.2018.SC20FO18")),
    "CTC-0518": ("CTC-0518", TCIA_CREDIT.format("CT Colonography", "K9/TCIA.2015.NWTESAY1")),
    "TCGA-G3-A5SK": ("TCGA-G3-A5SK", TCIA_CREDIT.format("TCGA-LIHC", "K9/TCIA.2016.IMMQW8UQ")),
    "TCGA-34-2605": ("TCGA-34-2605", TCIA_CREDIT.format("TCGA-LUSC", "K9/TCIA.2016.TYGKKFMQ")),
    "A042359_09229": ("A042359", TCIA_CREDIT.format("COVID-19-NY-SBU", "TCIA.BBAG-2923")),
}
_CODES = {patient_code(name): code for name, (code, _) in _UNRECOGNISED.items()}


def public_patients(card):
    """The card's fields that name and credit its patients, with those that training could only hash."""
    sides = {
        side: sorted({_CODES.get(code, code) for code in getattr(card, side)})
        for side in ("training_patients", "validation_patients")
    }
    codes = {code for side in sides.values() for code in side}
    more = [credit for code, credit in _UNRECOGNISED.values() if code in codes]
    return sides | {"credit": list(dict.fromkeys([*card.credit, *credit_for(codes), *more]))}


def listed_scans():
    with LIST.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def series_uids(folder):
    return sorted({scan.uid for scan in survey(folder).scans if scan.uid})


def main():
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("scans", type=Path, help="A folder that holds SPLIT/NAME for each row.")
    root, wrong = arguments.parse_args().scans, 0
    for row in listed_scans():
        folder = root / row["split"] / row["name"]
        if not folder.is_dir() or series_uids(folder) != row["series_uids"].split():
            print(f"{folder} should hold the series {row['series_uids']} of {row['collection']}.")
            wrong += 1
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
