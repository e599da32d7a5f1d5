"""A small made-up folder of candidates: discs are nodules, and lines are not."""

import io
from zipfile import ZipFile

import numpy as np
from PIL import Image

from tomolens.io.tables import write_csv

COLUMNS = ("file", "label", "split", "patient_id", "pixel_mm", "slice_thickness", "seriesuid")
PATIENTS = {"train": ("p1", "p2"), "validation": ("p3",), "test": ("p4", "p5")}


def picture(nodule, rng, side=72):
    rows, columns = np.indices((side, side)) - side // 2
    angle = rng.uniform(0, np.pi)
    distance = np.hypot(rows, columns) / 3 if nodule else abs(rows * np.cos(angle) + columns * np.sin(angle))
    return np.rint(np.where(distance < 2, 0, -850) + rng.normal(0, 25, (side, side))).astype(np.int16)


def write_patch_folder(folder, each=24, slices=4):
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(0), []
    for split, patients in PATIENTS.items():
        with ZipFile(folder / f"candidates-{split}.zip", "w") as archive:
            for patient in np.repeat(patients, each):
                name, nodule, file = f"{len(rows)}.jpg", len(rows) % 2, io.BytesIO()
                grey = np.clip((picture(nodule, rng) + 1000) / 1400 * 255, 0, 255).astype(np.uint8)
                Image.fromarray(grey).save(file, "JPEG")
                archive.writestr(name, file.getvalue())
                rows.append((name, nodule, split, patient, 0.75, 2.5, f"1.2.{patient[1]}"))
    write_csv(folder / "candidates.csv", COLUMNS, rows)
    write_csv(
        folder / "slices.csv",
        ("split", "patient_id", "pixel_mm", "n_readers"),
        [("train", "p1", 0.75, 4)] * slices,
    )
    np.savez(folder / "slices.npz", hu=np.stack([picture(True, rng) for _ in range(slices)]))
    return folder
