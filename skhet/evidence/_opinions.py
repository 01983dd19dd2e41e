"""Asking each expert for its scores, and the statistics of them that the gate reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import entr, logit

from skhet._constants import (
    ENOUGH_HELD_OUT,
    N_FOLDS,
    PRIOR_ROWS,
    PSEUDO_COUNT,
    TAGS_PER_ROW,
)
from skhet.data._labels import NEVER_TESTED, deal_folds
from skhet.evidence._experts import Expert, smoothness
from skhet.evidence._gate import log_loss
from skhet.evidence._task import Task
from skhet.preparation._features import EMBEDDING, WORDS, sample_rows

# The factors on an expert's scores among which its best held-out likelihood is found.
_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
_MAX_ROWS = 1000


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


def describe_task(task: Task, experts: Sequence[Expert]) -> dict[str, np.ndarray]:
    """Return, for each expert, what describes the task and the view that it reads."""
    counts, views = task.counts, [expert.view for expert in experts]
    shares = (counts + 0.5) / (counts + 0.5).sum()
    described = {
        "constant": 1.0,
        "labels a class": np.log1p(min(counts.mean(), 300)) / 1.5 - 1.5,
        "no label": float(not counts.any()),
        "classes": np.log(min(task.n_classes, 150)) - 1.5,
        "imbalance": 4 * (1 - entr(shares).sum() / np.log(max(len(shares), 2))),
        "tags": float(task.are_tags),
        "graph": float(task.uses_graph),
        "words": [view.name == WORDS for view in views],
        "embedding": [view.name == EMBEDDING for view in views],
        "pool a class": np.log(np.clip(len(task.pool) / task.n_classes, 5, 200)) - 4,
        # An encoder that does not know the language tells the texts less apart.
        "embedding's share": [
            logit(np.clip(view.share, 0.1, 0.9)) - 1 if view.name == EMBEDDING else 0
            for view in views
        ],
        "support": [0 if e.support is None else 3 * e.support - 1.5 for e in experts],
        "other views": float(len(task.views) > 1),
        "dimensions": [np.log(min(view.n_dimensions, 200)) / 1.5 - 2 for view in views],
        "nearness": [np.log(np.clip(view.nearness, 0.1, 2)) + 0.5 for view in views],
    }
    return {name: np.zeros(len(experts)) + own for name, own in described.items()}


def describe_experts(
    task: Task, experts: Sequence[Expert], opinions: Opinions
) -> dict[str, np.ndarray]:
    """Return the statistics that mean the same for every kind of expert."""
    n_tested, truth = float(opinions.weights.sum()), opinions.truth
    # Both are shrunk toward 0 while the labels are few.
    correlations = _correlations(opinions.held_out, truth, opinions.weights)
    gains = likelihood_gains(opinions)
    baseline = log_loss(
        np.broadcast_to(opinions.prior, truth.shape), truth, opinions.are_tags
    )
    share = gains / (opinions.weights @ baseline + 5)

    own = opinions.scores[:, : len(task.positions)]
    rows = task.pool[sample_rows(len(task.pool), _MAX_ROWS)]
    smooth = np.zeros(len(experts))
    if task.uses_graph:
        pairs = zip(experts, own, strict=True)
        smooth += [
            smoothness(expert.view, scores, rows) - 0.6 for expert, scores in pairs
        ]
    unseen = np.concatenate([own[:, rows], opinions.held_out], axis=1)
    flat = unseen.reshape(len(experts), -1)
    flat = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9)
    likeness = flat @ flat.T
    origin = np.array(
        [str([e.view.name, *(e.keys if e.is_zero_shot else [])]) for e in experts]
    )
    is_other = origin[:, None] != origin
    peaks = unseen.max(axis=2).mean(axis=1) / np.sqrt(2 * np.log(task.n_classes + 1))
    is_learner = np.array([not expert.is_zero_shot for expert in experts])
    finite = np.where(np.isfinite(opinions.units), opinions.units, 0)
    spread = (
        finite.sum(axis=1)
        / np.maximum((finite > 0).sum(axis=1), 1)
        * np.sqrt(task.n_classes)
    )
    outside = (likeness * is_other).sum(axis=1) / np.maximum(is_other.sum(axis=1), 1)
    on_unseen_rows = {
        "smoothness": 3 * smooth,
        "agreement": 3 * (likeness.sum(axis=1) - 1) / max(len(experts) - 1, 1) - 2,
        "outside agreement": 3 * outside,
        "peakedness": 3 * (peaks - 0.8) if unseen.size else np.zeros(len(experts)),
        "spread": is_learner * (np.log(spread + 0.02) + 1),
        # Large differences between the classes' means are more often real.
        "skew": np.log(opinions.means.std(axis=1) + 0.1) + 1.5,
    }
    return {
        "correlation": 3 * correlations * reliability(n_tested),
        "gain": 3 * share,
        "odds": -np.log1p(-np.clip(share, 0, 0.98)),
        "shortfall": np.log1p(gains.max() - gains),
        "copies": np.log(np.maximum((likeness**2).sum(axis=1), 1)),
        "trust": np.log([expert.trust for expert in experts]),
        **{k: reliability(unseen.shape[1]) * v for k, v in on_unseen_rows.items()},
    }


def likelihood_gains(opinions: Opinions) -> np.ndarray:
    """Return the held-out log likelihood that each expert adds to the class counts."""
    truth, are_tags = opinions.truth, opinions.are_tags
    losses = np.array(
        [
            log_loss(
                factor * opinions.held_out + opinions.prior.astype("f4"),
                truth,
                are_tags,
            )
            @ opinions.weights
            for factor in (0, *_FACTORS)
        ]
    )
    return losses[0] - losses[1:].min(axis=0)


def _correlations(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if not len(truth):
        return np.zeros(len(scores))
    centred = truth - np.average(truth, axis=0, weights=weights)
    products = np.tensordot(scores, centred * weights[:, None], axes=2)
    lengths = np.sqrt(
        ((scores**2).sum(axis=2) @ weights) * (weights @ centred**2).sum()
    )
    return products / (lengths + 1e-6)
