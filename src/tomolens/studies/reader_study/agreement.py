"""How far two readers agree on an ordered scale."""

from collections.abc import Sequence

import numpy as np


def quadratic_kappa(first: Sequence[int], second: Sequence[int]) -> float:
    """Cohen's kappa with quadratic weights (Psychol Bull 70:213, 1968); NaN if all grades are the same.

    It is 1 minus the mean squared difference over what it would be if the grades were paired by chance.
    """
    a, b = np.asarray(first, float), np.asarray(second, float)
    by_chance = a.var() + b.var() + (a.mean() - b.mean()) ** 2
    return float(1 - np.mean((a - b) ** 2) / by_chance) if by_chance else float("nan")
