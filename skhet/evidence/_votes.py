"""Experts from scores that need no label: as they are, smoothed, and self-trained."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skhet._constants import (
    CLASS_SIZE_GAIN,
    PENALTIES,
    PROTOTYPE_SHARE,
    PROTOTYPE_WORTH,
    RELEARNT_SHARE,
    RELEARNT_WORTH,
    SCORE_DIFFUSION,
    TAGS_PER_ROW,
)
from skhet.data._labels import rank_within_class
from skhet.evidence._experts import Expert, Scorer, fit_diffused, fit_linear
from skhet.evidence._task import Labels, Task
from skhet.preparation._features import Features, LinearMap, View, diffuse, sample_rows

_ROWS_FOR_LEVELS = 500


def voters(
    task: Task,
    votes: LinearMap,
    *,
    key: str,
    trust: float,
    is_classifier: bool = False,
) -> Iterator[Expert]:
    """Yield the experts that a linear map of the rows gives.

    Only a classifier's mean scores say anything of the classes' sizes.
    """
    view, own = task.view_of(votes.columns), votes(task.features)
    means = own.mean(axis=0)
    if not (unit := spread(own - means, task.are_tags)):
        return
    kind = "classifier" if is_classifier else "resemblance"
    # A classifier that errs understates how unequal the classes are.
    levels = CLASS_SIZE_GAIN * means / unit if is_classifier else 0
    support = smoothness(view, own - means, task.pool) if task.uses_graph else None
    expert = partial(
        Expert,
        view=view,
        key=key,
        is_zero_shot=True,
        trust=trust,
        support=support,
        keeps_means=is_classifier,
    )
    linear = LinearMap(
        votes.columns, votes.coef / unit, (votes.intercept - means) / unit + levels
    )
    scores = (own - means) / unit + levels
    yield expert((kind, "vote"), fit=_constant(scores), learns=False, linear=linear)
    # Neighbours share their topic, but seldom all their tags.
    is_diffused = task.uses_graph and not task.are_tags
    if is_diffused:
        smoothed = diffuse(view.steps, own - means, *SCORE_DIFFUSION)
        scores = smoothed / (spread(smoothed, False) or 1) + levels
        yield expert((kind, "smoothed vote"), fit=_constant(scores), learns=False)
    if not task.pool.size:
        return
    found = (tag_prototypes if task.are_tags else prototypes)(task, scores[task.pool])
    if not found.weights.size:
        return
    dense = Features.of_dense(view.rows.dense)
    fits = {"self-trained": partial(fit_linear, dense, PENALTIES["self-trained"])}
    if is_diffused:
        fits["self-trained diffused"] = partial(fit_diffused, view)
    for name, fit in fits.items():
        fit = partial(_self_trained, fit, found)
        if is_classifier:
            fit = partial(_with_levels, fit, task, levels)
        yield expert((kind, name), fit=fit)


def spread(scores: np.ndarray, are_tags: bool) -> float:
    """Return the root mean square score. Classes compete, so only differences count."""
    if not are_tags:
        scores = scores - scores.mean(axis=1, keepdims=True)
    size = float(np.sqrt(np.mean(scores**2))) if scores.size else 0.0
    return size if size > 1e-6 else 0.0


def smoothness(view: View, scores: np.ndarray, rows: np.ndarray) -> float:
    """Return how much of these rows' centred scores their neighbours share."""
    own = scores[rows]
    return float(np.vdot(view.steps[rows] @ scores, own) / (np.vdot(own, own) + 1e-9))


def _constant(scores: np.ndarray) -> Callable[[Labels], Scorer]:
    return lambda labels: lambda mixing: mixing @ scores


def _self_trained(
    fit: Callable[[Labels], Scorer], prototypes: Labels, labels: Labels
) -> Scorer:
    return fit(labels.extended(prototypes))


def relearnt(task: Task, logits: np.ndarray, rows: sparse.csr_matrix) -> np.ndarray:
    """Return the change from self-training once more, on what all experts agree on.

    It cannot be held out, so the gate cannot judge it. It fades as labels are added.
    """
    n_own = len(task.positions)
    found = prototypes(task, logits[task.pool])
    if not found.weights.size:
        return np.zeros_like(logits)
    view = task.main_view
    scores = fit_diffused(view, task.given.extended(found))(rows)
    old, new = (own - own[:n_own].mean(axis=0) for own in (logits, scores))
    factor = spread(old[:n_own], False) / (spread(new[:n_own], False) or np.inf)
    share = RELEARNT_SHARE * RELEARNT_WORTH / (RELEARNT_WORTH + task.counts.mean())
    return (share * (factor * new - old)).astype(np.float32)


def _with_levels(
    fit: Callable[[Labels], Scorer], task: Task, levels: Any, labels: Labels
) -> Scorer:
    """Give the scores a vote's means, as prototypes do not show the classes' sizes."""
    score = fit(labels)
    sample = score(task.rows[sample_rows(len(task.positions), _ROWS_FOR_LEVELS)])
    means = sample.mean(axis=0)
    unit = spread(sample - means, task.are_tags) or 1
    return lambda mixing: (score(mixing) - means) / unit + levels


def prototypes(task: Task, scores: np.ndarray) -> Labels:
    """Return each class's mean of the surest pool rows that are predicted for it.

    The number of rows follows the predictions, so a small class is not padded with
    rows of the others.
    """
    leads = np.diff(np.sort(scores, axis=1)[:, -2:]).ravel()
    order = np.argsort(-leads, kind="stable")
    order = order[leads[order] > 1e-3]
    codes = scores.argmax(axis=1)[order]
    counts = np.ceil(PROTOTYPE_SHARE * np.bincount(codes, minlength=1))
    chosen = rank_within_class(codes) < counts[codes]
    return _means(task, order[chosen], codes[chosen])


def tag_prototypes(task: Task, scores: np.ndarray) -> Labels:
    """Return each tag's mean of its best pool rows."""
    share = PROTOTYPE_SHARE * TAGS_PER_ROW / (task.n_classes + TAGS_PER_ROW)
    found = np.flatnonzero(np.ptp(scores, axis=0) > 0)
    order = np.argsort(-scores[:, found], axis=0, kind="stable")
    best = order[: int(np.ceil(share * len(scores)))]
    return _means(task, best.ravel(), np.tile(found, len(best)))


def _means(task: Task, pool_rows: np.ndarray, codes: np.ndarray) -> Labels:
    found, members, counts = np.unique(codes, return_inverse=True, return_counts=True)
    mixing = sparse.csr_matrix(
        (1 / counts[members], (members, task.pool[pool_rows])),
        shape=(len(found), len(task.positions)),
        dtype=np.float32,
    )
    indicators = np.eye(task.n_classes, dtype=np.float32)[found]
    return Labels(mixing, indicators, np.full(len(found), PROTOTYPE_WORTH, dtype="f4"))
