"""The first stage of `fit`: weigh the evidence, and infer the pool's labels."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from skhet.data._features import MAX_SAMPLE_ROWS, ColumnMap, centred_map
from skhet.data._targets import Targets, rank_within_class
from skhet.embedding._groundwork import Groundwork
from skhet.evidence._graph import diffuse, diffusion_step
from skhet.evidence._names import coverage_trust, name_votes
from skhet.evidence._neighbors import (
    Examples,
    held_out_scores,
    ridge_scores,
    with_stand_ins,
)
from skhet.evidence._source import label_similarity, source_trust, source_votes
from skhet.evidence._weighting import fit_weights, spread, with_class_sizes

# Weights before any label is seen, on scores of unit spread.
_PLAIN_WEIGHT = 0.6
_RIDGE_WEIGHT = 1.2
_NAMES_WEIGHT = 1.5
_SOURCE_WEIGHT = 1.5
_SCORE_DIFFUSION = 0.65
# With no label, ridge learns from the voters' picks and so partly repeats them.
_ZERO_SHOT_DISCOUNT = 0.5


@dataclass(frozen=True)
class Voter:
    """Evidence that needs no target label: class scores from the columns alone."""

    scores: ColumnMap
    default_weight: float


@dataclass(frozen=True)
class Inference:
    """What the first stage hands to the second."""

    neighbors_weight: float
    voter_weights: dict[str, float]
    prior: ColumnMap | None  # the voters' weighted sum, as logits
    rows: np.ndarray  # the pool, or the labelled rows if there is none
    logits: np.ndarray  # of `rows`
    has_pool: bool


def names_voter(
    groundwork: Groundwork, label_vectors: np.ndarray, *, smoothed: bool
) -> Voter | None:
    """Return the evidence of the column and label names, if the columns have any."""
    found = groundwork.column_vectors
    if found is None:
        return None
    votes = name_votes(found.vectors, label_vectors, are_words=found.are_words)
    scores = _unit_spread(groundwork, found.positions, votes)
    return Voter(
        scores, _NAMES_WEIGHT * coverage_trust(found.coverage, smoothed=smoothed)
    )


def source_voter(
    groundwork: Groundwork,
    index: int,
    source: Targets,
    source_vectors: np.ndarray,
    label_vectors: np.ndarray,
) -> Voter | None:
    """Return one source's evidence, if it shares named columns with the target."""
    bridge = groundwork.bridge(index, source.labelled, source.codes[source.labelled])
    if bridge is None:
        return None
    similarity = label_similarity(source_vectors, label_vectors)
    shared = groundwork.sample_columns[:, bridge.positions]
    votes = source_votes(shared, bridge.profiles, similarity)
    scores = _unit_spread(groundwork, bridge.positions, votes)
    return Voter(scores, _SOURCE_WEIGHT * source_trust(bridge.skill, similarity))


def _unit_spread(
    groundwork: Groundwork, positions: np.ndarray, votes: np.ndarray
) -> ColumnMap:
    centred = centred_map(groundwork.sample_columns, positions, votes)
    return centred * np.sqrt(votes.shape[1])


class _Rows:
    """The rows in play: the sample, then the labelled rows that lie outside it."""

    def __init__(self, groundwork: Groundwork, targets: Targets) -> None:
        labelled = targets.labelled
        # Of very many labels, keep the first of each class.
        order = np.argsort(rank_within_class(targets.codes[labelled]), kind="stable")
        labelled = np.sort(labelled[order[:MAX_SAMPLE_ROWS]])
        outside = np.setdiff1d(labelled, groundwork.sample)
        self.groundwork = groundwork
        self.outside = groundwork.target.columns(outside) if outside.size else None
        self.positions = np.concatenate([groundwork.sample, outside])
        self.labelled = np.flatnonzero(np.isin(self.positions, labelled))
        self.pool = np.flatnonzero(targets.is_pool[self.positions])

    @cached_property
    def _links(self) -> sparse.csr_matrix:
        return self.groundwork.links(self.outside)

    def centred(self) -> np.ndarray:
        inside = self.groundwork.sample_centred
        if self.outside is None:
            return inside
        return np.vstack([inside, self.groundwork.centred(self.outside)])

    def diffused(self) -> np.ndarray:
        inside = self.groundwork.sample_diffused
        if self.outside is None:
            return inside
        return np.vstack([inside, self.groundwork.diffused(self.outside, self._links)])

    def scores(self, voter: Voter, *, smooth: bool) -> np.ndarray:
        inside = voter.scores(self.groundwork.sample_columns)
        if smooth:
            inside = diffuse(self.groundwork.graph, inside, _SCORE_DIFFUSION)
        if self.outside is not None:
            own = voter.scores(self.outside)
            if smooth:
                own = diffusion_step(self._links, inside, own, _SCORE_DIFFUSION)
            inside = np.vstack([inside, own])
        return inside / spread(inside)


def infer(
    groundwork: Groundwork,
    targets: Targets,
    voters: dict[str, Voter],
    *,
    use_neighbors: bool,
) -> Inference:
    """Weigh the voters and the labelled rows against each other, and score the pool.

    With neither voters nor neighbours, this only measures how sure the labelled rows
    allow the classifier to be.
    """
    n_classes = len(targets.classes)
    rows = _Rows(groundwork, targets)
    labelled = rows.positions[rows.labelled]
    given = Examples(rows.labelled, targets.codes[labelled], targets.weights[labelled])
    has_votes = any(voter.default_weight > 0 for voter in voters.values())
    has_pool = rows.pool.size > 0 and (use_neighbors or has_votes or not labelled.size)
    scored = rows.pool if has_pool else rows.labelled

    # Ridge sees the plain features too, as diffusion does not suit all data.
    views = [rows.centred(), rows.diffused()] if use_neighbors else [rows.centred()]
    defaults = [_PLAIN_WEIGHT, _RIDGE_WEIGHT] if use_neighbors else [_RIDGE_WEIGHT]
    held_out = [held_out_scores(view, given, n_classes) for view in views]
    votes = [rows.scores(voter, smooth=use_neighbors) for voter in voters.values()]
    weights = _validate(
        [scores / spread(scores) for scores in held_out]
        + [scores[rows.labelled] for scores in votes],
        given,
        np.array(defaults + [voter.default_weight for voter in voters.values()]),
    )
    view_weights, voter_weights = np.split(weights, [len(views)])
    if not labelled.size:
        view_weights = view_weights * _ZERO_SHOT_DISCOUNT

    def combine(examples: Examples) -> np.ndarray:
        logits = np.zeros((len(scored), n_classes))
        for weight, scores in zip(voter_weights, votes, strict=True):
            logits += weight * scores[scored]
        for view, weight, unseen in zip(views, view_weights, held_out, strict=True):
            scores = ridge_scores(view, examples, n_classes, scored)
            scale = spread(scores)
            if not has_pool and unseen.any():
                # Rows that trained the ridge stand further apart than new rows will.
                scale = spread(unseen) * groundwork.inflation
            logits += weight / scale * scores
        if labelled.size and not has_votes:
            # Only a voter can find the rows of a class that has no label.
            logits[:, np.setdiff1d(range(n_classes), given.codes)] = logits.min() - 1
        return logits

    logits = combine(given)
    if has_pool:
        logits = with_class_sizes(combine(with_stand_ins(given, scored, logits)))
    parts = [
        voter.scores * weight
        for voter, weight in zip(voters.values(), voter_weights, strict=True)
        if weight > 0
    ]
    return Inference(
        neighbors_weight=float(view_weights[-1]),
        voter_weights=dict(zip(voters, voter_weights.tolist(), strict=True)),
        prior=reduce(operator.add, parts) if parts else None,
        rows=rows.positions[scored],
        logits=logits,
        has_pool=has_pool,
    )


def _validate(
    scores: list[np.ndarray], given: Examples, defaults: np.ndarray
) -> np.ndarray:
    """Fit the weights among the classes that have labelled rows."""
    seen, codes = np.unique(given.codes, return_inverse=True)
    if len(seen) < 2:
        return defaults
    return fit_weights(np.stack(scores)[:, :, seen], codes, given.weights, defaults)
