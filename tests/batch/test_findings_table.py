import shutil

import pytest

from tests.batch.odd_jobs import Detect
from tests.batch.results import column, erase_label, review, table
from tests.detections import spotted_hu
from tests.dicom_factory import body_hu, write_series
from tomolens.core.errors import TomolensError
from tomolens.service.batch.runner import run_batch
from tomolens.service.batch.tables import read_worklist

COHORT = """My cohort
Patient name,path,Participant,visit,type
Surname,Surname0,007,T0,=1+1
Surname,Surname1,008,T0,<b>
Surname,Surname2,009,T0,
Surname,Surname3,010,T0,
"""


def test_the_tables_hold_every_scan_and_finding_with_the_users_columns(tmp_path):
    source, out = tmp_path / "in" / "cohort.csv", tmp_path / "out"
    for number, hu in enumerate((spotted_hu(), body_hu(), spotted_hu()[:4], body_hu())):
        write_series(
            source.with_name(f"Surname{number}"), hu, ConvolutionKernel=f"B{number}0", SliceThickness=3
        )
    source.write_text(COHORT, encoding="utf-8")
    cut = source.with_name("Surname3") / "001.dcm"
    cut.write_bytes(cut.read_bytes()[:-100])

    def run():
        run_batch(Detect(), source, out, workers=1)
        scans, findings = table(out, "scans.csv"), table(out, "findings.csv")
        assert column(out, "findings") == [row["findings"] for row in scans] == ["2", "0", "1", ""]
        assert [row["study"] for row in findings] == [scans[at]["study"] for at in (0, 0, 2)]
        assert [(row["participant"], row["score"], row["input_type"], row["type"]) for row in findings] == [
            ("007", "0.9", "'=1+1", "solid"),
            ("007", "0.6", "'=1+1", "ground-glass"),
            ("009", "0.9", "", "solid"),
        ]
        assert all((out / row["picture"]).is_file() for row in findings) and "statement" not in findings[0]
        assert (scans[0]["kernel"], scans[0]["thickness_mm"], scans[0]["visit"]) == ("B00", "3.0", "T0")
        assert float(scans[0]["largest_diameter_mm"]) == max(float(row["diameter_mm"]) for row in findings)

    run()
    page = (out / "index.html").read_text(encoding="utf-8")
    assert page.count("7 of 9 &lt;real&gt;") == 1 and "3, in 2 of the 3 scans" in page
    first = table(out)[0]
    assert first["study"] in (out / first["result"] / "report.html").read_text(encoding="utf-8")
    assert "truncated" in page and "Surname" not in page
    (out / column(out, "result")[2] / "findings.json").write_bytes(b"")
    run()
    assert column(out, "reused") == ["yes", "yes", "no", "no"]

    mine = (out / "findings.csv").read_bytes().replace(b"\r\n", b",mine\r\n")
    (out / "findings.csv").write_bytes(mine)
    with pytest.raises(TomolensError, match=r"findings\.csv .*changed"):
        run()
    assert (out / "findings.csv").read_bytes() == mine


def test_corrections_reach_the_tables_and_outlast_a_copy_of_the_input(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    for name in ("a", "b"):
        write_series(source / name, spotted_hu())

    def labels():
        run_batch(Detect(), source, out, workers=1, report=False)
        return column(out, "label", "findings.csv")

    assert labels() == ["1", "2", "1", "2"]
    first, second = (out / name for name in column(out, "result"))
    erase_label(first / "mask.nii.gz", 1)
    corrected = (first / "mask.nii.gz").read_bytes()
    review(second, source / "b", {"label": 2, "status": "rejected"}, finished=True)
    assert labels() == ["2", "1"]
    assert column(out, "review", "scans.csv") == ["begun", "finished"]
    assert all((out / name).is_file() for name in column(out, "picture", "findings.csv"))
    assert [(item.result, item.source) for item in read_worklist(out)] == [
        (out / column(out, "result")[0], source / "a"),
        (second, source / "b"),
    ]

    source = shutil.copytree(source, tmp_path / "copy", copy_function=shutil.copyfile)
    (source / "a").rename(source / "a renamed")
    assert labels() == ["2", "1"] and column(out, "reused") == ["yes", "yes"]
    assert (first / "mask.nii.gz").read_bytes() == corrected

    revision = out / column(out, "result")[0]
    review(revision, source / "a renamed", {"label": 2, "status": "rejected"})
    (second / "review.json").unlink()
    assert labels() == ["1", "2"] and column(out, "findings") == ["0", "2"]

    erase_label(first / "mask.nii.gz", 2)
    (second / "review.json").write_text("{", encoding="utf-8")
    assert labels() == [] and column(out, "status") == ["failed", "failed"]
    assert "corrected again" in column(out, "cause")[0] and "not a review" in column(out, "cause")[1]
    assert (revision / "review.json").is_file()
