"""The rows that train the network: labelled ones, or all with their pseudo-labels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skhet import _constants
from skhet._constants import (
    ANCHOR_PENALTIES,
    EXPERTS_SHARE_OF_LABEL,
    SMOOTHING,
    WORD_SCORES_LENGTH,
)
from skhet.data._rows import Matrix, sample_rows
from skhet.embedding._network_inputs import NetworkInputs
from skhet.evidence._ridge import fit_ridge
from skhet.evidence._weighing import PseudoLabels
from skhet.network._training_set import Anchor, TrainingSet, total_variance
from skhet.reading._features import Features, LinearMap
from skhet.reading._fitted import FittedFeaturizer
from skhet.target._target import Target

# Smaller probabilities would become denormal numbers, which multiply slowly.
_NEGLIGIBLE = 1e-6
# Kernels keep up with the network until the labels are this many times MAX_KERNEL_ROWS.
_KERNEL_CAPACITY = 10
# The pull is this much stronger if every row has a label, and only its words count.
_FITTED_WORDS_PULL = 10_000.0
# With every row labelled, words that have coefficients count this much in the anchor.
_KNOWN_WORDS_SCALE = 0.1


class PseudoLabelledRows(NamedTuple):
    """The target's training set, and the map that made its inputs.

    The network predicts a tag where its score is above 0, so it trains on logits less
    the threshold. If that changes them, `unshifted_proba` has the true probabilities.
    """

    training: TrainingSet
    inputs: NetworkInputs
    unshifted_proba: np.ndarray | None


def labelled_set(
    featurizer: FittedFeaturizer,
    features: Features,
    target: Target,
    label_vectors: np.ndarray,
    class_weight: np.ndarray | str | None = None,
) -> TrainingSet:
    """Return a domain's labelled rows with no anchor, as in the published model."""
    rows = target.labelled
    inputs = featurizer.inputs(features[rows])
    proba = target.indicators(rows).astype(np.float32)
    weights = target.weights[rows]
    if class_weight is not None and target.family.is_exclusive:
        weights = weights * (proba @ _resolve_balanced(class_weight, weights @ proba))
    return TrainingSet(
        inputs,
        proba,
        weights,
        label_vectors,
        target.family,
        scales=np.ones(inputs.shape[1]),
        is_only_lsa=all(block.is_sparse for block in featurizer.blocks),
    )


def pseudo_labelled_rows(
    pseudo: PseudoLabels,
    featurizer: FittedFeaturizer,
    label_vectors: np.ndarray,
    class_weight: np.ndarray | str,
    alpha: float,
) -> PseudoLabelledRows:
    """Return the target's rows, real and interpolated, with their pseudo-labels."""
    n_real = len(pseudo.features)
    weights = pseudo.row_weights.copy()
    class_shifts = _class_shifts(pseudo, class_weight)
    threshold = pseudo.family.threshold(pseudo.logits)
    logits = pseudo.logits + (class_shifts - threshold).astype(np.float32)

    penalty = alpha * float(np.interp(len(pseudo.pool), [0, n_real], ANCHOR_PENALTIES))
    linear = _linear_model(pseudo, featurizer, logits[:n_real], penalty)
    network_inputs, anchor = _inputs_and_anchor(featurizer, pseudo.features, linear)
    inputs = network_inputs(pseudo.features)
    scales = pseudo.column_scales[featurizer.input_columns(pseudo.features)]
    if network_inputs.word_scores is not None:
        word_scores = inputs[:, len(scales) :]
        scale = WORD_SCORES_LENGTH / np.sqrt(total_variance(word_scores))
        scales = np.append(scales, np.full(word_scores.shape[1], scale))

    interpolated = np.arange(n_real, len(logits))
    # Pseudo-labels from coarse kernels must not outvote the labels.
    weights[np.r_[pseudo.pool, interpolated]] *= _trust_in_kernels(pseudo) ** 2
    pool = pseudo.pool[sample_rows(len(pseudo.pool), _constants.MAX_NETWORK_ROWS)]
    real = np.r_[pseudo.labelled, pool]
    rows = np.r_[real, interpolated]
    training = TrainingSet(
        _stack(inputs[real], pseudo.interpolation @ inputs),
        _soft_labels(pseudo, logits, class_shifts)[rows],
        weights[rows],
        label_vectors,
        pseudo.family,
        scales,
        anchor,
        pull=_pull(pseudo, linear, len(rows)),
    )
    unshifted_proba = None
    if threshold != 0:
        unshifted_proba = _soft_labels(pseudo, logits + threshold, class_shifts)[rows]
    return PseudoLabelledRows(training, network_inputs, unshifted_proba)


def _stack(first: Matrix, second: Matrix) -> Matrix:
    if sparse.issparse(first):
        return sparse.vstack([first, second])
    return np.vstack([first, second])


def _resolve_balanced(class_weight: np.ndarray | str, totals: np.ndarray) -> np.ndarray:
    """Return a weight for each class, given the total weight of each one's rows."""
    if isinstance(class_weight, str):
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if not class_weight @ totals:
        raise ValueError("class_weight gives zero weight to every class that has rows.")
    return class_weight


def _class_shifts(pseudo: PseudoLabels, class_weight: np.ndarray | str) -> np.ndarray:
    """Return the class weights as shifts of the logits: a weight w adds log(w)."""
    if not pseudo.family.is_exclusive:
        return np.zeros(pseudo.logits.shape[1])
    totals = pseudo.row_weights @ pseudo.family.probabilities(pseudo.logits)
    totals *= pseudo.class_weights
    requested = np.maximum(_resolve_balanced(class_weight, totals), 1e-9)
    shifts = np.log(pseudo.class_weights) + np.log(requested)
    return shifts - shifts.mean()


def _trust_in_kernels(pseudo: PseudoLabels) -> float:
    """Return 1, or less if the labels are too many for the kernels' centres to hold."""
    limit = _KERNEL_CAPACITY * _constants.MAX_KERNEL_ROWS
    return limit / max(len(pseudo.labelled), limit)


def _pull(pseudo: PseudoLabels, linear: Anchor, n_training_rows: int) -> float:
    """Return the factor on the network's pull toward the linear model.

    It is ``1 + c (s r)**2``, where s is the words' share of the logits' variance, and r
    the labelled share of the rows. The words' model has fitted the labelled rows, which
    therefore lie far from every boundary and do not keep the boundaries in place.
    """
    features = pseudo.features
    if not (features.n_sparse and len(pseudo.labelled)):
        return 1.0
    words = features.sparse @ linear.coef[: features.n_sparse] / SMOOTHING
    logits = pseudo.logits[: len(features)]
    share_of_scores = min(1.0, total_variance(words) / total_variance(logits))
    share_of_rows = len(pseudo.labelled) / n_training_rows
    return 1 + _FITTED_WORDS_PULL * (share_of_scores * share_of_rows) ** 2


def _soft_labels(
    pseudo: PseudoLabels, logits: np.ndarray, class_shifts: np.ndarray
) -> np.ndarray:
    """Return the logits' probabilities, blended with the label where a row has one."""
    proba = pseudo.family.probabilities(logits)
    given = pseudo.indicators * np.exp(class_shifts)
    experts_share = EXPERTS_SHARE_OF_LABEL * _trust_in_kernels(pseudo)
    blended = (1 - experts_share) * given + experts_share * proba[pseudo.labelled]
    if pseudo.family.is_exclusive:
        # The classes' weights have changed the rows' sums.
        blended /= blended.sum(axis=1, keepdims=True)
    proba[pseudo.labelled] = blended
    proba[proba < _NEGLIGIBLE] = 0
    return proba


def _linear_model(
    pseudo: PseudoLabels,
    featurizer: FittedFeaturizer,
    logits: np.ndarray,
    penalty: float,
) -> Anchor:
    """Return class scores that are linear in the Features, and close to the logits.

    Ridge regression fits what the linear experts' known coefficients leave over.
    """
    features = pseudo.features
    is_read = np.ones(features.n_columns, dtype=bool)
    if featurizer.keeps_words:
        read_columns = featurizer.input_columns(features)
        is_read = np.isin(np.arange(features.n_columns), read_columns)
    known_coef = np.zeros((features.n_columns, logits.shape[1]), dtype=np.float32)
    for part in pseudo.linear:
        known_coef[part.columns] += part.coef
    known_coef *= is_read[:, None]
    residuals = logits - features @ known_coef
    mean_residual = residuals.mean(axis=0)

    scales = pseudo.column_scales * is_read
    # On labelled rows the residuals are mostly the kernels' overfit. Words could
    # memorise it, so those that have a coefficient already are penalised more.
    has_coef = known_coef[: features.n_sparse].any(axis=1)
    share = len(pseudo.labelled) / len(features)
    scales[np.flatnonzero(has_coef)] *= 1 - (1 - _KNOWN_WORDS_SCALE) * share
    sparse_scales, dense_scales = np.split(scales, [features.n_sparse])
    centre = features.dense.mean(axis=0)
    words = features.sparse.copy()
    words.data *= sparse_scales[words.indices]
    scaled = Features(words, (features.dense - centre) * dense_scales)
    weights = pseudo.row_weights[: len(features)]
    # The logits are smooth already, so a few steps come close enough.
    coef, intercept = fit_ridge(
        scaled, residuals - mean_residual, weights, penalty, max_steps=4
    )
    coef *= scales[:, None]
    intercept = mean_residual + intercept - centre @ coef[features.n_sparse :]
    return Anchor(SMOOTHING * (known_coef + coef), SMOOTHING * intercept)


def _inputs_and_anchor(
    featurizer: FittedFeaturizer, features: Features, linear: Anchor
) -> tuple[NetworkInputs, Anchor]:
    """Restate a linear model of the Features as one of the network's inputs.

    If the sparse columns are not among those, their share of the scores is added.
    """
    coef = linear.coef[featurizer.input_columns(features)]
    if featurizer.keeps_words or not features.n_sparse:
        return NetworkInputs(featurizer), Anchor(coef, linear.intercept)
    words = np.arange(features.n_sparse)
    word_scores = LinearMap(words, linear.coef[words], np.zeros_like(linear.intercept))
    coef = np.vstack([coef, np.eye(len(linear.intercept))])
    return NetworkInputs(featurizer, word_scores), Anchor(coef, linear.intercept)
