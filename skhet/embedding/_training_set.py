"""What each domain contributes to the second stage: rows, classes and an anchor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches

from skhet.data._domain import Domain
from skhet.data._rows import BATCH_ROWS, Matrix
from skhet.data._targets import Targets
from skhet.embedding._network import network_inputs
from skhet.evidence._combiner import PseudoLabels
from skhet.evidence._weighting import spread
from skhet.preparation._columns import ColumnMap, side_by_side, stack_rows
from skhet.preparation._data import PreparedData, PreparedDomain
from skhet.preparation._features import FeatureMap

_PRIOR_BLOCK_LENGTH = 0.3
_PRIOR_DISCOUNT = 0.6
_LEAST_SQUARES_PENALTY = 0.5
# A pseudo-label counts this much at most, and falls off fast with doubt.
_POOL_WEIGHT = 0.3
_POOL_POWER = 3


class Anchor(NamedTuple):
    """The class scores, in margins, that training starts from and is pulled toward."""

    coef: np.ndarray  # (n_inputs, n_classes)
    intercept: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    """One domain's training rows. Without an anchor, its projection starts at zero."""

    domain: Domain | None  # None for the target
    feature_map: FeatureMap
    extra_blocks: dict[str, ColumnMap]
    classes: np.ndarray
    label_vectors: np.ndarray
    inputs: Matrix
    codes: np.ndarray
    weights: np.ndarray
    anchor: Anchor | None


def source_training_set(
    domain: Domain,
    source: PreparedDomain,
    targets: Targets,
    label_vectors: np.ndarray,
    *,
    fit_intercept: bool,
) -> TrainingSet:
    """Return a source's labelled rows."""
    rows = targets.labelled
    inputs, codes, weights = (
        source.features[rows],
        targets.codes[rows],
        np.ones(len(rows)),
    )
    indicators = codes[:, None] == np.arange(len(targets.classes))
    anchor = _least_squares(inputs, indicators, weights, fit_intercept)
    return TrainingSet(
        domain,
        source.feature_map,
        {},
        targets.classes,
        label_vectors,
        inputs,
        codes,
        weights,
        anchor,
    )


def target_training_set(
    data: PreparedData,
    targets: Targets,
    label_vectors: np.ndarray,
    pseudo_labels: PseudoLabels,
    class_weight: np.ndarray | str,
    *,
    fit_intercept: bool,
) -> TrainingSet:
    """Return the labelled rows, followed by the pool with its pseudo-labels."""
    n_classes = len(targets.classes)
    priors = {}
    prior, prior_length = pseudo_labels.prior, 1.0
    if prior is not None:
        prior_length = spread(prior(data.sample_columns)) * np.sqrt(n_classes)
        priors["prior"] = prior * (_PRIOR_BLOCK_LENGTH / prior_length)

    rows = targets.labelled
    proba = targets.codes[rows, None] == np.arange(n_classes)
    weights = targets.weights[rows]
    if pseudo_labels.has_pool:
        rows = np.concatenate([rows, pseudo_labels.rows])
        proba = np.vstack([proba, softmax(pseudo_labels.logits, axis=1)])
        weights = np.append(weights, _POOL_WEIGHT * targets.weights[pseudo_labels.rows])
    codes = proba.argmax(axis=1)
    weights = weights * _class_weights(class_weight, codes, weights, n_classes)[codes]
    if not weights.any():
        raise ValueError("class_weight gives zero weight to every class that has rows.")
    inputs = _inputs(data, priors, rows)

    anchor = None
    if pseudo_labels.has_pool:
        # Least squares keeps the doubts in `proba`, which a hinge would round off.
        anchor = _least_squares(inputs, proba, weights / _POOL_WEIGHT, fit_intercept)
        weights = weights * proba.max(axis=1) ** _POOL_POWER
    elif prior is not None:
        # The hinge will spread the labelled rows about as class indicators are, so
        # scale the prior to keep the balance with them that the first stage found.
        own = pseudo_labels.logits - prior(data.target.columns(pseudo_labels.rows))
        margins = _PRIOR_DISCOUNT * spread(np.eye(n_classes)) / max(spread(own), 0.5)
        coef = np.eye(inputs.shape[1], n_classes, n_classes - inputs.shape[1])
        coef *= margins * prior_length / _PRIOR_BLOCK_LENGTH
        anchor = Anchor(coef, np.zeros(n_classes))
    return TrainingSet(
        None,
        data.target.feature_map,
        data.extra_blocks | priors,
        targets.classes,
        label_vectors,
        inputs,
        codes,
        weights,
        anchor,
    )


def _class_weights(
    class_weight: np.ndarray | str,
    codes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
) -> np.ndarray:
    if not isinstance(class_weight, str):
        return class_weight
    totals = np.bincount(codes, weights, n_classes)
    return totals.mean() / np.where(totals > 0, totals, np.inf)


def _least_squares(
    inputs: Matrix, proba: np.ndarray, weights: np.ndarray, fit_intercept: bool
) -> Anchor:
    n_classes = proba.shape[1]
    # The more classes share the probability, the smaller the gaps between them.
    margins = np.clip(n_classes / 2, 2, 20)
    penalty = _LEAST_SQUARES_PENALTY * total_variance(inputs)
    ridge = Ridge(penalty, fit_intercept=fit_intercept)
    ridge.fit(inputs.astype(float), margins * proba, weights)
    return Anchor(ridge.coef_.T, np.zeros(n_classes) + ridge.intercept_)


def _inputs(
    data: PreparedData, priors: dict[str, ColumnMap], rows: np.ndarray
) -> Matrix:
    target = data.target
    if not target.feature_map.keeps_columns and np.isin(rows, data.sample).all():
        # Only the prior depends on the labels; the rest is kept between rounds.
        scores = [prior(data.sample_columns) for prior in priors.values()]
        inputs = side_by_side([data.sample_dense, *scores])
        return inputs[np.searchsorted(data.sample, rows)]
    blocks = data.extra_blocks | priors
    return stack_rows(
        [
            network_inputs(target.feature_map, blocks, target.columns(rows[batch]))
            for batch in gen_batches(len(rows), BATCH_ROWS)
        ]
    )


def total_variance(inputs: Matrix) -> float:
    """Return the mean squared distance of the rows from their mean; 1 if that is 0."""
    if sparse.issparse(inputs):
        return 1.0  # sparse rows have unit length already
    variance = float(inputs.var(axis=0, dtype=float).sum())
    rounding = 1e-24 * float(np.sum(inputs[0].astype(float) ** 2))
    return variance if variance > rounding else 1.0
