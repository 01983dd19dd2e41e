"""A test of another model that needs no label: can the features predict what it says?

They cannot predict chance, and they can predict a model that sees the classes.
"""

import numpy as np
from scipy import stats
from scipy.special import expit

from skhet.evidence._experts import Expert
from skhet.evidence._source_tests import correlation
from skhet.evidence._task import Labels, Task
from skhet.evidence._votes import spread

N_FOLDS = 3
# Before it is seen, a real correlation is as likely anywhere from 0 to this.
_MAX_CORRELATION = 0.8
_LEAST = 0.002


def cross_fitted(
    task: Task, expert: Expert, rows: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Fit on the `targets` of some rows, and score each row without its own."""
    folds = np.random.RandomState(0).permutation(len(rows)) % N_FOLDS
    labels = Labels(task.rows[rows], targets, np.ones(len(rows), dtype=np.float32))
    parts = np.array(
        [expert.fit(labels.take(folds != i))(task.rows) for i in range(N_FOLDS)]
    )
    parts -= parts.mean(axis=1, keepdims=True)
    scores = parts.mean(axis=0)
    scores[rows] = parts[folds, rows]
    return scores / (spread(scores, task.are_tags) or np.inf)


def log_odds_of_real(
    scores: np.ndarray, targets: np.ndarray, *, are_fitted: bool
) -> float:
    """Return the log odds that the correlation of two matrices is beyond chance."""
    if len(targets) < 2:
        return 0.0
    found, error = correlation(scores, targets)
    # In cross-fitting each row both trains and tests, which doubles the variance.
    error = max(error * np.sqrt(1 + are_fitted), 1e-6)
    if_real = stats.norm.logcdf(found / error) - np.log(_MAX_CORRELATION)
    return float(if_real - stats.norm.logpdf(found, scale=error))


def credence(log_odds: float) -> float:
    """Return a factor on trust. It is low, as a useless model must cost nothing."""
    return max(float(expit(log_odds)) ** 2, _LEAST)
