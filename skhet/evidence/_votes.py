"""Experts from scores that need no label: as they are, smoothed, and self-trained."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skhet._constants import (
    PENALTIES,
    PROTOTYPE_WORTH,
    SCORE_DIFFUSION,
)
from skhet.evidence._experts import (
    Expert,
    Fit,
    FixedScores,
    Scorer,
    smoothness,
    varying_classes,
)
from skhet.evidence._learners import fit_diffused, fit_linear, fit_nearest_mean
from skhet.evidence._task import Task, TrainingRows
from skhet.preparation._views import diffuse
from skhet.reading._features import Features, LinearMap

_SMOOTHED_VOTE = "smoothed vote"


def vote_experts(
    task: Task, votes: LinearMap, kinds: tuple[str, ...], key: str, trust: float
) -> list[Expert]:
    """Return a linear map of the rows as an expert, and then its smoothed form.

    A map that gives every row the same scores is no expert.
    """
    view = task.view_of(votes.columns)
    scores = votes(task.features)
    means = scores.mean(axis=0)
    centred = scores - means
    unit = task.family.root_mean_square(centred)
    if not unit:
        return []
    plain = Expert(
        (*kinds, "vote"),
        view,
        FixedScores(scores / unit),
        keys={key: 1.0},
        finds=varying_classes(scores),
        trust=trust,
        support=smoothness(view, centred, task.pool) if task.uses_graph else None,
        linear=LinearMap(votes.columns, votes.coef / unit, votes.intercept / unit),
    )
    if not task.spreads_classes:
        return [plain]
    smoothed = diffuse(view.steps, centred, *SCORE_DIFFUSION)
    smoothed /= task.family.root_mean_square(smoothed) or 1
    fit = FixedScores(smoothed + means / unit)
    return [plain, replace(plain, kinds=(*kinds, _SMOOTHED_VOTE), fit=fit, linear=None)]


def self_trainers(task: Task, votes: Sequence[Expert]) -> Iterator[Expert]:
    """Yield self-trained experts, which also learn from the votes' surest pool rows.

    The votes of all views are summed, so what one view finds teaches the others too.
    The rows are chosen without the labels, so these can still be held out.
    """
    votes = [vote for vote in votes if _SMOOTHED_VOTE in vote.kinds] or votes
    if not (votes and task.pool.size):
        return
    trusts = np.array([vote.trust for vote in votes])
    shares = trusts / trusts.sum()
    pool = task.rows[task.pool]
    scores = np.array([vote.fit(task.given)(pool) for vote in votes])
    scores = np.tensordot(shares, scores - scores.mean(axis=1, keepdims=True), axes=1)
    prototypes = _class_means(task, *task.family.prototype_rows(scores))
    if not prototypes.weights.size:
        return

    # These experts learn from the labels too, so the votes get only part of the credit.
    credit = PROTOTYPE_WORTH / (PROTOTYPE_WORTH + task.counts.mean())
    keys: dict[str, float] = defaultdict(float)
    leaning = np.zeros(task.n_classes)
    for vote, share in zip(votes, shares, strict=True):
        for key in vote.keys:
            keys[key] += credit * share
        if vote.leaning is not None:
            leaning += share * vote.leaning
    centred = np.zeros((task.n_rows, task.n_classes))
    centred[task.pool] = scores
    for view in dict.fromkeys(vote.view for vote in votes):
        dense = Features.of_dense(view.rows.dense)
        linear = partial(fit_linear, dense, PENALTIES["self-trained"])
        fits = {"self-trained": partial(_fit_with_prototypes, linear, prototypes)}
        if task.spreads_classes:
            diffused = partial(fit_diffused, view)
            fits["self-trained diffused"] = partial(
                _fit_with_prototypes, diffused, prototypes
            )
            relearnt = _second_round(task, diffused(prototypes)(pool), scores)
            nearest_mean = partial(fit_nearest_mean, view)
            fits["relearnt"] = partial(_fit_with_prototypes, nearest_mean, relearnt)
        support = smoothness(view, centred, task.pool) if task.uses_graph else None
        for kind, fit in fits.items():
            yield Expert(
                (kind,),
                view,
                fit,
                keys,
                finds=varying_classes(scores),
                trust=trusts.max(),
                support=support,
                leaning=leaning,
            )


def _second_round(task: Task, learnt: np.ndarray, votes: np.ndarray) -> TrainingRows:
    """Return the mean of all pool rows that each class wins after a first round.

    The votes still count as much as what was `learnt` from them, so that a large class
    cannot be split among the others.
    """
    total = np.zeros_like(votes)
    for scores in (learnt, votes):
        centred = scores - scores.mean(axis=0)
        total += centred / (task.family.root_mean_square(centred) or np.inf)
    return _class_means(task, np.arange(len(total)), total.argmax(axis=1))


def _fit_with_prototypes(
    fit: Fit, prototypes: TrainingRows, training: TrainingRows
) -> Scorer:
    return fit(training.extended(prototypes))


def _class_means(task: Task, pool_rows: np.ndarray, codes: np.ndarray) -> TrainingRows:
    """Return one labelled row a class: the mean of the pool rows that stand for it."""
    present, groups, counts = np.unique(codes, return_inverse=True, return_counts=True)
    mixing = sparse.csr_matrix(
        (1 / counts[groups], (groups, task.pool[pool_rows])),
        shape=(len(present), task.n_rows),
        dtype=np.float32,
    )
    indicators = np.eye(task.n_classes, dtype=np.float32)[present]
    weights = np.full(len(present), PROTOTYPE_WORTH, dtype=np.float32)
    return TrainingRows(mixing, indicators, weights)
