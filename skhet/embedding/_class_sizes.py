"""Making a trained model follow `class_prior`, by a shift of each class's logits."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from skhet.data._rows import sample_rows
from skhet.embedding._fitted import FittedClassifier
from skhet.evidence._task import LabelSpace
from skhet.reading._features import Features
from skhet.target._family import Family
from skhet.target._target import Target

# The mean probabilities are taken over at most this many rows.
_MAX_ROWS = 2000
# The assumed relative error of a stated share.
_ROUGHNESS = 0.25
# The prior deviation of a class's shift from the one that Bayes' rule gives.
_SHIFT_SPREAD = 1.0
# With no label, the logits are divided by 1 plus this times the most that a class's
# share rises.
_SOFTENING = 1.5
# At this many labels a class, the softening is halved.
_SOFTENING_WORTH = 32
# Shares and weights are kept this far from 0 and 1, so that their logits are finite.
_FLOOR = 1e-12


def with_class_prior(
    model: FittedClassifier,
    features: Features,
    labels: LabelSpace,
    stated: np.ndarray,
    class_weight: np.ndarray | str,
) -> FittedClassifier:
    """Return the model for classes with these shares, and then with these weights.

    `features` are those of all rows of `fit`. `stated` is NaN where a share is open.
    """
    target = labels.target
    family = target.family
    pool = np.flatnonzero(target.is_pool)
    rows = pool if pool.size else target.labelled
    rows = rows[sample_rows(len(rows), _MAX_ROWS)]
    scores = model.scores(labels.beside(features[rows], rows))

    learnt_logits = family.prior_logits(_label_counts(target), len(target.labelled))
    learnt = family.probabilities(learnt_logits)
    shares = family.filled_shares(stated, learnt).clip(_FLOOR, 1 - _FLOOR)
    shifts = family.logits(shares) - learnt_logits
    calibration = model.calibration
    if pool.size:
        factor = calibration.inverse_temperature / _softening(shares, learnt, target)
        calibration = replace(calibration, inverse_temperature=factor)
    logits = calibration.logits(scores.astype(float))
    if pool.size:
        is_stated = ~np.isnan(stated)
        shifts += _shifts_for_pool(logits + shifts, rows, shares, is_stated, target)

    if isinstance(class_weight, str):
        found = family.probabilities(logits + shifts).mean(axis=0)
        sizes = family.filled_shares(stated, found)
        class_weight = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    shifts += np.log(np.maximum(class_weight, _FLOOR))
    shifts = family.contrasts(shifts)

    # A tag is predicted where its score is above 0, so the scores take the threshold.
    threshold = family.threshold(logits + shifts)
    shifts += calibration.offset - threshold
    score_shifts = shifts / calibration.inverse_temperature
    return replace(
        model,
        calibration=replace(calibration, offset=threshold),
        score_shifts=score_shifts.astype(scores.dtype),
    )


def matching_shifts(
    logits: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    penalties: np.ndarray,
    is_free: np.ndarray,
    family: Family,
) -> np.ndarray:
    """Return the shifts b that bring the rows' mean probabilities close to `shares`.

    They minimise ``weights @ log_loss(logits + b, shares) + penalties @ b**2 / 2``,
    which is convex, and are 0 outside `is_free`. The weights sum to 1. At the minimum,
    a class's mean probability misses its share by its penalty times its shift.
    """
    # In these units the curvature is alike for rare classes and common ones.
    units = is_free / np.sqrt(shares * (1 - shares) + penalties)

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        shifts = units * point
        shifted = logits + shifts
        loss = weights @ family.log_loss(shifted, shares) + penalties @ shifts**2 / 2
        excess = weights @ family.probabilities(shifted) - shares
        return loss, units * (excess + penalties * shifts)

    start = np.zeros(len(shares))
    return units * minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x


def _label_counts(target: Target) -> np.ndarray:
    """Return each class's number of labels, where a row of mean weight counts as 1."""
    counts = target.counts(target.labelled)
    if not target.labelled.size:
        return counts
    return counts / target.weights[target.labelled].mean()


def _softening(shares: np.ndarray, learnt: np.ndarray, target: Target) -> float:
    """Return the temperature for the logits, given how far the prior moves the shares.

    The further it moves the boundary from where a few labels put it, the less those
    labels say of the rows there. A higher temperature then favours the commonest class.
    """
    if not target.family.is_exclusive:
        # The divisor is common to all tags, and those left out must not change.
        return 1.0
    n_per_class = len(target.labelled) / len(shares)
    doubt = _SOFTENING_WORTH / (_SOFTENING_WORTH + n_per_class)
    return 1 + _SOFTENING * doubt * float(np.max(shares - learnt))


def _shifts_for_pool(
    logits: np.ndarray,
    rows: np.ndarray,
    shares: np.ndarray,
    is_stated: np.ndarray,
    target: Target,
) -> np.ndarray:
    """Return further shifts that bring the pool's predicted shares near the stated.

    `logits` are those of the pool's `rows`, already shifted by Bayes' rule.
    """
    weights = target.weights[rows] / target.weights[rows].sum()
    expected = weights @ target.family.probabilities(logits)
    wanted = _shares_of_pool(shares, expected, target)
    penalties = _penalties(shares, int(target.is_pool.sum()))
    return matching_shifts(logits, weights, wanted, penalties, is_stated, target.family)


def _shares_of_pool(
    shares: np.ndarray, expected: np.ndarray, target: Target
) -> np.ndarray:
    """Return the pool's shares that fit the stated ones and lie closest to `expected`.

    The labelled rows may have been collected apart, so that the pool has the stated
    shares. Or they were taken out of it, as a learner's are, and it has what is left.
    """
    n_pool = np.count_nonzero(target.is_pool)
    n_rows = n_pool + len(target.labelled)
    taken = target.matrix[target.labelled].sum(axis=0)
    left = np.clip((n_rows * shares - taken) / n_pool, 0, 1)
    closest = expected.clip(np.minimum(shares, left), np.maximum(shares, left))
    return target.family.normalised_shares(closest)


def _penalties(shares: np.ndarray, n_pool: int) -> np.ndarray:
    """Return the ridge penalty on each class's further shift.

    It is the variance of the class's share of the pool: the stated share is rough, and
    a small pool differs from it by chance. So rows that the model is sure of are not
    forced into a class to fill its share.
    """
    return (_ROUGHNESS**2 * shares * (1 - shares) + 1 / n_pool) / _SHIFT_SPREAD**2
