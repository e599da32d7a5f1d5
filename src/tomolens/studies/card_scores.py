"""Several models' `Score`s side by side, where a model may lack some."""

from collections.abc import Iterable, Sequence

from tomolens.models.card import Score


def columns_of(models: Iterable[Sequence[Score]]) -> list[str]:
    return list(dict.fromkeys(_heading(score) for scores in models for score in scores))


def values_of(scores: Sequence[Score], columns: Sequence[str]) -> list[float | None]:
    values = {_heading(score): score.value for score in scores}
    return [values.get(column) for column in columns]


def methods_of(models: Iterable[Sequence[Score]]) -> str:
    """How they were measured, with each sentence once."""
    return " ".join(dict.fromkeys(score.method for scores in models for score in scores))


def _heading(score: Score) -> str:
    return f"{score.name} ({score.unit})" if score.unit else score.name
