"""Each boundary of Lung-RADS v2022, from both sides."""

from dataclasses import replace

import pytest

from tomolens.core.findings import Finding
from tomolens.tasks.nodules.lung_rads import rate_nodule, rate_scan


def nodule(kind, size_mm, solid_mm=None, **fields):
    finding = Finding(1, "nodule", (0, 0, 0), size_mm + 2, 0.9, 100.0, 0.0, type=kind)
    return replace(finding, mean_diameter_mm=size_mm, solid_diameter_mm=solid_mm, **fields)


@pytest.mark.parametrize(
    ("kind", "new", "bound_mm", "below", "at"),
    [
        ("solid", False, 6, "2", "3"),
        ("solid", False, 8, "3", "4A"),
        ("solid", False, 15, "4A", "4B"),
        ("solid", True, 4, "2", "3"),
        ("solid", True, 6, "3", "4A"),
        ("solid", True, 8, "4A", "4B"),
        ("part-solid", False, 6, "2", "3"),
        ("part-solid", True, 6, "3", "4A"),
        ("ground-glass", False, 30, "2", "3"),
        ("ground-glass", True, 30, "2", "3"),
        ("calcified", False, 15, "1", "1"),
    ],
)
def test_bounds_of_size(kind, new, bound_mm, below, at):
    sizes_mm = (bound_mm - 0.1, bound_mm - 0.04, bound_mm)
    assert [rate_nodule(nodule(kind, mm, 2.0), new=new).category for mm in sizes_mm] == [below, at, at]


@pytest.mark.parametrize(
    ("new", "bound_mm", "below", "at"), [(False, 6, "3", "4A"), (False, 8, "4A", "4B"), (True, 4, "4A", "4B")]
)
def test_bounds_of_the_solid_part(new, bound_mm, below, at):
    ratings = [rate_nodule(nodule("part-solid", 20, mm), new=new) for mm in (bound_mm - 0.1, bound_mm)]
    assert [one.category for one in ratings] == [below, at]


@pytest.mark.parametrize(
    ("before", "now", "days", "category"),
    [
        (("solid", 4.0), ("solid", 5.5), 365, "2"),
        (("solid", 4.0), ("solid", 5.6), 365, "4A"),
        (("solid", 6.0), ("solid", 7.9), 365, "4A"),
        (("solid", 6.0), ("solid", 8.0), 365, "4B"),
        (("solid", 5.8), ("solid", 6.0), 365, "3"),
        (("solid", 7.0), ("solid", 7.0), 167, "3"),
        (("solid", 7.0), ("solid", 7.0), 168, "2"),
        (("solid", 7.0), ("solid", 7.0), None, "3"),
        (("solid", 10.0), ("solid", 10.0), 76, "4A"),
        (("solid", 10.0), ("solid", 9.0), 77, "3"),
        (("solid", 20.0), ("solid", 20.0), 365, "4B"),
        (("part-solid", 12, 2.0), ("part-solid", 12, 3.5), 30, "3"),
        (("part-solid", 12, 2.0), ("part-solid", 12, 3.9), 30, "4A"),
        (("part-solid", 12, 2.0), ("part-solid", 12, 4.0), 30, "4B"),
        (("ground-glass", 12, 0.0), ("part-solid", 12, 1.4), 365, "4A"),
        (("ground-glass", 12, 0.0), ("ground-glass", 20, 0.0), 365, "2"),
        (("ground-glass", 32, 0.0), ("ground-glass", 33, 0.0), 365, "2"),
        (("ground-glass", 29, 0.0), ("ground-glass", 30, 0.0), 365, "3"),
    ],
)
def test_a_later_visit(before, now, days, category):
    assert rate_nodule(nodule(*now), nodule(*before), days).category == category


def test_a_stable_nodule_steps_down_from_the_category_that_it_had_reached():
    assert rate_nodule(nodule("solid", 10), nodule("solid", 10, lung_rads="3"), 183).category == "2"


def test_the_rule_is_stated():
    assert rate_nodule(nodule("solid", 7)) == ("3", "solid nodule of 6 to under 8 mm")


def test_a_scan_takes_its_worst_nodule_unless_coverage_is_partial():
    findings = [nodule("solid", 5, lung_rads="2"), nodule("solid", 9, label=2, lung_rads="4A")]
    assert rate_scan(findings).category == "4A" and "nodule 2" in rate_scan(findings).rule
    assert rate_scan([]).category == "1"
    assert rate_scan([], partial_coverage=True).category == "0"
    assert rate_scan(findings, partial_coverage=True).category == "0"
    assert "4A" in rate_scan(findings, partial_coverage=True).rule
