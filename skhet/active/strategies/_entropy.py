"""The paper's two entropies: of the projection (PE), and of its baseline."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, softmax
from sklearn.linear_model import LogisticRegression

from skhet._persistence import public
from skhet._pipelines import last_step
from skhet.active._estimators import ends_in_embedding, or_default
from skhet.active._model import in_batches
from skhet.active._rows import Selection
from skhet.active.strategies._base import Candidates, Strategy


@public("skhet.active")
def projection_entropy(
    learner: Any, X: Any, n_instances: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows whose projection is equally close to many labels (PE, Eq. 6).

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        Its classifier must be a HeteroEmbeddingClassifier.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The entropy of the softmax of the dot products with the label vectors.

    Examples
    --------
    >>> from skhet.active import ProactiveLearner, projection_entropy
    >>> learner = ProactiveLearner().fit([[0], [1], [9], [10]], list("aabb"))
    >>> projection_entropy(learner, [[0], [5], [10]])[0]
    array([1])
    """
    return ProjectionEntropy()(learner, X, n_instances)


@public("skhet.active")
def feature_entropy(
    learner: Any, X: Any, n_instances: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows that a logistic model of the input features is least sure about.

    This is the paper's baseline. It uses neither the source nor the label vectors.

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        Only its labelled rows and its way to make features are used.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The entropy of the logistic model's posterior.

    Examples
    --------
    >>> from skhet.active import ProactiveLearner, feature_entropy
    >>> learner = ProactiveLearner().fit([[0], [1], [9], [10]], list("aabb"))
    >>> feature_entropy(learner, [[0], [5], [10]])[0]
    array([1])
    """
    return FeatureEntropy()(learner, X, n_instances)


def check_projection(learner: Any, strategy: str) -> None:
    """Refuse a classifier that has no label space."""
    if not ends_in_embedding(or_default(learner.estimator)):
        raise ValueError(
            f"{strategy} needs a projection into label space, which "
            f"{type(last_step(learner.estimator)).__name__} does not have. Use a "
            "HeteroEmbeddingClassifier, or a strategy such as 'coverage'."
        )


class ProjectionEntropy(Strategy):
    """Eq. 6, on the softmax of the dot products."""

    def check(self, learner: Any) -> None:
        check_projection(learner, "projection_entropy")

    def is_ready(self, candidates: Candidates) -> bool:
        # `set_params` may have brought another kind of classifier since the last fit.
        return candidates.model.is_informed and ends_in_embedding(
            candidates.model.fitted
        )

    def utilities(self, candidates: Candidates) -> np.ndarray:
        label_vectors = last_step(candidates.model.fitted).label_vectors_

        def entropy(rows: Selection) -> np.ndarray:
            products = candidates.model.projection(rows).astype(float) @ label_vectors.T
            return entr(softmax(products, axis=1)).sum(axis=1)

        return in_batches(entropy, candidates.pool)


class FeatureEntropy(Strategy):
    """The entropy of a logistic model's posterior on the input features."""

    def is_ready(self, candidates: Candidates) -> bool:
        return len(set(candidates.labels.values())) > 1

    def utilities(self, candidates: Candidates) -> np.ndarray:
        def features(rows: Selection) -> Any:
            # In single precision, L-BFGS stops short of the optimum.
            return candidates.space.features(rows).astype(float)

        model = LogisticRegression(max_iter=1000)
        # Each set of tags counts as a class.
        labels = pd.Series(candidates.labels).sort_index()
        model.fit(features(candidates.labelled), labels.factorize(sort=True)[0])
        return in_batches(
            lambda rows: entr(model.predict_proba(features(rows))).sum(axis=1),
            candidates.pool,
        )
