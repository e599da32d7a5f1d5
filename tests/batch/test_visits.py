from datetime import date
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from tests.batch.odd_jobs import Detect
from tests.batch.results import column, review, table
from tests.detections import SPOT_HU
from tomolens.core.errors import TomolensError
from tomolens.io.writing import write
from tomolens.service.batch.orders import DONE, Order, ScanStatus
from tomolens.service.batch.records import ScanFacts, StoredResult
from tomolens.service.batch.runner import run_batch
from tomolens.service.batch.studies import Study
from tomolens.service.batch.visits import choose_prior, group_by_participant, in_visit_order
from tomolens.tasks.nodules.phantom import chest_phantom
from tomolens.tasks.upscale import Upscale


def scan(name, year=None, thickness_mm=1, job=None, **columns):
    facts = ScanFacts(scan_code="", slices=9, pixel_mm=1, slice_spacing_mm=thickness_mm)
    stored = StoredResult(content=name, study=name, folder=name, facts=facts, day=year and date(year, 1, 1))
    order = Order(job or Detect(), Study(Path(name), name, columns=columns), Path())
    return order, ScanStatus(DONE, name, 1, stored=stored)


@pytest.mark.parametrize(
    ("scans", "order"),
    [
        ([scan("a", 2001, days="400"), scan("b", 2002, days="0")], "b a"),
        ([scan("a", 2002, visit="1"), scan("b", 2001, visit="2"), scan("c", 2002, visit="1")], "b ac"),
        ([scan("a", 2000, visit="T10"), scan("b", 2000, visit="T2"), scan("c", 2000, visit="t2")], "bc a"),
        ([scan("a", visit="screening"), scan("b", visit="month 6"), scan("c", visit="year 1")], "a b c"),
        ([scan("a", 2000), scan("b", 2000)], "ab"),
        ([scan("b"), scan("a", 2000)], "b a"),
    ],
)
def test_visits_are_put_in_order(scans, order):
    assert " ".join("".join(status.study for _, status in visit) for visit in in_visit_order(scans)) == order


def test_a_scan_is_compared_with_the_most_alike_of_the_visit_before():
    earlier = [scan("thin", days="10"), scan("thick", thickness_mm=5, days="10")]
    prior = choose_prior(scan("later", thickness_mm=4, days="375.0"), earlier)
    assert (prior.study.name, prior.days) == ("thick", 365)


def test_only_a_detectors_participants_are_kept_together():
    def sizes(job=None, **more):
        cells = enumerate(["7", "007", "7", "", ""])
        orders = [scan(str(at), job=job, participant=cell, **more)[0] for at, cell in cells]
        return [len(group) for group in group_by_participant(orders)]

    assert sizes() == [2, 1, 1, 1] and sizes(Upscale()) == [1] * 5
    with pytest.raises(TomolensError, match="number of days"):
        sizes(days="1.095")


def test_lesions_are_followed_over_the_visits_and_again_after_a_review(tmp_path):
    source, out, chest = (
        tmp_path / "in" / "cohort.csv",
        tmp_path / "out",
        chest_phantom(24, 160, nodules=False),
    )
    lung = ndimage.distance_transform_edt(abs(chest.hu + 850) < 120, chest.geometry.spacing_mm)
    lung[:, :, : lung.shape[2] // 2] = 0
    away_mm = ndimage.distance_transform_edt(lung < lung.max(), chest.geometry.spacing_mm)
    source.parent.mkdir()
    for name, radius_mm in (("first", 3), ("second", 5), ("third", 0)):
        hu = np.minimum(chest.hu, SPOT_HU)
        hu[away_mm < radius_mm] = SPOT_HU + 1
        write(chest.with_hu(hu), source.with_name(f"{name}.nii"))
    rows = "third.nii,P,730\nfirst.nii,P,0\nsecond.nii,P,365\n"
    source.write_text(f"path,participant,days\n{rows}", encoding="utf-8")

    def lesions():
        run_batch(Detect(), source, out, report=False)
        assert column(out, "status") == ["done"] * 3
        return {row["input_days"]: row for row in table(out, "findings.csv")}

    by_day = lesions()
    assert [by_day[day]["change_status"] for day in ("0", "365", "730")] == ["", "grown", "gone"]
    assert len({row["tracking_uid"] for row in by_day.values()}) == 1 and float(by_day["365"]["days"]) == 365
    assert lesions() == by_day and column(out, "reused") == ["yes"] * 3
    review(out / column(out, "result")[2], source.with_name("second.nii"), {"label": 1, "status": "rejected"})
    assert lesions().keys() == {"0"} and column(out, "reused") == ["no", "yes", "no"]
