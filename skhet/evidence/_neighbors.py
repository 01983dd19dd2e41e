"""Evidence from the pool: rows that the neighbour graph ties together share a class."""

import numpy as np
from sklearn.preprocessing import normalize

from skhet.evidence._base import Evidence
from skhet.evidence._block_factors import NOISE
from skhet.evidence._context import Context, Examples
from skhet.evidence._propagation import LabelPropagation
from skhet.evidence._ridge import RidgeEvidence

_WEIGHT = 1.2
# Neighbours share their topic, but seldom all their tags.
_WEIGHT_FOR_TAGS = 0.2


class NeighborsEvidence(RidgeEvidence):
    """Ridge with the kernel exp(cosine - 1), on features diffused over the graph."""

    kind = "neighbors"
    requirement = "unlabelled rows in X"
    needs_graph = True

    def __init__(self, context: Context) -> None:
        weight = _WEIGHT_FOR_TAGS if context.labels.target.are_tags else _WEIGHT
        # Between unrelated rows, this kernel is 1/e rather than 0.
        super().__init__(context, weight, NOISE * (1 - np.exp(-1)))
        self._points = context.diffused()

    @classmethod
    def gather(cls, context: Context) -> dict[str, list[Evidence]]:
        if not context.uses_graph:
            return {}
        return {cls.kind: [cls(context), *LabelPropagation.gather(context)[cls.kind]]}

    def kernel(self, examples: Examples) -> np.ndarray:
        points = normalize(examples.mixing @ self._points)
        return np.exp(points @ points.T - 1)

    def predict_pool(self, examples: Examples, dual_coef: np.ndarray) -> np.ndarray:
        cosines = self._points @ normalize(examples.mixing @ self._points).T
        return (np.exp(cosines, out=cosines) @ dual_coef)[self.context.pool] / np.exp(1)
