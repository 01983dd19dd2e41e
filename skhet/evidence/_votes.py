"""Experts from scores that need no label: as they are, smoothed, and self-trained."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from skhet._constants import (
    PENALTIES,
    PROTOTYPE_SHARE,
    PROTOTYPE_WORTH,
    RELEARNT_SHARE,
    RELEARNT_WORTH,
    SCORE_DIFFUSION,
    TAGS_PER_ROW,
)
from skhet.data._labels import rank_within_class
from skhet.evidence._experts import (
    Expert,
    Scorer,
    fit_diffused,
    fit_linear,
    fixed_expert,
    smoothness,
    spread,
)
from skhet.evidence._task import Labels, Task
from skhet.preparation._features import Features, LinearMap, diffuse

SMOOTHED = "smoothed vote"


def voters(
    task: Task, votes: LinearMap, kinds: tuple[str, ...], key: str, trust: float
) -> list[Expert]:
    """Return a linear map of the rows as an expert, and then its smoothed form."""
    view, scores = task.view_of(votes.columns), votes(task.features)
    means = scores.mean(axis=0)
    if not (unit := spread(scores - means, task.are_tags)):
        return []
    support = smoothness(view, scores - means, task.pool) if task.uses_graph else None
    expert = partial(
        fixed_expert, view=view, keys={key: 1.0}, trust=trust, support=support
    )
    linear = LinearMap(votes.columns, votes.coef / unit, votes.intercept / unit)
    experts = [expert((*kinds, "vote"), scores / unit, linear=linear)]
    # Neighbours share their topic, but seldom all their tags.
    if task.uses_graph and not task.are_tags:
        smoothed = diffuse(view.steps, scores - means, *SCORE_DIFFUSION)
        smoothed /= spread(smoothed, are_tags=False) or 1
        experts.append(expert((*kinds, SMOOTHED), smoothed + means / unit))
    return experts


def self_trainers(task: Task, votes: Sequence[Expert]) -> Iterator[Expert]:
    """Yield learners for which the rows that the votes are surest of count as labels.

    The votes of all views are summed, so what one view finds teaches the others too.
    """
    votes = [vote for vote in votes if SMOOTHED in vote.kinds] or votes
    if not (votes and task.pool.size):
        return
    trusts = np.array([vote.trust for vote in votes])
    scores = np.array([vote.fit(task.given)(task.rows[task.pool]) for vote in votes])
    scores = np.tensordot(trusts, scores - scores.mean(axis=1, keepdims=True), axes=1)
    found = (tag_prototypes if task.are_tags else prototypes)(task, scores)
    if not found.weights.size:
        return
    keys: Counter[str] = Counter()
    for vote, share in zip(votes, trusts / trusts.sum(), strict=True):
        keys.update(dict.fromkeys(vote.keys, share))
    centred = np.zeros((len(task.positions), task.n_classes))
    centred[task.pool] = scores
    for view in dict.fromkeys(vote.view for vote in votes):
        dense = Features.of_dense(view.rows.dense)
        fits = {"self-trained": partial(fit_linear, dense, PENALTIES["self-trained"])}
        if task.uses_graph and not task.are_tags:
            fits["self-trained diffused"] = partial(fit_diffused, view)
        support = smoothness(view, centred, task.pool) if task.uses_graph else None
        for kind, fit in fits.items():
            yield Expert(
                (kind,),
                view,
                partial(_with_prototypes, fit, found),
                keys,
                is_zero_shot=True,
                trust=trusts.max(),
                support=support,
            )


def _with_prototypes(
    fit: Callable[[Labels], Scorer], found: Labels, labels: Labels
) -> Scorer:
    return fit(labels.extended(found))


def relearnt(task: Task, logits: np.ndarray, rows: sparse.csr_matrix) -> np.ndarray:
    """Return the change from self-training once more, on the gate's own result.

    It cannot be held out, so the gate cannot judge it. It fades as labels are added.
    """
    n_own, found = len(task.positions), prototypes(task, logits[task.pool])
    if not found.weights.size:
        return np.zeros_like(logits)
    scores = fit_diffused(task.main_view, task.given.extended(found))(rows)
    old, new = (own - own[:n_own].mean(axis=0) for own in (logits, scores))
    factor = spread(old[:n_own], False) / (spread(new[:n_own], False) or np.inf)
    share = RELEARNT_SHARE * RELEARNT_WORTH / (RELEARNT_WORTH + task.counts.mean())
    return (share * (factor * new - old)).astype(np.float32)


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
