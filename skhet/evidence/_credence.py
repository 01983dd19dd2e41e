"""Tests that tell real evidence from chance, before the gate weighs it.

A source is tested on its own labels, and on the target's. A teacher and guesses are
tested with no label: the features can predict a model that sees the classes, and they
cannot predict chance.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import expit

from skhet._constants import N_FOLDS
from skhet.evidence._experts import Expert
from skhet.evidence._learners import learning_experts
from skhet.evidence._task import Task, TrainingRows
from skhet.target._folds import deal_folds

# One-sided, at 5%.
_CRITICAL_VALUE = 1.645
# The skill assumed of a source that cannot be cross-validated, as it has one row a
# class, such as a description of each.
_UNTESTED_SKILL = 0.2
# Bounds on the correlation that a source must exceed. A huge source would otherwise
# pass on a trace of one, and a tiny source that gets everything right must still pass.
_MIN_THRESHOLD = 0.05
_MAX_THRESHOLD = 0.75
# The odds that a source is sound, before any label is seen.
_PRIOR_ODDS = 4.0
# The same, against a swap of just two of its classes.
_PRIOR_ODDS_OF_ONE_SWAP = 10.0
_CROSS_FOLDS = 3
# The prior on a real correlation is uniform from 0 to this.
_MAX_CORRELATION = 0.8
# The probability is cubed and the floor is low, as a useless model must cost nothing.
_CREDENCE_POWER = 3
_LEAST_CREDENCE = 0.001
MIN_TESTED_ROWS = 6
MAX_TESTED_ROWS = 1000


def correlation(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Return the correlation of two matrices, and its standard error under chance.

    Each column is centred, so class sizes do not count.
    """
    scores = scores - scores.mean(axis=0)
    truth = truth - truth.mean(axis=0)
    lengths = np.linalg.norm(scores) * np.linalg.norm(truth)
    if lengths < 1e-9:
        return 0.0, 1.0
    variance = np.vdot(scores.T @ scores, truth.T @ truth) / (len(truth) - 1)
    return float(np.vdot(scores, truth) / lengths), float(np.sqrt(variance) / lengths)


def skill(held_out: np.ndarray, truth: np.ndarray) -> float:
    """Return the correlation of cross-validated scores, or 0 if chance explains it."""
    observed, error = correlation(held_out, truth)
    # Each row both trains and tests, which doubles the variance.
    threshold = _CRITICAL_VALUE * np.sqrt(2) * error
    threshold = np.clip(threshold, _MIN_THRESHOLD, _MAX_THRESHOLD)
    return observed if observed > threshold else 0.0


def self_test(
    codes: np.ndarray,
    n_classes: int,
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> float:
    """Return the `skill` of `predict(train, test)` on a source's own labels.

    Shuffled labels and noise seldom pass, and no label of the target is needed.
    """
    if np.bincount(codes).max() == 1:
        return _UNTESTED_SKILL
    # A class's only row is tested too: nothing shows that its class can be found.
    folds = deal_folds(codes, N_FOLDS, restart=True).clip(min=0)
    scores = np.zeros((len(codes), n_classes))
    for fold in np.unique(folds):
        scores[folds == fold] = predict(folds != fold, folds == fold)
    return skill(scores, np.eye(n_classes)[codes])


def is_contradicted(scores: np.ndarray, truth: np.ndarray, expected: float) -> bool:
    """Tell whether the labels make swapped classes likelier than sound ones.

    `expected` is the correlation that sound scores would have with the `truth`.
    """
    seen = truth.any(axis=0)
    if seen.sum() < 2 or expected == 0:
        return False
    among_seen = scores[:, seen] - scores[:, seen].mean(axis=1, keepdims=True)
    observed, error = correlation(among_seen, 1.0 * truth[:, seen])
    # Labels that are nearly all of one class correlate less with anything.
    evenness = truth[:, seen].var(axis=0).sum() / (1 - 1 / seen.sum())
    if_sound = expected * np.sqrt(min(evenness, 1.0))
    if_swapped = -if_sound / (scores.shape[1] - 1)
    misfit = (observed - if_sound) ** 2 - (observed - if_swapped) ** 2
    return bool(misfit > 2 * error**2 * (1 - if_sound**2) * np.log(_PRIOR_ODDS))


def has_swapped_pair(logits: np.ndarray, truth: np.ndarray) -> bool:
    """Tell whether the labels are far likelier if some two classes trade names.

    The other classes are then sound, and hide the fault from `is_contradicted`.
    """
    totals = truth.T @ logits
    gains = totals - totals.diagonal()[:, None]
    # Each side must bear it out: a class that only leaks into another is no swap.
    both_sides = np.where((gains > 0) & (gains.T > 0), gains + gains.T, 0)
    n_pairs = len(totals) * (len(totals) - 1) / 2
    return bool(both_sides.max() > np.log(_PRIOR_ODDS_OF_ONE_SWAP * max(n_pairs, 1)))


def cross_fitted(
    task: Task, expert: Expert, rows: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Fit an expert to the `targets` of `rows`, and score all the task's rows.

    Each of `rows` is scored by the fold that left it out, and any other row by the mean
    of the folds. The scores are centred, and have a spread of 1.
    """
    folds = np.random.RandomState(0).permutation(len(rows)) % _CROSS_FOLDS
    training = TrainingRows(task.rows[rows], targets, np.ones(len(rows), np.float32))
    scorers = [expert.fit(training.take(folds != i)) for i in range(_CROSS_FOLDS)]
    by_fold = np.array([scorer(task.rows) for scorer in scorers])
    by_fold -= by_fold.mean(axis=1, keepdims=True)
    scores = by_fold.mean(axis=0)
    scores[rows] = by_fold[folds, rows]
    return scores / (task.family.root_mean_square(scores) or np.inf)


def cross_predicted(task: Task, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return `cross_fitted` scores of a kernel in each view, averaged."""
    scores = [
        cross_fitted(task, expert, rows, targets)
        for expert in learning_experts(task)
        if expert.kinds in {("kernel",), ("relevance",)}
    ]
    return np.mean(scores, axis=0)


def log_odds_of_real(
    scores: np.ndarray, targets: np.ndarray, *, are_fitted: bool
) -> float:
    """Return the log odds that the correlation of two matrices is beyond chance.

    Under chance it is normal around 0. A real one is uniform up to _MAX_CORRELATION.
    `are_fitted` says that the scores were cross-fitted on these targets.
    """
    if len(targets) < 2:
        return 0.0
    observed, error = correlation(scores, targets)
    # In cross-fitting each row both trains and tests, which doubles the variance.
    error = max(error * np.sqrt(1 + are_fitted), 1e-6)
    if_real = stats.norm.logcdf(observed / error) - np.log(_MAX_CORRELATION)
    return float(if_real - stats.norm.logpdf(observed, scale=error))


def credence(log_odds: float) -> float:
    """Return the factor on the trust of evidence that has these odds of being real."""
    return max(float(expit(log_odds)) ** _CREDENCE_POWER, _LEAST_CREDENCE)
