"""What each domain contributes to the second stage: rows, classes and an anchor."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches

from skhet.data._features import ColumnMap, FeatureMap
from skhet.data._rows import Matrix
from skhet.data._targets import Targets
from skhet.embedding._branch import network_inputs
from skhet.embedding._groundwork import Groundwork, PreparedDomain
from skhet.embedding._inference import Inference
from skhet.evidence._weighting import spread

_PRIOR_BLOCK_LENGTH = 0.3
_DISTILLING_PENALTY = 0.5
_POOL_WEIGHT = 0.3
_POOL_POWER = 2
# How many margins a certain label, or one unit of log-odds, is worth in the anchor.
_MARGINS_PER_PROBABILITY = 2.0
_MARGINS_PER_LOGIT = 0.25
_BATCH_ROWS = 10_000


@dataclass(frozen=True)
class Lesson:
    """One domain's training rows, and the scores that training starts from.

    `anchor_coef` and `anchor_intercept` give class scores in units of the margin.
    """

    feature_map: FeatureMap
    extra_maps: list[ColumnMap]
    classes: np.ndarray
    label_vectors: np.ndarray
    inputs: Matrix
    codes: np.ndarray
    weights: np.ndarray
    anchor_coef: np.ndarray | None = None
    anchor_intercept: np.ndarray | None = None


def source_lesson(
    source: PreparedDomain, targets: Targets, label_vectors: np.ndarray
) -> Lesson:
    """Return a source's labelled rows."""
    rows = targets.labelled
    return Lesson(
        source.feature_map,
        [],
        targets.classes,
        label_vectors,
        source.features[rows],
        targets.codes[rows],
        targets.weights[rows],
    )


def target_lesson(
    groundwork: Groundwork,
    targets: Targets,
    label_vectors: np.ndarray,
    inference: Inference,
    class_weight: np.ndarray | str,
    *,
    fit_intercept: bool,
) -> Lesson:
    """Return the labelled rows, and the pool with its inferred labels."""
    n_classes = len(targets.classes)
    extra_maps = [] if groundwork.word_map is None else [groundwork.word_map]
    prior_length = 1.0
    if inference.prior is not None:
        voted = inference.prior(groundwork.sample_columns)
        prior_length = spread(voted) * np.sqrt(n_classes) / _PRIOR_BLOCK_LENGTH
        extra_maps.append(inference.prior * (1 / prior_length))

    rows = targets.labelled
    codes, weights = targets.codes[rows], targets.weights[rows]
    if inference.has_pool:
        proba = softmax(inference.logits, axis=1)
        proba = np.vstack([codes[:, None] == np.arange(n_classes), proba])
        rows = np.concatenate([rows, inference.rows])
        codes = np.concatenate([codes, inference.logits.argmax(axis=1)])
        weights = np.concatenate(
            [weights, _POOL_WEIGHT * targets.weights[inference.rows]]
        )
    if isinstance(class_weight, str):
        totals = np.bincount(codes, weights, n_classes)
        class_weight = totals.mean() / np.where(totals > 0, totals, np.inf)
    weights = weights * class_weight[codes]
    if not weights.any():
        raise ValueError("class_weight gives zero weight to every class that has rows.")
    inputs = _inputs(groundwork.target, extra_maps, rows)

    coef = intercept = None
    if inference.has_pool:
        # Least squares keeps the doubts in `proba`, which a hinge would round off.
        ridge = Ridge(
            _DISTILLING_PENALTY * _POOL_WEIGHT * total_variance(inputs),
            fit_intercept=fit_intercept,
        )
        ridge.fit(inputs.astype(float), _MARGINS_PER_PROBABILITY * proba, weights)
        coef, intercept = ridge.coef_.T, np.zeros(n_classes) + ridge.intercept_
        weights = weights * proba.max(axis=1) ** _POOL_POWER
    elif inference.prior is not None:
        coef = np.zeros((inputs.shape[1], n_classes))
        coef[-n_classes:] = _MARGINS_PER_LOGIT * prior_length * np.eye(n_classes)
        intercept = np.zeros(n_classes)
    return Lesson(
        groundwork.target.feature_map,
        extra_maps,
        targets.classes,
        label_vectors,
        inputs,
        codes,
        weights,
        coef,
        intercept,
    )


def _inputs(
    target: PreparedDomain, extra_maps: list[ColumnMap], rows: np.ndarray
) -> Matrix:
    parts = [
        network_inputs(target.feature_map, extra_maps, target.columns(rows[batch]))
        for batch in gen_batches(len(rows), _BATCH_ROWS)
    ]
    return (
        sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    )


def total_variance(inputs: Matrix) -> float:
    """Return the mean squared distance of the rows from their mean; 1 if that is 0."""
    if sparse.issparse(inputs):
        return 1.0  # sparse rows have unit length already
    variance = float(inputs.var(axis=0, dtype=float).sum())
    return variance if variance > 1e-20 else 1.0
