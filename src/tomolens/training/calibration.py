"""Turning a network's logits into the log odds of a lesion."""

from tomolens.core.arrays import Array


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
