"""The query strategies, as modAL calls them: ``strategy(learner, X, n_instances)``."""

from typing import Any

import numpy as np

from skhet.active._candidates import as_candidates
from skhet.active._utilities import (
    best_first,
    coverage_picks,
    density_overlap_utilities,
    feature_entropy_utilities,
    projection_entropy_utilities,
    random_utilities,
)


def coverage(
    learner: Any, X: Any, n_instances: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the rows that stand for most of what the model is still unsure about.

    Each pick adds the most kernel coverage of the pool's diffused features, given
    the labelled rows and the earlier picks. Pool rows count by their uncertainty.
    The idea is known as MaxHerding and Uncertainty Herding.

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        Any classifier will do, and it needs no label yet.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The share of the pool's weight that each pick newly covers.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skhet.active import ProactiveLearner, coverage
    >>> X, y = make_blobs(centers=4, cluster_std=0.3, random_state=0)
    >>> indices, _ = coverage(ProactiveLearner(), X, n_instances=4)
    >>> sorted(y[indices].tolist())
    [0, 1, 2, 3]
    """
    return coverage_picks(as_candidates(learner, X), n_instances)


def density_overlap(
    learner: Any, X: Any, n_instances: int = 1, *, bandwidth: float | str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows where the projected target and source are both dense (MD, Eq. 4).

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        Its classifier must be a HeteroEmbeddingClassifier with a source.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.
    bandwidth : float or "auto", default="auto"
        The h of Eq. 5. "auto" is Scott's rule on both domains' projections.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The logarithm of the smaller density.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skhet import Domain, HeteroEmbeddingClassifier
    >>> from skhet.active import ProactiveLearner, density_overlap
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> classifier = HeteroEmbeddingClassifier(source=Domain(X[::2], y[::2]))
    >>> learner = ProactiveLearner(classifier).fit(X[1::20], y[1::20])
    >>> indices, scores = density_overlap(learner, X[3::20], n_instances=2)
    >>> bool(scores[0] >= scores[1])
    True
    """
    candidates = as_candidates(learner, X)
    return best_first(density_overlap_utilities(candidates, bandwidth), n_instances)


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
    candidates = as_candidates(learner, X)
    return best_first(projection_entropy_utilities(candidates), n_instances)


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
    return best_first(feature_entropy_utilities(as_candidates(learner, X)), n_instances)


def random(learner: Any, X: Any, n_instances: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows by lot: the baseline that any strategy should beat.

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        Its `random_state` seeds the draw.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The numbers drawn, between 0 and 1.

    Examples
    --------
    >>> from skhet.active import ProactiveLearner, random
    >>> indices, _ = random(ProactiveLearner(), [[0], [1], [2]], n_instances=3)
    >>> sorted(indices.tolist())
    [0, 1, 2]
    """
    return best_first(random_utilities(as_candidates(learner, X)), n_instances)
