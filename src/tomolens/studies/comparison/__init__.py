"""Methods scored against a reference: what `compare`, `evaluate`, `sweep` and `reproduce` share."""

from tomolens.studies.comparison.closeup import REFERENCE, Placement
from tomolens.studies.comparison.engine import Case, Method, compare_methods
from tomolens.studies.comparison.results import MEASURES, Comparison

__all__ = ["MEASURES", "REFERENCE", "Case", "Comparison", "Method", "Placement", "compare_methods"]
