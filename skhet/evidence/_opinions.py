"""Asking each expert for its scores, held out and on the pool, on one common scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skhet._constants import (
    ENOUGH_HELD_OUT,
    N_FOLDS,
    PRIOR_ROWS,
    PSEUDO_COUNT,
    TAGS_PER_ROW,
)
from skhet.data._labels import NEVER_TESTED, deal_folds
from skhet.evidence._experts import Expert
from skhet.evidence._task import Task


@dataclass(frozen=True)
class Opinions:
    """The experts' scores, each centred and with a spread of 1 on unseen rows."""

    scores: np.ndarray  # (n_experts, n_rows, n_classes)
    held_out: np.ndarray  # (n_experts, n_tested, n_classes)
    means: np.ndarray  # (n_experts, n_classes): what centring took off
    units: np.ndarray  # (n_experts, n_classes): what the scores were divided by
    truth: np.ndarray  # (n_tested, n_classes)
    weights: np.ndarray  # (n_tested,)
    prior: np.ndarray  # (n_classes,): the logits that the labels' counts give
    are_tags: bool


def ask(task: Task, experts: Sequence[Expert], rows: sparse.csr_matrix) -> Opinions:
    """Score `rows`, which begin with the task's own, and cross-validate."""
    given, folds = task.given, _folds(task)
    tested = np.flatnonzero(folds < N_FOLDS)
    folds = folds[tested]
    splits = [
        (
            folds == fold,
            given.take(np.setdiff1d(np.arange(len(task.codes)), tested[folds == fold])),
        )
        for fold in np.unique(folds[folds != NEVER_TESTED])
    ]
    tested_rows = given.rows[tested]
    scores = np.empty((len(experts), rows.shape[0], task.n_classes), dtype=np.float32)
    held_out = np.zeros((len(experts), len(tested), task.n_classes), dtype=np.float32)
    means, units = np.zeros((2, len(experts), task.n_classes), dtype=np.float32)
    for i, expert in enumerate(experts):
        scores[i] = expert.fit(given)(rows)
        is_scored = (folds != NEVER_TESTED) | (not expert.learns)
        if expert.learns:
            for is_test, rest in splits:
                held_out[i, is_test] = expert.fit(rest)(tested_rows[is_test])
        else:
            held_out[i] = scores[i, task.labelled[tested]]
        unseen = np.vstack([scores[i, task.pool], held_out[i, is_scored]])
        # So few rows need the fitted ones beside them to show a scale.
        if len(unseen) < 2 * task.n_classes:
            unseen = np.vstack([unseen, scores[i, task.labelled]])
        known = (task.counts > 0) | expert.is_zero_shot
        centre, units[i] = _standardisation(unseen, known, task.are_tags)
        for values in (scores[i], held_out[i]):
            values -= centre
            values /= units[i]
        held_out[i, ~is_scored] = 0
        means[i] = centre / units[i]
        if not task.are_tags:
            for values in (scores[i], held_out[i], means[i, None]):
                values -= values[:, known].mean(axis=1, keepdims=True) * known
    _fill_unlabelled_classes(task, experts, [scores, held_out])
    truth, weights = given.indicators[tested], given.weights[tested]
    return Opinions(
        scores, held_out, means, units, truth, weights, _prior(task), task.are_tags
    )


def reliability(n_rows: float) -> float:
    """Return the factor that shrinks a statistic of this many rows toward 0."""
    return n_rows / (n_rows + PRIOR_ROWS)


def _folds(task: Task) -> np.ndarray:
    """Return each label's fold, or N_FOLDS for those that need not be tested.

    Every fold takes rows from all classes alike. Leaving out one row at a time would
    weaken only the true class, which at two labels a class halves its score.
    """
    if len(task.codes) < 2:
        return np.full(len(task.codes), NEVER_TESTED)
    if task.are_tags:
        folds = np.arange(len(task.codes)) % N_FOLDS
    else:
        folds = deal_folds(task.codes, N_FOLDS, restart=True)
    sizes = np.cumsum(np.bincount(folds[folds != NEVER_TESTED], minlength=1))
    return np.where(folds > np.searchsorted(sizes, ENOUGH_HELD_OUT), N_FOLDS, folds)


def _standardisation(
    scores: np.ndarray, known: np.ndarray, are_tags: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's centre and unit. A silent column's unit is infinite."""
    # The mean of a few rows says more of their classes than of the expert.
    centre = reliability(len(scores)) * scores.mean(axis=0)
    centred = (scores - centre)[:, known]
    units = np.zeros(len(centre))
    if are_tags:
        units[known] = np.sqrt(np.mean(centred**2, axis=0))
    else:
        units[known] = np.sqrt(centred.var(axis=1).mean())
    varies = scores.std(axis=0) if are_tags else scores.std(axis=0).max()
    return centre, np.where((units > 1e-5) & (varies > 1e-5), units, np.inf)


def _fill_unlabelled_classes(
    task: Task, experts: Sequence[Expert], arrays: Sequence[np.ndarray]
) -> None:
    """Let the experts that need labels follow the others, for a class with none."""
    trust = np.array([expert.is_zero_shot * expert.trust for expert in experts])
    unlabelled = np.flatnonzero(task.counts == 0)
    if not (trust.any() and unlabelled.size):
        return
    for scores in arrays:
        guide = np.tensordot(trust / trust.sum(), scores[:, :, unlabelled], axes=1)
        for i in np.flatnonzero(trust == 0):
            scores[i][:, unlabelled] = guide


def _prior(task: Task) -> np.ndarray:
    """Return the logits of the class sizes that the labels suggest.

    A class with no label is taken to be as common as the rarest labelled one. It may
    have been added by name, and must not fade as the others gain labels. Neither of
    two classes was added, so there the lack of labels shows that a class is rare.
    """
    counts = task.counts
    if task.are_tags:
        odds = TAGS_PER_ROW / (task.n_classes + 2 * TAGS_PER_ROW)
        return np.log((counts + 0.5) / (len(task.codes) - counts + 0.5 / odds))
    floor = min(counts[counts > 0], default=0) if len(counts) > 2 else 0
    logits = np.log(np.maximum(counts, floor) + PSEUDO_COUNT)
    return logits - logits.mean()
