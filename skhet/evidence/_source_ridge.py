"""The classifier that a source's dense rows are given."""

import numpy as np
from sklearn.linear_model import Ridge

from skhet.evidence._ridge import balanced
from skhet.evidence._source_tests import self_test


def fit_source_ridge(
    rows: np.ndarray, codes: np.ndarray, n_classes: int, penalty: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the coefficients, the intercept and the skill of ridge on the classes.

    The classes count alike, as their sizes in the source say little of the target.
    `penalty` is relative to the rows' total variance.
    """
    rows = rows.astype(float)
    indicators = np.eye(n_classes)[codes]
    alpha = penalty * (rows.var(axis=0).sum() or 1.0)

    def fit(train: np.ndarray | slice) -> Ridge:
        weights = balanced(codes[train], np.ones(len(codes))[train])
        return Ridge(alpha).fit(rows[train], indicators[train], weights)

    skill = self_test(
        codes, n_classes, lambda train, test: fit(train).predict(rows[test])
    )
    ridge = fit(slice(None))
    offsets = nearest_mean_offsets(ridge.predict(rows), codes)
    return ridge.coef_.T, ridge.intercept_ + offsets, skill


def nearest_mean_offsets(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return what moves the borders to halfway between the classes' means.

    Least squares gives a class that lies between two others a nearly flat score, which
    seldom wins. This is the term that discriminant analysis adds.
    """
    counts = np.bincount(codes, minlength=scores.shape[1])
    totals = np.bincount(codes, scores[np.arange(len(codes)), codes], len(counts))
    means = totals / counts.clip(min=1)
    return np.where(counts > 0, means[counts > 0].mean() - means, 0) / 2
