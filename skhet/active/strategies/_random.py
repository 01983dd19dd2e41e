"""The baseline that any strategy should beat."""

from typing import Any

import numpy as np

from skhet._persistence import public
from skhet.active.strategies._base import Candidates, Strategy


@public("skhet.active")
def random(learner: Any, X: Any, n_instances: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows at random: the baseline that any strategy should beat.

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
    return Random()(learner, X, n_instances)


class Random(Strategy):
    """A number drawn for each row."""

    def utilities(self, candidates: Candidates) -> np.ndarray:
        return candidates.random_scores()
