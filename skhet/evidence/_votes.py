"""Experts from scores that need no label: as they are, smoothed, and self-trained."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from skhet._constants import (
    PENALTIES,
    PROTOTYPE_SHARE,
    PROTOTYPE_WORTH,
    SCORE_DIFFUSION,
    TAGS_PER_ROW,
)
from skhet.data._targets import rank_within_class
from skhet.evidence._experts import Expert, Scorer, fit_diffused, fit_linear
from skhet.evidence._task import Labels, Task
from skhet.preparation._features import Features, LinearMap
from skhet.preparation._graph import diffuse
from skhet.preparation._views import View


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
    offsets, kind = (
        (means / unit, "classifier") if is_classifier else (0, "resemblance")
    )
    support = None
    if task.uses_graph:
        support = smoothness(view, own - means, task.pool)
    expert = partial(
        Expert, view=view, key=key, is_zero_shot=True, trust=trust, support=support
    )
    linear = LinearMap(
        votes.columns, votes.coef / unit, (votes.intercept - means) / unit + offsets
    )
    scores = (own - means) / unit + offsets
    voter = partial(expert, learns=False, keeps_means=is_classifier)
    yield voter((kind, "vote"), fit=_constant(scores), linear=linear)
    # Neighbours share their topic, but seldom all their tags.
    if task.uses_graph and not task.are_tags:
        smoothed = diffuse(view.steps, own - means, *SCORE_DIFFUSION)
        scores = smoothed / (spread(smoothed, False) or 1) + offsets
        yield voter((kind, "smoothed vote"), fit=_constant(scores))
    if not task.pool.size:
        return
    found = (tag_prototypes if task.are_tags else prototypes)(task, scores[task.pool])
    if found.weights.size:
        fit = partial(
            _self_trained,
            partial(
                fit_linear,
                Features.of_dense(view.rows.dense),
                PENALTIES["self-trained"],
            ),
            found,
        )
        yield expert((kind, "self-trained"), fit=fit)
        if task.uses_graph and not task.are_tags:
            fit = partial(_self_trained, partial(fit_diffused, view), found)
            yield expert((kind, "self-trained diffused"), fit=fit)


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
