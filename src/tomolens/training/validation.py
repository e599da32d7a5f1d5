"""Watching a run: its scores on held-out data, their calibration, and the ways in which training fails."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from tomolens.core.arrays import Array
from tomolens.core.errors import NotFiniteError, TomolensError
from tomolens.models.card import Decision, Score
from tomolens.models.runtime import Model


class TrainingFailed(TomolensError):
    """A run that cannot give a model. `kind` is "diverged" or "blank"."""

    def __init__(self, kind: str, evidence: str) -> None:
        what = "diverged" if kind == "diverged" else "collapsed to a blank output"
        super().__init__(f"Training {what}: {evidence}. No new model was written; try a lower rate.")
        self.kind = kind


@contextmanager
def watch_output(step: int) -> Iterator[None]:
    """Only the model's own failure ends a run. After another, such as a damaged file, the run can resume."""
    try:
        yield
    except NotFiniteError as error:
        raise TrainingFailed("diverged", f"its output is not finite at step {step}") from error


@dataclass(frozen=True)
class Check:
    """A look at a model on the way: `figures` for the run's curves, and a few words for its log."""

    figures: Mapping[str, float]
    summary: str


@dataclass(frozen=True)
class Verdict:
    """What the card of a finished model records, and a few words for the log.

    `merit` is the one figure, higher for a better model, by which fine-tuning must beat its start.
    """

    scores: list[Score]
    summary: str
    merit: float
    decision: Decision | None = None
    calibration: Mapping[str, float] = field(default_factory=dict)


class Validation(Protocol):
    def check(self, model: Model) -> Check:
        """Quick, as it runs several times in a run."""

    def conclude(self, model: Model) -> Verdict:
        """Raises `TrainingFailed` for a model that must not be used."""


def platt(
    logits: Array, positive: Array, fewest: int, weights: Array | None = None
) -> tuple[float, float] | None:
    """Platt's slope and bias. None with under `fewest` of either class, or if a higher logit is no better."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    if min(positive.sum(), (~positive).sum()) < fewest:
        return None
    fitted = LogisticRegression().fit(logits[:, None], positive, weights)
    slope = float(fitted.coef_[0, 0])
    return (slope, float(fitted.intercept_[0])) if slope > 0 else None
