import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.dicom_factory import ct_slices, save
from tests.report.pages import page_data, unpacked
from tomolens.cli import app
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io.tables import read_csv
from tomolens.studies.reader_study.create import KEY_FILE, PAGE_FILE, create_study
from tomolens.studies.reader_study.summary import quadratic_kappa, score_study

SCAN = Scan.from_array(np.arange(8)[:, None, None] * np.full((12, 12), 10), (2, 1, 1))
METHODS = {
    "first-method": SCAN.with_hu(SCAN.hu + 1, "first-method"),
    "second-method": SCAN.with_hu(SCAN.hu + 2),
}
HEADER = "study,reader,image,sharpness,texture,pathology\n"


def scored(folder, *lines):
    (folder / "scores.csv").write_text(HEADER + "\n".join(lines), encoding="utf-8")
    return score_study([folder / "scores.csv"], [folder / KEY_FILE])


def test_the_key_is_right_and_the_page_gives_nothing_away(tmp_path):
    key, _ = create_study(tmp_path, SCAN, METHODS, 8, seed=123456789)
    data = page_data(tmp_path / PAGE_FILE)
    for number, image in key.images.items():
        shown, level = data["images"][number - 1], 10 * (image.slice - 1)
        assert set(shown) == {"picture", "reference"}
        assert unpacked(data["references"][shown["reference"]])[0, 0] == level
        assert unpacked(shown["picture"])[0, 0] == level + 1 + key.methods.index(image.method)
    assert len({(image.method, image.slice) for image in key.images.values()}) == 16
    assert list((tmp_path / PAGE_FILE).parent.iterdir()) == [tmp_path / PAGE_FILE]
    text = (tmp_path / PAGE_FILE).read_text(encoding="utf-8")
    assert not any(secret in text for secret in (*METHODS, "123456789"))


def test_the_order_is_random_unless_seeded(tmp_path):
    one, same, free, other = (
        create_study(tmp_path, SCAN, METHODS, 8, seed)[0] for seed in (1, 1, None, None)
    )
    assert one == same
    assert free.images != other.images
    assert free.study != other.study


def test_grid_flip_and_padding_do_not_tell_methods_apart(tmp_path):
    fine = np.indices((2, 24, 24))[2] * 10.0
    reference = Scan.from_array(fine, (2, 1, 1))
    coarse = Scan.from_array(fine.reshape(2, 12, 2, 12, 2).mean((2, 4)), (2, 2, 2), (0.5, 0.5, 0))
    mirrored = Geometry((24, 24), [0, 1, 0], [-1, 0, 0], [[23, 0, 2], [23, 0, 0]])
    padded = fine.copy()
    padded[:, 0] = -3024
    methods = {
        "coarse": coarse,
        "mirrored": Scan(mirrored, reference.hu[..., ::-1]),
        "padded": reference.with_hu(padded),
    }
    _, notes = create_study(tmp_path, reference, methods, [1])
    pictures = [image["picture"] for image in page_data(tmp_path / PAGE_FILE)["images"]]
    assert (
        len({str([picture["size"], picture["origin_mm"][:2], picture["steps_mm"]]) for picture in pictures})
        == 1
    )
    for values in map(unpacked, pictures):
        assert (values[0] == -1000).all()
        assert np.abs(values - fine[0])[6:, 4:-4].max() <= 1
    assert [note.split()[0] for note in notes] == ["coarse"]


def moved(shift_mm):
    return replace(SCAN, geometry=replace(SCAN.geometry, positions_mm=SCAN.geometry.positions_mm + shift_mm))


@pytest.mark.parametrize(
    ("others", "slices", "message"),
    [
        ({}, 1, "at least two"),
        ({"b": moved([0, 0, 100])}, 1, "No slice of b"),
        ({"b": moved([100, 0, 0])}, 1, "No slice of b"),
        ({"b": moved([0, 0, 4])}, [1], "b does not cover"),
        ({"b": SCAN}, [9], "from 1 to 8"),
        ({"b": Scan(Geometry.from_affine((8, 12, 12), np.eye(4), space="LPS"), SCAN.hu)}, 1, "not parallel"),
        ({str(number): SCAN for number in range(40)}, 8, "up to 300"),
    ],
)
def test_studies_that_cannot_be_made_are_refused(tmp_path, others, slices, message):
    with pytest.raises(TomolensError, match=message):
        create_study(tmp_path, SCAN, {"a": SCAN, **others}, slices)


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=2).filter(lambda pairs: np.ptp(pairs))
)
def test_kappa_equals_scikit_learns(pairs):
    oracle = pytest.importorskip("sklearn.metrics").cohen_kappa_score
    first, second = zip(*pairs, strict=True)
    expected = oracle(first, second, labels=[1, 2, 3, 4, 5], weights="quadratic")
    assert quadratic_kappa(first, second) == pytest.approx(expected, abs=1e-9)


def test_kappa_at_its_limits():
    assert quadratic_kappa([1, 3, 5], [1, 3, 5]) == 1
    assert quadratic_kappa([1, 3, 5], [5, 3, 1]) == -1
    assert math.isnan(quadratic_kappa([4, 4], [4, 4]))


def test_tables_from_made_up_grades(tmp_path):
    key, _ = create_study(tmp_path, SCAN, METHODS, [1, 2])
    lines = []
    for number, image in key.images.items():
        grade = image.slice + 2 * key.methods.index(image.method)
        lines += [f"{key.study},A,{number},{grade},3,", f"{key.study},B,{number},{grade + 1}.0,3,"]
    scores, agreement, *_ = scored(
        tmp_path, *lines, lines[0].replace(",A,", ",\N{FULLWIDTH LATIN SMALL LETTER A},")
    )
    assert [row[2] for row in scores.rows] == [1.5, 3.5, 2.5, 4.5, 2, 4]
    assert scores.rows[0] == ["A", "first-method", 1.5, pytest.approx(0.5**0.5), 2, 3, 0, 2, None, None, 0]
    assert agreement.rows[0] == ["Sharpness", "A", "B", 4, pytest.approx(1 - 1 / 3.5), 0, 100]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("other,A,2,1,1,1", "line 3: the study is 'other'"),
        ("{},A,99,1,1,1", "no image '99'"),
        ("{},,2,1,1,1", "code is empty"),
        ("{},A,2,6,1,1", "sharpness is '6'"),
        ("{},A,2,1,3.5,1", "texture is '3.5'"),
        ("{},A,1,1,1,2", "last export"),
    ],
)
def test_bad_scores_are_refused_by_line(tmp_path, line, message):
    key, _ = create_study(tmp_path, SCAN, METHODS, 1)
    with pytest.raises(TomolensError, match=message):
        scored(tmp_path, f"{key.study},A,1,1,1,1", line.format(key.study))


def test_both_commands_pool_two_studies(tmp_path, monkeypatch):
    import nibabel

    monkeypatch.chdir(tmp_path)
    for shift, name in enumerate(("full", "one", "dose=2")):
        nibabel.save(nibabel.Nifti1Image(SCAN.hu.T + shift - 100, np.eye(4)), f"{name}.nii")
    lines = []
    for out, number in (("x", "2"), ("y", "5")):
        command = f"reader-study create full.nii ours=one.nii dose=2.nii --out {out} --at {number}"
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
        study = page_data(tmp_path / out / PAGE_FILE)["study"]
        lines += [f"{study},A,{image},1,2,3" for image in (1, 2)]
    (tmp_path / "a.csv").write_text(HEADER + "\n".join(lines), encoding="utf-8")
    command = [
        "reader-study",
        "score",
        "a.csv",
        "--key",
        f"x/{KEY_FILE}",
        "--key",
        f"y/{KEY_FILE}",
        "--out",
        "z",
    ]
    assert "| ours " in CliRunner().invoke(app, command, catch_exceptions=False).stdout
    rows = read_csv(tmp_path / "z" / "scores.csv")
    assert [(row["method"], row["texture_n"]) for row in rows] == [("ours", "2"), ("Method 2", "2")]
    page = (tmp_path / "z" / "report.html").read_text(encoding="utf-8")
    assert "dose=2" not in page and page.index("mean grades of 1 reader") < page.index("Scores by reader")


def test_slices_can_be_chosen_by_the_numbers_that_the_viewer_shows(tmp_path):
    slices = ct_slices(SCAN.hu)
    for at, dataset in enumerate(slices):
        dataset.InstanceNumber = 50 - at
    scan, out = save(slices, tmp_path / "in"), tmp_path / "out"
    command = ["reader-study", "create", str(scan), f"a={scan}", f"b={scan}", "--out", str(out), "--image"]
    with pytest.raises(TomolensError, match="run from 43 to 50"):
        CliRunner().invoke(app, [*command, "2"], catch_exceptions=False)
    CliRunner().invoke(app, [*command, "48"], catch_exceptions=False)
    assert [unpacked(one).max() for one in page_data(out / PAGE_FILE)["references"]] == [20]
