"""Follow-ups in the viewer, on the two generated visits whose every change is known."""

import json

import numpy as np
import pytest

import tomolens as tl
from tests.batch.odd_jobs import Detect
from tests.dicom_factory import write_series
from tests.report.pages import Screen
from tests.tasks.test_follow_up import NODULES, Blobs, detect, finding, job_for, to_later, visit
from tests.view.test_server import ask, finished_run, send
from tomolens.io.results.review import Decision, Review
from tomolens.service.batch.runner import run_batch
from tomolens.tasks.detection.follow_up import follow
from tomolens.tasks.nodules.lung_rads import with_lung_rads
from tomolens.tasks.nodules.phantom import chest_phantom

RESULT = "/api/1/results/given-1"


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """The folder that holds the scans `earlier` and `later`, and their follow-up."""
    folder = tmp_path_factory.mktemp("visits")

    def found(name, scan, **options):
        place = {"spacing_mm": scan.geometry.spacing_mm, "origin_mm": scan.geometry.positions_mm[0]}
        scan = tl.read(write_series(folder / name, scan.hu.round(), **place)).load()
        return detect(scan, name == "later", **options)

    earlier, later = found("earlier", visit(False)), found("later", visit(True, slices=38))
    return folder, with_lung_rads(follow(job_for(later.scan), later, earlier, days=365))


@pytest.fixture
def followed(visits, tmp_path, monkeypatch):
    """The follow-up's own folder."""
    for module in ("detection.review", "measure.inference"):
        monkeypatch.setattr(f"tomolens.tasks.{module}.detector_job", lambda kind: Blobs())
    monkeypatch.setattr(Blobs, "assess", staticmethod(with_lung_rads))
    return tl.write(visits[1], tmp_path / "followed")


def record_in(folder):
    return json.loads((folder / "findings.json").read_bytes())


def test_a_reader_corrects_matches_visits_what_has_gone_and_exports(tab, serve, visits, followed, tmp_path):
    folder, result = visits
    stable, new = finding(result, "stable"), finding(result, "new")
    (gone,) = [one for one in result.follow_up.missing if one.status == "gone"]
    tab.goto(serve(folder / "later", followed, prior=folder / "earlier").address)
    tab.wait_for_selector("canvas[aria-label*='365 days earlier']")
    screen = Screen(tab)

    def gone_labels():
        screen.settle()
        return [int(text.split()[1]) for text in tab.locator("button:has-text('Gone:')").all_inner_texts()]

    def choose(one):
        tab.locator("#lesions button").nth(result.findings.index(one)).click()

    def match(position_mm):
        # Asking for a match brings the earlier visit back if it was hidden.
        screen.press("g")
        tab.click("text=Match…")
        tab.mouse.click(*screen.pixel_of(np.array(position_mm), 1))

    assert gone_labels() == [gone.prior_label]
    choose(new)
    tab.click("button:has-text('Gone:')")
    ((now,), here_mm), ((then,), there_mm) = (screen.point(0.5, 0.5, pane) for pane in (0, 1))
    assert now < -300 and here_mm == pytest.approx(to_later(NODULES["gone"][0]), abs=3)
    assert then == 300 and there_mm == pytest.approx(NODULES["gone"][0], abs=2)

    match((150, 72, 30))
    tab.wait_for_selector("#saved:has-text('Not saved.'):has-text('outside the earlier scan')")
    match(NODULES["gone"][0])
    assert gone_labels() == [] and "stable" in tab.inner_text("#card dl")

    choose(stable)
    tab.click("text=It is new")
    assert gone_labels() == [stable.change.prior_label] and "new" in tab.inner_text("#card dl")
    screen.press("u")
    assert gone_labels() == [] and "stable" in tab.inner_text("#card dl")
    tab.click("text=It is new")
    tab.click("#review >> text=Export")
    tab.wait_for_selector("#message:has-text('Saved in')")

    (export,) = (tmp_path / "out").glob("*/followed-reviewed-1")
    record = record_in(export)
    by_label = {one["label"]: one for one in record["findings"]}
    changes = [by_label[one.label]["change"] for one in (new, stable)]
    assert [(one["status"], one["matched_by"]) for one in changes] == [
        ("stable", "reader"),
        ("new", "reader"),
    ]
    assert by_label[new.label]["tracking_uid"] == gone.tracking_uid
    assert [one["tracking_uid"] for one in record["gone"]] == [stable.tracking_uid]
    assert by_label[stable.label]["tracking_uid"] != stable.tracking_uid
    again = ask(serve(folder / "later", export, prior=folder / "earlier").address, RESULT)
    assert [one["label"] for one in again["table"]["earlier"]["gone"]] == [stable.change.prior_label]


@pytest.mark.parametrize("way", ["review.json", "mailed.json", "viewer"])
def test_a_review_without_the_earlier_scan_keeps_both_visits(serve, visits, followed, tmp_path, way):
    folder, result = visits
    decisions = (Decision(label=finding(result, "grown").label, status="accepted"),)
    path = followed / way.replace("viewer", "review.json")
    Review.blank(result).model_copy(update={"decisions": decisions}).write(path)
    if way == "viewer":
        address = serve(folder / "later", followed).address
        ask(address, f"{RESULT}/export", "POST")
        (out,) = (tmp_path / "out").glob(f"*/{finished_run(address)['result']}")
    else:
        out = tl.write(tl.measure(result.scan, review=path), tmp_path / "checked")
    for name in ("alignment.npz", "prior/findings.json", "prior/outlines.json", "prior/findings.csv"):
        assert (out / name).read_bytes() == (followed / name).read_bytes()
    assert record_in(out).keys() == record_in(followed).keys()
    rules = [[one["lung_rads_rule"] for one in record_in(path)["findings"]] for path in (out, followed)]
    assert rules[0] == rules[1] and any("grow" in rule for rule in rules[0])
    assert any("earlier scan was not given" in note for note in record_in(out)["notes"])
    shown = ask(serve(folder / "later", out, prior=folder / "earlier").address, RESULT)
    assert "365 days" in shown["prior"]["title"] and len(shown["table"]["earlier"]["gone"]) == 1


def test_a_review_with_the_earlier_scan_is_compared_again(visits, followed, monkeypatch):
    monkeypatch.setattr("tomolens.tasks.detection.follow_up.detector_job", lambda kind: job_for(result.scan))
    result = visits[1]
    stable = finding(result, "stable")
    decisions = (Decision(label=stable.label, prior_match="new"),)
    Review.blank(result).model_copy(update={"decisions": decisions}).write(followed / "review.json")
    earlier = result.follow_up.prior
    given = {"prior": earlier.scan, "prior_findings": earlier}
    checked = tl.measure(result.scan, review=followed / "review.json", days=365, **given)
    assert finding(checked, "stable").change.status == "new"
    assert not any("was not given" in note for note in checked.notes)


def test_a_review_takes_no_earlier_visit_from_another_result(visits, followed, tmp_path):
    result = visits[1]
    other = follow(job_for(result.scan), detect(result.scan, True, but=["new"]), result.follow_up.prior)
    Review.blank(other).write(followed / "review.json")
    out = tl.write(tl.measure(result.scan, review=followed / "review.json"), tmp_path / "new")
    assert not (out / "prior").exists() and not (out / "alignment.npz").exists()
    assert any("no account of growth" in note for note in record_in(out)["notes"])


def test_a_batch_opens_each_visit_beside_the_one_before(serve, tmp_path):
    chest, cohort = chest_phantom(24, 160, nodules=False), tmp_path / "in" / "cohort.csv"
    cohort.parent.mkdir()
    hu = np.minimum(chest.hu, 200).round()
    for name, offset_hu in (("first", 0), ("second", -3)):
        tl.write(chest.with_hu(hu + offset_hu), cohort.with_name(f"{name}.nii"))
    cohort.write_text("path,participant,days\nsecond.nii,P,365\nfirst.nii,P,0\n", encoding="utf-8")
    run_batch(Detect(), cohort, tmp_path / "batch", workers=1, report=False)
    address = serve(tmp_path / "batch").address
    assert "365 days" in ask(address, RESULT)["prior"]["title"]
    assert send(address, "/api/1/images/prior/9").content == send(address, "/api/2/images/input/9").content
    assert send(address, "/api/1/images/prior/9").content != send(address, "/api/1/images/input/9").content
    assert ask(address, "/api/2/results/given-1")["prior"] is None

    def opens_alone():
        record = ask(serve(tmp_path / "batch").address, RESULT)
        return record["prior"] is None and any("This is a follow-up" in line for line in record["limits"])

    cohort.with_name("first.nii").write_bytes(cohort.with_name("second.nii").read_bytes())
    assert opens_alone()
    cohort.with_name("first.nii").unlink()
    assert opens_alone()
