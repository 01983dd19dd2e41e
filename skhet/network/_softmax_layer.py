"""The paper's variant, in which a softmax layer takes the place of Eq. 2."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from skhet.network._network import Branch, Network, SoftmaxLayer
from skhet.network._training_set import TrainingSet, total_variance

# The layer's inputs are scaled to this length, which sets the strength of its penalty.
_INPUT_LENGTH = 3.0
# A softmax layer cannot learn a class that has no row.
_UNTAUGHT_LOGIT = -30.0


def with_softmax_layer(
    network: Network, branch: Branch, training: TrainingSet
) -> Branch:
    """Return the branch with a softmax layer, fitted on the rows in label space."""
    basis = linalg.orth(network.shared.T)
    projection = network.hidden(branch, training.inputs) @ (network.shared @ basis)
    codes = training.proba.argmax(axis=1)
    taught = np.unique(codes)

    n_classes = training.proba.shape[1]
    coef = np.zeros((projection.shape[1], n_classes))
    intercept = np.full(n_classes, _UNTAUGHT_LOGIT)
    intercept[taught] = 0
    if len(taught) > 1 and projection.size:
        scale = _INPUT_LENGTH / np.sqrt(total_variance(projection))
        regression = LogisticRegression(max_iter=1000)
        regression.fit(projection * scale, codes, training.weights)
        # A binary model has one row of coefficients, for the second class.
        modelled = taught[-len(regression.coef_) :]
        coef[:, modelled] = scale * regression.coef_.T
        intercept[modelled] = regression.intercept_
    return replace(branch, softmax_layer=SoftmaxLayer(basis @ coef, intercept))
