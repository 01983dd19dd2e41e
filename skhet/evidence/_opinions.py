"""Asking each expert for its scores, and putting them on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skhet._constants import ENOUGH_HELD_OUT, N_FOLDS, PRIOR_ROWS
from skhet.evidence._experts import Expert
from skhet.evidence._task import Task, TrainingRows
from skhet.target._family import Family
from skhet.target._folds import NEVER_TESTED


@dataclass(frozen=True)
class Opinions:
    """The experts' scores, each centred and with a spread of 1 on unseen rows."""

    scores: np.ndarray  # (n_experts, n_rows, n_classes)
    held_out: np.ndarray  # (n_experts, n_tested, n_classes)
    means: np.ndarray  # (n_experts, n_classes): what centring took off
    leanings: np.ndarray  # (n_experts, n_classes)
    units: np.ndarray  # (n_experts, n_classes): what the scores were divided by
    truth: np.ndarray  # (n_tested, n_classes)
    weights: np.ndarray  # (n_tested,)
    prior: np.ndarray  # (n_classes,): the logits that the labels' counts give
    is_left_out: np.ndarray  # (n_classes,): see `Task.is_left_out`
    family: Family


class _Fold(NamedTuple):
    """One round of cross-validation."""

    is_test: np.ndarray  # among the tested labels
    test: sparse.csr_matrix
    train: TrainingRows


def ask_experts(
    task: Task, experts: Sequence[Expert], mixing: sparse.csr_matrix
) -> Opinions:
    """Score the rows of `mixing`, the task's own being first, and cross-validate."""
    tested, folds = _cross_validation(task)
    is_in_a_fold = np.zeros(len(tested), dtype=bool)
    for fold in folds:
        is_in_a_fold |= fold.is_test

    n_experts = len(experts)
    scores = np.empty((n_experts, mixing.shape[0], task.n_classes), dtype=np.float32)
    held_out = np.zeros((n_experts, len(tested), task.n_classes), dtype=np.float32)
    means = np.zeros((n_experts, task.n_classes), dtype=np.float32)
    leanings = np.zeros_like(means)
    units = np.zeros_like(means)
    for i, expert in enumerate(experts):
        scores[i] = expert.fit(task.given)(mixing)
        if expert.learns:
            is_scored = is_in_a_fold
            for fold in folds:
                held_out[i, fold.is_test] = expert.fit(fold.train)(fold.test)
        else:
            is_scored = np.ones_like(is_in_a_fold)
            held_out[i] = scores[i, task.labelled[tested]]
        means[i], units[i] = _standardise_in_place(
            task, expert, scores[i], held_out[i], is_scored
        )
        if expert.leaning is not None:
            leanings[i] = task.family.contrasts(expert.leaning)
    for array in (scores, held_out):
        _fill_unlabelled_classes(task, experts, array)
    counts = np.where(task.is_left_out, task.counts.max(), task.counts)
    return Opinions(
        scores,
        held_out,
        means,
        leanings,
        units,
        truth=task.given.indicators[tested],
        weights=task.given.weights[tested],
        prior=task.family.prior_logits(counts, len(task.labelled)),
        is_left_out=task.is_left_out,
        family=task.family,
    )


def reliability(n_rows: float) -> float:
    """Return the factor that shrinks a statistic of this many rows toward 0."""
    return n_rows / (n_rows + PRIOR_ROWS)


def _cross_validation(task: Task) -> tuple[np.ndarray, list[_Fold]]:
    """Return the positions of the labels that the experts are tested on, and the folds.

    A class's only label is in no fold, so it tests only the experts that do not learn.
    """
    numbers = _fold_numbers(task)
    tested = np.flatnonzero(numbers < N_FOLDS)
    folds = []
    for number in np.setdiff1d(numbers[tested], NEVER_TESTED):
        is_test = numbers == number
        test = task.given.mixing[is_test]
        folds.append(_Fold(is_test[tested], test, task.given.take(~is_test)))
    return tested, folds


def _fold_numbers(task: Task) -> np.ndarray:
    """Return each label's fold, or N_FOLDS for those that need not be tested.

    Every fold takes rows from all classes alike. Leaving out one row at a time would
    weaken only the true class, which at two labels a class halves its score.
    """
    n_labels = len(task.labelled)
    if n_labels < 2:
        return np.full(n_labels, NEVER_TESTED)
    folds = task.family.evidence_folds(task.codes, N_FOLDS)
    n_held_out = np.cumsum(np.bincount(folds[folds != NEVER_TESTED], minlength=1))
    last_needed = np.searchsorted(n_held_out, ENOUGH_HELD_OUT)
    return np.where(folds > last_needed, N_FOLDS, folds)


def _standardise_in_place(
    task: Task,
    expert: Expert,
    scores: np.ndarray,
    held_out: np.ndarray,
    is_scored: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Centre and scale one expert's scores by those of the rows that it has not seen.

    Return the means that were taken off, in the new units, and the units. Only the
    rows of `held_out` that are `is_scored` hold scores, and the others stay at 0.
    """
    unseen = np.vstack([scores[task.pool], held_out[is_scored]])
    # So few rows need the fitted ones beside them to show a scale.
    if len(unseen) < 2 * task.n_classes:
        unseen = np.vstack([unseen, scores[task.labelled]])
    is_known = (task.counts > 0) | expert.is_zero_shot
    # The mean of a few rows says more of their classes than of the expert.
    centre = reliability(len(unseen)) * unseen.mean(axis=0)
    units = np.zeros(task.n_classes, dtype=np.float32)
    units[is_known] = task.family.score_units(unseen[:, is_known], centre[is_known])
    is_silent = (units <= 1e-5) | (task.family.column_deviations(unseen) <= 1e-5)
    units[is_silent] = np.inf

    for values in (scores, held_out):
        values -= centre
        values /= units
    held_out[~is_scored] = 0
    means = centre / units
    for values in (scores, held_out, means[None]):
        values[:, is_known] = task.family.contrasts(values[:, is_known])
    return means, units


def _fill_unlabelled_classes(
    task: Task, experts: Sequence[Expert], scores: np.ndarray
) -> None:
    """Fill in the scores of unlabelled classes, for the experts that need labels.

    They get the zero-shot experts' mean, weighted by trust. `scores` changes in place.
    """
    trust = np.array([expert.is_zero_shot * expert.trust for expert in experts])
    unlabelled = np.flatnonzero(task.counts == 0)
    if not (trust.any() and unlabelled.size):
        return
    guide = np.tensordot(trust / trust.sum(), scores[:, :, unlabelled], axes=1)
    for i in np.flatnonzero(trust == 0):
        scores[i][:, unlabelled] = guide
