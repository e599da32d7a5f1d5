import csv
import gzip

import pytest

from tests.batch.odd_jobs import Detect
from tests.detections import spotted_hu
from tests.dicom_factory import body_hu, write_series
from tomolens.core.errors import TomolensError
from tomolens.service.batch.runner import run_batch


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_one_table_holds_every_finding_of_this_run_and_earlier_ones(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    for number, hu in enumerate((spotted_hu(), body_hu(), spotted_hu()[:4], body_hu())):
        write_series(source / f"Surname{number}", hu)
    cut = source / "Surname3" / "001.dcm"
    cut.write_bytes(cut.read_bytes()[:-100])

    def run():
        run_batch(Detect(), source, out, workers=1)
        statuses, findings = table(out / "status.csv"), table(out / "findings.csv")
        assert [row["findings"] for row in statuses] == ["2", "0", "1", ""]
        assert [row["study"] for row in findings] == [statuses[at]["study"] for at in (0, 0, 2)]
        assert [row["score"] for row in findings] == ["0.9", "0.6", "0.9"]
        assert all((out / row["picture"]).is_file() for row in findings)
        return statuses

    first, _, third, _ = (out / row["result"] for row in run())
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "7 of 9 &lt;real&gt;" in page and "3, in 2 of the 3 scans" in page and "Surname" not in page

    corrected = gzip.compress(gzip.decompress((first / "mask.nii.gz").read_bytes()))
    assert len(corrected) < (first / "mask.nii.gz").stat().st_size
    (first / "mask.nii.gz").write_bytes(corrected)
    (third / "findings.json").write_bytes(b"")
    assert [row["reused"] for row in run()] == ["yes", "yes", "no", "no"]
    assert (first / "mask.nii.gz").read_bytes() == corrected

    (out / "findings.csv").write_text("mine", encoding="utf-8")
    with pytest.raises(TomolensError, match="not ours"):
        run()
