"""An upscaler's picture quality on test patients. Prints a Markdown table."""

from pathlib import Path

import numpy as np
from scipy import ndimage

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from tomolens.core.arrays import block_means, spread
from tomolens.core.grids import section
from tomolens.core.padding import without_padding
from tomolens.datasets.cohort import open_cohort
from tomolens.metrics.conventions import CONVENTIONS
from tomolens.metrics.flat_regions import measure_flat_regions
from tomolens.metrics.image import psnr
from tomolens.tasks.upscale import Upscale
from tomolens.tasks.upscale.pixel_data import UpscaleData, upscaling_case
from tomolens.tasks.upscale.slice_data import SliceData, slice_case

THIN_TEST_PATIENT = "LIDC-IDRI-0010"


def pixel_scores(model, data):
    cases = [
        upscaling_case(s, UpscaleData()) for s in open_cohort(data / "low-dose" / "test" / "L506_3mm_B30")
    ]
    ours, cubic = (
        np.mean([psnr(case.reference.hu[0], tl.upscale(case.input, 4, model=m).hu[0]) for case in cases])
        for m in (model, "bicubic")
    )
    method = (
        f"x4 from simulated 4x4 means, {len(cases)} full-dose slices of L506; -160..240 HU, range 400. "
        f"Bicubic: {cubic:.2f} dB; this model: {ours:.2f} dB."
    )
    yield score("Gain over bicubic", ours - cubic, "dB", method)

    chest = tl.read(data / "scans" / "chest-LIDC-IDRI-0001")
    picks = spread(range(len(chest)), 6)
    native = tl.Scan(
        section(chest.geometry, picks), np.stack([without_padding(chest.hu[i])[0] for i in picks])
    )
    sharp, smooth = (tl.upscale(native, 2, model=m) for m in (model, "bicubic"))
    where = f"x2 of {len(native)} native 512x512 slices of LIDC-IDRI-0001"
    error_hu = np.abs(block_means(sharp.hu, 2) - native.hu).mean()
    yield score("Error after shrinking again", error_hu, "HU", f"Mean absolute; {where}.")
    flat = measure_flat_regions(native, sharp, [(index, index) for index in range(len(native))])
    method = f"Standard deviation in flat soft tissue, after over before; {where}."
    yield score("Noise ratio", flat.noise_after_hu / flat.noise_before_hu, "", method)
    method = (
        f"At edges over 500 HU, the mean excess beyond the input's 3x3 range, over the edge's height; "
        f"{where}. Bicubic: {ringing(native, smooth):.3f}%."
    )
    yield score("Ringing", ringing(native, sharp), "%", method)


def ringing(scan, enlarged):
    low, high = (
        f(scan.hu, (1, 3, 3)).repeat(2, 1).repeat(2, 2)
        for f in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    edges = high - low > 500
    excess = np.abs(enlarged.hu - np.clip(enlarged.hu, low, high))
    return 100 * np.mean(excess[edges] / (high - low)[edges])


def real_pair_scores(model, more_scans):
    """Against the scanner's own thin reconstruction of the same acquisition, over its middle 80 mm."""
    thick, thin = (tl.read(more_scans / "test" / f"A042359_{series}") for series in ("50510", "09229"))
    depths_mm = thin.geometry.positions_mm[:, 2]
    middle = np.flatnonzero(np.abs(depths_mm - depths_mm.mean()) < 40)
    errors = {}
    for name, one in (("ours", model), ("cubic", "cubic")):
        made = Upscale(one, slice_mm=1.0)(thick)
        places = made.geometry.to_index(thin.geometry.positions_mm[middle])[:, 0]
        assert np.abs(places - np.rint(places)).max() < 0.05, "the slices must coincide"
        pairs = [(thin.slice(k), made.slice(round(at))) for k, at in zip(middle, places, strict=True)]
        for blur in (1, 0):
            smooth = [
                [ndimage.gaussian_filter(without_padding(hu)[0], blur) for hu in pair] for pair in pairs
            ]
            errors[name, blur] = np.mean([psnr(*pair, CONVENTIONS["wide"]) for pair in smooth])
    for blur, name, how in (
        (
            1,
            ", smoothed",
            ", after a Gaussian of one pixel in the plane, which discounts the thin series' noise",
        ),
        (0, "", ""),
    ):
        method = (
            f"Real 5 mm to real 1 mm, the middle {len(middle)} slices of A042359{how}; -1000..1000 HU, range "
            f"2000. Cubic spline: {errors['cubic', blur]:.2f} dB; this model: {errors['ours', blur]:.2f} dB."
        )
        yield score(f"Gain on a real pair{name}", errors["ours", blur] - errors["cubic", blur], "dB", method)


def slice_scores(model, data, more_scans):
    yield from real_pair_scores(model, more_scans)
    (series,) = open_cohort(more_scans / "train" / THIN_TEST_PATIENT)
    case = slice_case(series, SliceData())
    thick, thin = case.input.load(), case.reference.load()
    ours, cubic = (
        np.mean([psnr(a, b, CONVENTIONS["wide"]) for a, b in zip(thin.hu, made.hu, strict=True)])
        for made in (tl.upscale(thick, slice_mm=1.25, model=m) for m in (model, "cubic"))
    )
    method = (
        f"Simulated 5 mm to 1.25 mm, {len(thin)} slices of {THIN_TEST_PATIENT}; -1000..1000 HU, range 2000. "
        f"Cubic spline: {cubic:.2f} dB; this model: {ours:.2f} dB."
    )
    yield score("Gain over cubic", ours - cubic, "dB", method)

    abdomen = tl.read(data / "scans" / "abdomen-CRLM-CT-1004")
    middle = np.s_[:, 128:384:4, 128:384:4]
    made = tl.upscale(abdomen, slice_mm=2, model=model).hu[middle]
    again = made.repeat(len(abdomen), 0).reshape(len(abdomen), *made.shape).mean(axis=1)
    method = f"Mean absolute, in mid-field; {len(abdomen)} real 5 mm slices of CRLM-CT-1004 to 2 mm."
    yield score("Error after shrinking again", np.abs(again - abdomen.hu[middle]).mean(), "HU", method)


def scores(model, data, more_scans):
    return list(
        pixel_scores(model, data) if model.task == "upscale" else slice_scores(model, data, more_scans)
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="upscale", help="One for the plane, or one for across slices.")
    arguments.add_argument("--scans", type=Path, help=f"The folder with train/{THIN_TEST_PATIENT} and test/.")
    options = arguments.parse_args()
    print_scores(scores(tl.load_model(options.model), options.data, options.scans))
