"""The coordinates in which the network is trained.

The loss sees W_f only through the label vectors, so the network is solved in their
span, and expanded after. The inputs are scaled to unit length meanwhile, so that one
`alpha` suits any features.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import row_norms

from skhet.data._rows import Matrix
from skhet.network._loss import Batch
from skhet.network._network import Branch
from skhet.network._training_set import TrainingSet, append_columns

# The constant last input, whose weights are the intercept.
BIAS_INPUT = 0.5
# How much more the target's label vectors count than a source's in ordering the basis.
_TARGET_PRIORITY = 10


class StandardisedDomain:
    """One domain's standardised inputs, with the scales that convert weights back.

    Attributes
    ----------
    rows : Batch
        Inputs ``(x - centre) * scales`` and the classes' contrasts in `basis`, both
        of mean squared length 1. With an intercept, the inputs end in BIAS_INPUT.
    """

    def __init__(
        self, training: TrainingSet, basis: np.ndarray, fit_intercept: bool
    ) -> None:
        self.training = training
        self.fit_intercept = fit_intercept
        self.centre = np.zeros(training.inputs.shape[1])
        if sparse.issparse(training.inputs):
            inputs = training.inputs @ sparse.diags(training.scales)
        else:
            # A few LSA rows lie closer to their own mean than new rows do.
            has_reliable_mean = training.anchor is not None or not training.is_only_lsa
            if fit_intercept and has_reliable_mean:
                self.centre = training.inputs.mean(axis=0, dtype=float)
            centred = training.inputs - self.centre.astype(np.float32)
            inputs = centred * training.scales.astype(np.float32)

        length = typical_length(inputs)
        self.scales = training.scales / length
        inputs = inputs / length
        if fit_intercept:
            bias = np.full((inputs.shape[0], 1), BIAS_INPUT, dtype=np.float32)
            inputs = append_columns(inputs, bias)

        vectors = training.contrasts @ basis.T
        self.label_length = typical_length(vectors)
        self.vectors = vectors / self.label_length
        self.rows = Batch(
            inputs, training.proba, training.weights, self.vectors, training.family
        )

    def anchor_projection(self, shared: np.ndarray) -> np.ndarray:
        """Return the W that brings ``x W shared Y'`` closest to the anchor's scores."""
        if self.training.anchor is None:
            return np.zeros((self.rows.inputs.shape[1], len(shared)))
        coef, intercept = self.training.anchor
        scales = np.where(self.scales > 0, self.scales, np.inf)
        standardised_coef = coef / scales[:, None]
        if self.fit_intercept:
            bias = (self.centre @ coef + intercept) / BIAS_INPUT
            standardised_coef = np.vstack([standardised_coef, bias])
        class_directions = shared @ self.vectors.T
        # Telling nearly equal label vectors apart would take enormous weights.
        return standardised_coef @ np.linalg.pinv(class_directions, 1e-3)

    def branch(self, projection: np.ndarray) -> Branch:
        """Convert a trained projection to the original inputs and label vectors."""
        projection = projection.astype(float) / self.label_length
        weights = projection[: len(self.centre)] * self.scales[:, None]
        intercept = -self.centre @ weights
        if self.fit_intercept:
            intercept += BIAS_INPUT * projection[-1]
        return Branch(weights, intercept, self.training.label_vectors)


def label_basis(contrasts: Sequence[np.ndarray]) -> np.ndarray:
    """Return orthonormal rows that span the contrasts of the target and each source.

    The directions that matter most to the target come first, so that a small M_C
    keeps them.
    """
    target, *sources = contrasts
    stacked = np.vstack([_TARGET_PRIORITY * target, *sources])
    _, strengths, basis = linalg.svd(stacked, full_matrices=False)
    return basis[strengths >= 1e-6 * strengths[0]]


def whitened_label_basis(contrasts: Sequence[np.ndarray]) -> np.ndarray:
    """Return `label_basis`, scaled so that the classes spread alike along each row.

    Similar label vectors can then be told apart in as few steps as any others.
    """
    basis = label_basis(contrasts)
    spreads = np.linalg.norm(basis @ np.vstack(contrasts).T, axis=1, keepdims=True)
    return basis / np.maximum(spreads, 1e-2 * spreads.max())


def typical_length(rows: Matrix) -> float:
    """Return the rows' root mean squared length; 1 if that is 0."""
    return float(np.sqrt(row_norms(rows, squared=True).mean())) or 1.0
