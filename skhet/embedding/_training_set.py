"""What each domain gives the network: rows, labels, and a linear model of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from skhet import _constants
from skhet._constants import (
    ANCHOR_PENALTIES,
    EXPERTS_SHARE_OF_LABEL,
    SMOOTHING,
    WORD_SCORES_LENGTH,
)
from skhet.data._domain import Domain
from skhet.data._labels import Targets
from skhet.data._rows import Matrix
from skhet.embedding._network import Branch
from skhet.evidence._gate import probabilities, tag_lean
from skhet.evidence._ridge import fit_ridge
from skhet.evidence._task import LabelSpace, Task
from skhet.evidence._weighing import PseudoLabels
from skhet.preparation._features import Features, LinearMap, sample_rows
from skhet.preparation._input import reference_rows
from skhet.preparation._prepare import PreparedData, PreparedDomain

_SOURCE_PENALTY = 0.5


class Anchor(NamedTuple):
    """The linear class scores that training starts from and is pulled toward."""

    coef: np.ndarray  # (n_inputs, n_classes)
    intercept: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    """One domain's training rows. Without an anchor, its projection starts at zero."""

    branch: Branch  # whose weights are still to be found
    inputs: Matrix
    proba: np.ndarray
    weights: np.ndarray
    scales: np.ndarray  # how much each input counts
    anchor: Anchor | None = None

    def take(self, rows: np.ndarray) -> "TrainingSet":
        """Return some of the rows."""
        proba, weights = self.proba[rows], self.weights[rows]
        return replace(self, inputs=self.inputs[rows], proba=proba, weights=weights)

    @property
    def contrasts(self) -> np.ndarray:
        """The label vectors as the loss sees them: classes only by differences."""
        vectors = self.branch.label_vectors
        return vectors if self.branch.are_tags else vectors - vectors.mean(axis=0)


def labelled_set(
    prepared: PreparedDomain,
    targets: Targets,
    label_vectors: np.ndarray,
    class_weight: np.ndarray | str | None = None,
    domain: Domain | None = None,
) -> TrainingSet:
    """Return a domain's labelled rows with no anchor, as in the published model."""
    rows = targets.labelled
    inputs = prepared.featurizer.inputs(prepared.features[rows])
    proba, weights = targets.indicators(rows).astype(np.float32), targets.weights[rows]
    if class_weight is not None and not targets.are_tags:
        weights = weights * (proba @ _class_weights(class_weight, weights @ proba))
    branch = _untrained(prepared, targets, label_vectors, domain)
    return TrainingSet(branch, inputs, proba, weights, np.ones(inputs.shape[1]))


def source_sets(
    data: PreparedData, labels: LabelSpace, margin: float, fit_intercept: bool
) -> list[TrainingSet]:
    """Return each source's labelled rows, anchored at least squares."""
    parts = data.settings.sources, data.sources, labels.sources, labels.source_vectors
    return [
        _with_least_squares(
            labelled_set(source, targets, vectors, None, domain), margin, fit_intercept
        )
        for domain, source, targets, vectors in zip(*parts, strict=True)
    ]


def _with_least_squares(
    training: TrainingSet, margin: float, fit_intercept: bool
) -> TrainingSet:
    """Anchor labelled rows at ridge regression on their classes."""
    n_classes = training.proba.shape[1]
    # The more classes share the probability, the smaller the gaps between them.
    gap = margin * np.clip(n_classes / 2, 2, 20)
    ridge = Ridge(
        _SOURCE_PENALTY * total_variance(training.inputs), fit_intercept=fit_intercept
    )
    targets = gap * (training.proba - training.branch.are_tags / 2)
    ridge.fit(training.inputs.astype(float), targets)
    coef = ridge.coef_.reshape(n_classes, -1).T
    return replace(
        training, anchor=Anchor(coef, np.zeros(n_classes) + ridge.intercept_)
    )


def _untrained(
    prepared: PreparedDomain,
    targets: Targets,
    label_vectors: np.ndarray,
    domain: Domain | None = None,
) -> Branch:
    is_numeric_source = domain is not None and prepared.featurizer.vectorizer is None
    return Branch(
        domain,
        prepared.featurizer,
        targets.classes,
        label_vectors,
        targets.are_tags,
        word_scores=None,
        weights=np.empty(0),
        intercept=np.empty(0),
        reference_rows=reference_rows(prepared.matrix) if is_numeric_source else None,
    )


def _class_weights(class_weight: np.ndarray | str, totals: np.ndarray) -> np.ndarray:
    if isinstance(class_weight, str):
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if not class_weight @ totals:
        raise ValueError("class_weight gives zero weight to every class that has rows.")
    return class_weight


def pseudo_labelled_set(
    pseudo: PseudoLabels, class_weight: np.ndarray | str, alpha: float
) -> TrainingSet:
    """Return the target's rows, real and interpolated, with their pseudo-labels."""
    task, n_real = pseudo.task, len(pseudo.task.positions)
    targets, features = task.labels.target, task.features
    weights = np.ones(len(pseudo.logits))
    weights[:n_real] = targets.weights[task.positions]
    weights[task.pool] /= weights[task.pool].mean() if task.pool.size else 1
    weights[task.labelled] = task.given.weights
    shifts = _class_shifts(pseudo, weights, class_weight)
    logits = pseudo.logits + shifts.astype(np.float32)

    scales = _column_scales(task, pseudo.shares)
    penalty = alpha * float(np.interp(len(task.pool), [0, n_real], ANCHOR_PENALTIES))
    coef, intercept = _linear_model(
        pseudo, logits[:n_real], weights[:n_real], scales, penalty
    )
    coef, intercept = SMOOTHING * coef, SMOOTHING * intercept
    branch = _untrained(task.data.target, targets, task.labels.target_vectors)
    columns = branch.featurizer.input_columns(features)
    anchor = coef[columns]
    if features.n_sparse and not branch.featurizer.keeps_words:
        words, zeros = np.arange(features.n_sparse), np.zeros_like(intercept)
        branch = replace(branch, word_scores=LinearMap(words, coef[words], zeros))
        anchor = np.vstack([anchor, np.eye(task.n_classes)])
    inputs, scales = branch.inputs(features), scales[columns]
    if branch.word_scores is not None:
        scale = WORD_SCORES_LENGTH / np.sqrt(total_variance(inputs[:, len(columns) :]))
        scales = np.append(scales, np.full(task.n_classes, scale))

    # Pseudo-labels from a part of the labels must not outvote a model of them all.
    limit = _constants.MAX_KERNEL_ROWS
    known = limit / max(len(task.labelled), limit)
    weights[np.r_[task.pool, n_real : len(weights)]] *= known**2
    proba = probabilities(logits, task.are_tags)
    given = task.given.indicators * (1 if task.are_tags else np.exp(shifts))
    blend = EXPERTS_SHARE_OF_LABEL * known
    blended = (1 - blend) * given + blend * proba[task.labelled]
    proba[task.labelled] = (
        blended if task.are_tags else blended / blended.sum(axis=1)[:, None]
    )
    proba[proba < 1e-6] = 0

    pool = task.pool[sample_rows(len(task.pool), _constants.MAX_NETWORK_ROWS)]
    real = np.r_[task.labelled, pool]
    rows = np.r_[real, n_real : len(weights)]
    stack = sparse.vstack if sparse.issparse(inputs) else np.vstack
    inputs = stack([inputs[real], pseudo.interpolation @ inputs])
    return TrainingSet(
        branch, inputs, proba[rows], weights[rows], scales, Anchor(anchor, intercept)
    )


def _class_shifts(
    pseudo: PseudoLabels, weights: np.ndarray, class_weight: np.ndarray | str
) -> np.ndarray:
    """Weighing a class shifts its logits, for given and inferred labels alike."""
    if pseudo.task.are_tags:
        return np.full(pseudo.task.n_classes, tag_lean(pseudo.logits))
    shifts = np.log(pseudo.task.class_weights)
    totals = weights @ probabilities(pseudo.logits, are_tags=False)
    totals *= pseudo.task.class_weights
    shifts += np.log(np.maximum(_class_weights(class_weight, totals), 1e-9))
    return shifts - shifts.mean()


def _column_scales(task: Task, shares: dict[str, float]) -> np.ndarray:
    """Return the factors under which each view counts as much as its experts do."""
    scales = np.zeros(task.features.n_columns, dtype=np.float32)
    for view in task.views:
        is_dense = view.columns >= task.features.n_sparse
        # A view that no expert reads may still tell the pseudo-labels apart.
        share = 0.9 * shares.get(view.name, 0) + 0.1 / len(task.views)
        scales[view.columns] = np.sqrt(share) * np.where(
            is_dense, view.scales[1], view.scales[0]
        )
    for key, columns in task.model_columns.items():
        scales[columns] = np.sqrt(0.9 * shares.get(key, 0) + 0.1)
    return scales


def _linear_model(
    pseudo: PseudoLabels,
    logits: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    penalty: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the logits by ridge regression, around their known linear part."""
    features, featurizer = pseudo.task.features, pseudo.task.data.target.featurizer
    known = np.zeros((features.n_columns, logits.shape[1]), dtype=np.float32)
    for part in pseudo.linear:
        known[part.columns] += part.coef
    is_read = np.ones(features.n_columns, dtype=bool)
    if featurizer.keeps_words:
        is_read = np.isin(
            np.arange(features.n_columns), featurizer.input_columns(features)
        )
    known, scales = known * is_read[:, None], scales * is_read
    residuals = logits - features @ known
    centre, level = features.dense.mean(axis=0), residuals.mean(axis=0)
    first, second = np.split(scales, [features.n_sparse])
    words = features.sparse.copy()
    words.data *= first[words.indices]
    scaled = Features(words, (features.dense - centre) * second)
    # The logits are smooth already, so a few steps come close enough.
    coef, intercept = fit_ridge(
        scaled, residuals - level, weights, penalty, max_steps=4
    )
    coef *= scales[:, None]
    return known + coef, level + intercept - centre @ coef[features.n_sparse :]


def total_variance(inputs: Matrix) -> float:
    """Return the mean squared distance of the rows from their mean; 1 if that is 0."""
    if sparse.issparse(inputs):
        return float(inputs.power(2).sum()) / inputs.shape[0] or 1.0  # not centred
    variance = float(inputs.var(axis=0, dtype=float).sum())
    rounding = 1e-12 * float(np.sum(inputs[0].astype(float) ** 2))
    return variance if variance > rounding else 1.0
