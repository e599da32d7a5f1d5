"""Writes the list of chest scans that the shipped outliner and mass detector learned from, with labels."""

from pathlib import Path

from benchmarks.harness import parser
from benchmarks.scans import public_patients

# Cancer patients whose tumour nobody outlined: its centre (LPS mm) and size, model-labelled from the images.
CANCERS = {
    "QIN-LSC-0003": (-60, -100, 355, 20),
    "QIN-LSC-0009": (79, -106, 400, 22),
    "R01-001": (-96, -145, -66, 15),
    "LungFCP-01-0001": (-51, -148, 59, 14),
    "C3N-00247": (-83, -191, -194, 21),
    "LCTSC-Test-S2-204": (-38, -6, -37, 14),
    "LIDC-IDRI-0314": (-57, 131, -520, 18),
}
OUTLINED = ("QIN-LSC-0014", "QIN-LUNG-01-0013")
READ = tuple(f"LIDC-IDRI-{number:04}" for number in (2, 4, 7, 9, 10))
# These show only the lung bases. 113_HM10395 is left out, since its tumour merges with the mediastinum.
BASES = (
    "RIDER-0117",
    "L096_full_dose",
    "L109_quarter_dose",
    "HCC_006",
    "HCC_007_28011",
    "Pancreas-CT-CB_001",
)

# What the card must add about the labels that the shipped models learned from.
LABELS_CREDIT = (
    "Tumour outlines: the consensus of algorithms in the QIN segmentation challenge, "
    "doi:10.7937/K9/TCIA.2015.1BUVFJR7. The places of seven further cancers are model-labelled."
)


def credit_with_labels(card):
    return list(dict.fromkeys([*public_patients(card)["credit"], LABELS_CREDIT]))


def write_lists(data, scans, out):
    out.mkdir(parents=True, exist_ok=True)
    masks = {name: data / "nodules" / "tumours" / f"{name}.nii.gz" for name in OUTLINED}
    rows = [
        f"{name},{scans / 'train' / name},{masks.get(name, '')}"
        for name in (*READ, *OUTLINED, *CANCERS, *BASES)
    ]
    (out / "scans.csv").write_text("\n".join(["patient,scan,mask", *rows, ""]), encoding="utf-8")
    rows = [f"{scans / 'train' / name},{x},{y},{z},{mm},{mm},{mm}" for name, (x, y, z, mm) in CANCERS.items()]
    (out / "boxes.csv").write_text(
        "\n".join(["image_path,x,y,z,width,height,depth", *rows, ""]), encoding="utf-8"
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "--scans", type=Path, required=True, help="The further scans, with their train/ folder."
    )
    arguments.add_argument("out", type=Path, help="A folder to give to `tomolens train` as --data.")
    options = arguments.parse_args()
    write_lists(options.data.resolve(), options.scans.resolve(), options.out)
