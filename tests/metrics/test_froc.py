import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomolens.core.geometry import Geometry
from tomolens.core.regions import Annotation, Region
from tomolens.datasets.label_tables import read_submission
from tomolens.datasets.labelled import open_labelled
from tomolens.metrics.froc import RATES, Froc, match


def along_x(*xs):
    return [(x, 0, 0) for x in xs]


def test_deeplungs_published_figures(shared):
    folder = shared / "nodules" / "luna16"
    rows, none = read_submission(folder / "deeplung_submission.csv.gz"), np.empty((0, 4))
    scans = [(rows.get(one.uid, none), one.marks) for one in open_labelled(folder, needs_scans=False)]
    froc = Froc([match(own[:, :3], own[:, 3], annotations) for own, annotations in scans])
    assert (len(froc.outcomes), len(froc.found)) == (888, 1186)
    published = [0.692, 0.769, 0.824, 0.865, 0.893, 0.917, 0.933]
    assert [round(froc.sensitivity_at(rate), 3) for rate in RATES] == published
    assert round(froc.cpm, 3) == 0.842


def test_hits_repeats_doubtful_findings_and_false_marks():
    annotations = [
        Annotation((3, 0, 0), 10, counts=False),
        Annotation((0, 0, 0), 6),
        Annotation((50, 0, 0), 6),
    ]
    outcome = match(along_x(1, 2, 6, 53, 20), [0.5, 0.8, 0.9, 0.7, 0.1], annotations)
    assert outcome.verdicts.tolist() == [-1, 1, -1, 0, 0]
    assert outcome.found.tolist() == [0.8, -np.inf] and outcome.false.tolist() == [0.7, 0.1]


def test_only_the_best_hundred_are_looked_at():
    outcome = match(along_x(*range(100, 200), 0), [*[0.9] * 100, 0.1], [Annotation((0, 0, 0), 6)])
    assert Froc([outcome]).at_threshold(0) == (0, 1, 100)


def test_an_outline_widens_a_hit_only_with_its_grid():
    rib = Annotation((10, 0, 0), 4, region=Region((0, 0, 0), np.ones((1, 1, 21), bool)))
    grid = Geometry.axial((2, 2, 30), (1, 1, 1), (0, 0, 0))
    assert match(along_x(19, 22), [1, 1], [rib]).verdicts.tolist() == [0, 0]
    assert match(along_x(19, 22), [1, 1], [rib], grid).verdicts.tolist() == [1, 0]


def random_outcomes(seed, scans):
    rng = np.random.default_rng(seed)
    annotations = [Annotation(place, 1) for place in along_x(0, 1)]
    return [
        match(along_x(*rng.integers(0, 6, count)), rng.integers(0, 9, count), annotations[: 2 - number % 3])
        for number, count in enumerate(rng.integers(0, 12, scans))
    ]


@given(st.integers(0, 10**6), st.integers(1, 9))
def test_the_curve_is_the_best_that_any_threshold_gives(seed, scans):
    froc = Froc(random_outcomes(seed, scans))
    points = [froc.at_threshold(score) for score in range(10)]
    for rate in RATES:
        best = max(found / lesions for found, lesions, false in points if false <= rate * scans)
        assert froc.sensitivity_at(rate) == pytest.approx(best)


def test_intervals_narrow_with_more_scans_and_a_paired_difference_cancels():
    few, many = (Froc(random_outcomes(0, 12) * copies) for copies in (1, 16))
    (value, low, high), narrow = few.cpm_interval(), many.cpm_interval()
    assert low < narrow.low < value < narrow.high < high and value == pytest.approx(few.cpm)
    assert few.cpm_interval(minus=few) == (0, 0, 0)
    assert few.interval_at(2).value == few.sensitivity_at(2)


def test_clean_scans_have_no_sensitivity():
    assert np.isnan(Froc([match(along_x(0), [1], [])] * 2).cpm_interval()).all()
