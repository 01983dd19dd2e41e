"""A training set without units, so that one `alpha` suits any features."""

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import row_norms

from skhet.data._rows import Matrix
from skhet.embedding._loss import Task
from skhet.embedding._training_set import TrainingSet, total_variance
from skhet.preparation._matrix import side_by_side

BIAS_INPUT = 0.5


class Problem:
    """One domain's `task` for the solver, and the way back to its own units."""

    def __init__(
        self, training: TrainingSet, basis: np.ndarray, fit_intercept: bool
    ) -> None:
        self.training, self.fit_intercept = training, fit_intercept
        inputs, self.centre = training.inputs, np.zeros(training.inputs.shape[1])
        # A few LSA rows lie closer to their own mean than new rows do.
        is_centred = fit_intercept and bool(training.feature_map.is_dense.any())
        if sparse.issparse(inputs):
            inputs = inputs @ sparse.diags(training.scales)
        else:
            self.centre += is_centred * inputs.mean(axis=0, dtype=float)
            inputs = (inputs - self.centre) * training.scales
        is_centred = is_centred and not sparse.issparse(inputs)
        length = (
            np.sqrt(total_variance(inputs)) if is_centred else typical_length(inputs)
        )
        self.scales = training.scales / length
        inputs = (inputs / length).astype(np.float32)
        if fit_intercept:
            bias = np.full((inputs.shape[0], 1), BIAS_INPUT, dtype=np.float32)
            inputs = side_by_side([inputs, bias])

        centred = training.contrasts @ basis.T
        self.label_length = typical_length(centred)
        self.label_vectors = centred / self.label_length
        taught, codes = np.arange(len(centred)), training.codes
        if training.are_tags:
            codes = training.proba > 0.5
        elif training.anchor is not None:
            # A class with no row keeps its anchor, instead of losing to every row.
            taught, codes = np.unique(codes, return_inverse=True)
        # A hinge knows no doubt, so a pseudo-label counts by its lead over the next.
        weights = training.weights * (training.leads + 1e-9)
        self.task = Task(inputs, codes, weights, self.label_vectors[taught])

    def projection(self, shared: np.ndarray) -> np.ndarray:
        """Return the linear projection that comes closest to the anchor's scores."""
        if self.training.anchor is None:
            return np.zeros((self.task.features.shape[1], len(shared)))
        coef, intercept = self.training.anchor
        bias = (self.centre @ coef + intercept) / BIAS_INPUT
        scores = np.vstack([coef / self.scales[:, None], *[bias] * self.fit_intercept])
        return self.from_scores(scores, shared)

    def from_scores(self, scores: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """Return the values of the shared layer that give these class scores."""
        # Telling nearly equal label vectors apart would take enormous weights.
        return scores @ linalg.pinv(shared @ self.label_vectors.T, rtol=1e-3)

    def expand(self, solved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return weights and intercept for the original inputs and label vectors."""
        solved = solved.astype(float) / self.label_length
        weights = solved[: len(self.centre)] * self.scales[:, None]
        bias = BIAS_INPUT * solved[-1] if self.fit_intercept else 0
        return weights, bias - self.centre @ weights


def typical_length(rows: Matrix) -> float:
    """Return the rows' root mean squared length; 1 if that is 0."""
    return float(np.sqrt(row_norms(rows, squared=True).mean())) or 1.0
