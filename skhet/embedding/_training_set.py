"""What each domain contributes to the second stage: rows, classes and an anchor."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from skhet.data._domain import Domain
from skhet.data._rows import Matrix
from skhet.data._targets import Targets
from skhet.embedding._one_vs_rest import fit_one_vs_rest
from skhet.evidence._combiner import PseudoLabels
from skhet.preparation._columns import ColumnMap
from skhet.preparation._data import PreparedData, PreparedDomain
from skhet.preparation._features import FeatureMap
from skhet.preparation._matrix import MixedMatrix, side_by_side

# Of `alpha`: the default then equals LinearSVC's C=1 on rows of unit length.
PENALTY_PER_ALPHA = 0.5 / 30
_LEAST_SQUARES_PENALTY = 0.5
# Squaring the pseudo-labels' probabilities keeps their doubts, and drops their tails.
_SHARPENING = 2
# A one-against-the-rest score of 1 is about this many logits.
_LOGITS_PER_SCORE = 6.0
_SCORES_BLOCK_LENGTH = 0.3


class Anchor(NamedTuple):
    """The linear class scores that training starts from and is pulled toward."""

    coef: np.ndarray  # (n_inputs, n_classes)
    intercept: np.ndarray


class TrainingRows(NamedTuple):
    """The target's labelled rows, followed by the pool with its pseudo-labels."""

    positions: np.ndarray
    proba: np.ndarray  # (n_rows, n_classes)
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "TrainingRows":
        """Return some of them."""
        return TrainingRows(*(field[rows] for field in self))


@dataclass(frozen=True)
class TrainingSet:
    """One domain's training rows. Without an anchor, its projection starts at zero."""

    domain: Domain | None  # None for the target
    feature_map: FeatureMap
    extra_blocks: dict[str, ColumnMap]
    classes: np.ndarray
    label_vectors: np.ndarray
    inputs: Matrix
    proba: np.ndarray
    weights: np.ndarray
    scales: np.ndarray  # how much each input counts
    anchor: Anchor | None
    are_tags: bool

    @property
    def codes(self) -> np.ndarray:
        return self.proba.argmax(axis=1)

    @property
    def leads(self) -> np.ndarray:
        """By how much each row's label is likelier than the next likeliest."""
        proba = self.proba.astype(float)
        if self.are_tags:
            return abs(2 * proba - 1).min(axis=1)
        return np.diff(np.sort(proba, axis=1)[:, -2:]).ravel()

    @property
    def contrasts(self) -> np.ndarray:
        """The label vectors as the loss sees them: classes only by differences."""
        vectors = self.label_vectors
        return vectors if self.are_tags else vectors - vectors.mean(axis=0)


def source_training_set(
    domain: Domain,
    source: PreparedDomain,
    targets: Targets,
    label_vectors: np.ndarray,
    *,
    margin: float,
    fit_intercept: bool,
) -> TrainingSet:
    """Return a source's labelled rows, anchored at least squares."""
    inputs, n_classes = source.features[targets.labelled], len(targets.classes)
    indicators = targets.indicators(targets.labelled)
    # The more classes share the probability, the smaller the gaps between them.
    gap = margin * np.clip(n_classes / 2, 2, 20)
    penalty = _LEAST_SQUARES_PENALTY * total_variance(inputs)
    ridge = Ridge(penalty, fit_intercept=fit_intercept)
    ridge.fit(inputs.astype(float), gap * (indicators - targets.are_tags / 2))
    return TrainingSet(
        domain=domain,
        feature_map=source.feature_map,
        extra_blocks={},
        classes=targets.classes,
        label_vectors=label_vectors,
        inputs=inputs,
        proba=indicators,
        weights=np.ones(len(indicators)),
        scales=np.ones(inputs.shape[1]),
        anchor=Anchor(ridge.coef_.T, np.zeros(n_classes) + ridge.intercept_),
        are_tags=targets.are_tags,
    )


def training_rows(
    targets: Targets, pseudo_labels: PseudoLabels | None, class_weight: np.ndarray | str
) -> TrainingRows:
    """Return the rows to train on. A pseudo-label counts as much as it is sure."""
    n_classes, positions = len(targets.classes), targets.labelled
    proba = (targets.codes[positions, None] == np.arange(n_classes)).astype(np.float32)
    weights = targets.weights[positions]
    if pseudo_labels is not None:
        positions = np.concatenate([positions, pseudo_labels.rows])
        proba = np.vstack([proba, softmax(pseudo_labels.logits, axis=1)], dtype="f4")
        inferred = pseudo_labels.weight * targets.weights[pseudo_labels.rows]
        weights = np.append(weights, inferred)
    if isinstance(class_weight, str):
        totals = weights @ proba
        class_weight = totals.mean() / np.where(totals > 0, totals, np.inf)
    # Each class's part of a soft label is weighted, and not only its likeliest class.
    proba = proba * class_weight.astype(np.float32)
    weights = weights * proba.max(axis=1)
    if not weights.any():
        raise ValueError("class_weight gives zero weight to every class that has rows.")
    proba = normalize(normalize(proba, norm="max") ** _SHARPENING, norm="l1")
    # Denormal numbers would slow every product down.
    proba[proba < 1e-6] = 0
    return TrainingRows(positions, proba, weights)


def target_training_set(
    data: PreparedData,
    targets: Targets,
    label_vectors: np.ndarray,
    rows: TrainingRows,
) -> TrainingSet:
    """Return these rows with no anchor, as the published model has them."""
    feature_map = data.target.feature_map
    inputs = _inputs(data, *data.columns_and_dense(rows.positions))
    return TrainingSet(
        domain=None,
        feature_map=feature_map,
        extra_blocks=data.extra_blocks,
        classes=targets.classes,
        label_vectors=label_vectors,
        inputs=inputs,
        proba=rows.proba,
        weights=rows.weights,
        scales=np.ones(inputs.shape[1]),
        anchor=None,
        are_tags=targets.are_tags,
    )


def _inputs(data: PreparedData, columns: MixedMatrix, dense: np.ndarray) -> Matrix:
    feature_map = data.target.feature_map
    if not feature_map.keeps_columns:
        return dense
    extra = dense[:, len(feature_map.block_of_feature) :]
    return side_by_side([columns.joined(), extra])


def anchored(
    training: TrainingSet,
    columns: MixedMatrix,
    data: PreparedData,
    rows: TrainingRows,
    pseudo_labels: PseudoLabels,
    *,
    alpha: float,
    fit_intercept: bool,
) -> TrainingSet:
    """Anchor `training`, which has these `columns`, at a linear model of all `rows`.

    What that model draws from elsewhere than the inputs (the sparse columns, and the
    prior) becomes one more block of inputs, which holds a score for each class.
    """
    feature_map, prior = training.feature_map, pseudo_labels.prior
    prior = None if prior is None else prior * (1 / _LOGITS_PER_SCORE)
    space = pseudo_labels.space if fit_intercept else pseudo_labels.space.uncentred()
    # In the order of X, the rows are usually the whole sample, and need no copying.
    rows = rows.take(np.argsort(rows.positions))
    all_columns, dense = data.columns_and_dense(rows.positions)
    coef, intercept = fit_one_vs_rest(
        space.design(all_columns.sparse, dense),
        rows.proba,
        rows.weights,
        alpha * PENALTY_PER_ALPHA * space.penalty_factor,
        0.0 if prior is None else prior(all_columns),
        fit_intercept=fit_intercept,
    )
    is_taught = rows.weights @ rows.proba > 0
    if prior is not None and not is_taught.all():
        # A class with no row keeps its prior, instead of losing to every row.
        level = 0 if training.are_tags else intercept[is_taught].mean()
        coef[:, ~is_taught], intercept[~is_taught] = 0, level
    coef = coef * space.design_scales[:, None]
    intercept = intercept - np.r_[space.sparse_centre, space.dense_centre] @ coef

    inputs = _design_columns(feature_map, len(coef))
    scales = space.block_scales[space.block_of_design[inputs]]
    training = replace(training, scales=scales, anchor=Anchor(coef[inputs], intercept))
    positions = np.flatnonzero(~feature_map.is_dense)
    if positions.size and not feature_map.keeps_columns:
        own = coef[: len(positions)].astype(np.float32)
        by_words = ColumnMap(positions, own, np.zeros(len(intercept)))
        prior = by_words if prior is None else by_words + prior
    return training if prior is None else _with_scores(training, prior, columns)


def _design_columns(feature_map: FeatureMap, n_design_columns: int) -> np.ndarray:
    """Return the design's column for each of the network's inputs."""
    is_dense = feature_map.is_dense
    n_sparse = np.count_nonzero(~is_dense)
    if not feature_map.keeps_columns:
        return np.arange(n_sparse, n_design_columns)
    end = n_sparse + len(feature_map.block_of_feature)
    own = np.empty(len(is_dense), dtype=int)
    own[~is_dense], own[is_dense] = range(n_sparse), range(end - is_dense.sum(), end)
    return np.r_[own, end:n_design_columns]


def _with_scores(
    training: TrainingSet, scores: ColumnMap, columns: MixedMatrix
) -> TrainingSet:
    assert training.anchor is not None
    block, (coef, intercept) = scores(columns), training.anchor
    scale = _SCORES_BLOCK_LENGTH / np.sqrt(total_variance(block))
    return replace(
        training,
        extra_blocks=training.extra_blocks | {"scores": scores},
        inputs=side_by_side([training.inputs, block]),
        scales=np.append(training.scales, np.full(len(intercept), scale)),
        anchor=Anchor(np.vstack([coef, np.eye(len(intercept))]), intercept),
    )


def total_variance(inputs: Matrix) -> float:
    """Return the mean squared distance of the rows from their mean; 1 if that is 0."""
    if sparse.issparse(inputs):
        return float(inputs.power(2).sum()) / inputs.shape[0] or 1.0  # not centred
    variance = float(inputs.var(axis=0, dtype=float).sum())
    rounding = 1e-24 * float(np.sum(inputs[0].astype(float) ** 2))
    return variance if variance > rounding else 1.0
