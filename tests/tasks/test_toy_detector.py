"""A whole new task in one file, as docs/architecture.md describes it: a detector of kidney stones."""

import csv
import json
from dataclasses import dataclass

import highdicom
import numpy as np
import pytest
from typer.testing import CliRunner

import tomolens as tl
from tests.detections import spotted_hu
from tests.dicom_factory import write_series
from tomolens.cli import make_app
from tomolens.core.concepts import BONE, Concept
from tomolens.core.findings import Proposal
from tomolens.core.regions import pieces
from tomolens.models.card import Decision
from tomolens.tasks import TASKS
from tomolens.tasks.base import DetectorJob, Task
from tomolens.tasks.detection.measuring import measure_proposals

DECISION = Decision(weights=[1], bias=0, min_score=0.5, statement="It takes all that is dense for a stone.")
DENSITY = tl.Model("density", "stones", lambda hu: (hu - 300) / 100, decision=DECISION)


@dataclass(frozen=True)
class Stones(DetectorJob):
    """Find kidney stones."""

    @property
    def task(self):
        """A batch's workers do not see the row that these tests add to the table."""
        return STONES

    def models(self):
        return [self.model or DENSITY]

    def __call__(self, scan):
        (model,) = self.models()
        logits, regions = model.function(scan.hu), pieces(model.function(scan.hu) > 0)
        scores = DECISION.scores(np.reshape([logits[one.box].max() for one in regions], (-1, 1)))
        proposals = [Proposal(region, score, "") for region, score in zip(regions, scores, strict=True)]
        threshold = DECISION.threshold(self.min_score)
        return measure_proposals(scan, STONES.kind, proposals, DECISION.statement, threshold, models=[model])


STONE, KIDNEY = Concept("56381008", "SCT", "Calculus"), Concept("64033007", "SCT", "Kidney")
STONES = Task("stones", "Kidney stones", Stones, BONE, lesion=("stone", STONE, KIDNEY))


@pytest.fixture(autouse=True)
def with_its_row(monkeypatch):
    monkeypatch.setitem(TASKS, STONES.name, STONES)


def command(*arguments):
    done = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_it_gets_a_command_a_report_and_an_sr(tmp_path):
    study, out = write_series(tmp_path / "study", spotted_hu()), tmp_path / "out"
    assert "Find kidney stones." in command("--help")
    assert command("stones", study, out, "--min-score", 0.99).startswith("1 stone ")
    assert json.loads((out / "findings.json").read_bytes())["kind"] == "stone"
    assert "Kidney stones" in (out / "report.html").read_text(encoding="utf-8")
    (group,) = highdicom.sr.srread(out / "dicom" / "sr.dcm").content.get_planar_roi_measurement_groups()
    assert (group.finding_type.value, group.finding_sites[0].value.value) == (STONE.value, KIDNEY.value)


def test_it_gets_a_batch(tmp_path):
    write_series(tmp_path / "cohort" / "p1", spotted_hu())
    command("batch", "stones", tmp_path / "cohort", tmp_path / "out")
    with (tmp_path / "out" / "findings.csv").open(encoding="utf-8-sig") as file:
        assert [row["kind"] for row in csv.DictReader(file)] == ["stone", "stone"]


def test_it_gets_an_evaluation(tmp_path):
    scan = tl.Scan.from_array(spotted_hu(), (3, 1, 1))
    tl.write(scan, tmp_path / "p1.nii.gz")
    tl.write(tl.Mask((scan.hu > 700).astype(np.uint8), scan.geometry), tmp_path / "p1_mask.nii.gz")
    (row,) = tl.evaluate(DENSITY, tmp_path)["summary"]
    assert (row["Found"], row["False positives a scan"], row["Dice"]) == (1, 1, 1)
