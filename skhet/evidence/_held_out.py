"""Kernel ridge regression's held-out predictions, in closed form."""

import numpy as np
from scipy import linalg

from skhet.data._folds import NEVER_TESTED

N_FOLDS = 5


def held_out_ridge(
    covariance: np.ndarray, targets: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Predict each of the first rows without its fold; NEVER_TESTED ones get 0."""
    inverse = linalg.inv(covariance)
    dual_coef, scores = inverse @ targets, np.zeros((len(folds), targets.shape[1]))
    for fold in np.unique(folds[folds != NEVER_TESTED]):
        test = np.flatnonzero(folds == fold)
        residuals = np.linalg.solve(inverse[np.ix_(test, test)], dual_coef[test])
        scores[test] = targets[test] - residuals
    return scores
