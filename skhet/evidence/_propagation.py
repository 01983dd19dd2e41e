"""Evidence from the pool: labels that travel along the graph, as far as it leads."""

from typing import Self

import numpy as np

from skhet.evidence._base import RefittedEvidence
from skhet.evidence._context import Context, Examples
from skhet.evidence._ridge import balanced

# Labels travel far only where neighbours are very near, as along a curve.
_WEIGHT = 2.0
_MIN_LOCALITY = 0.8
_PROPAGATION = 0.95
_PROPAGATION_STEPS = 40


class LabelPropagation(RefittedEvidence):
    """Each class's share of the labels that long random walks bring to a row."""

    kind = "neighbors"
    requirement = "unlabelled rows in X"
    needs_graph = True

    @classmethod
    def gather(cls, context: Context) -> dict[str, list[Self]]:
        thinness = (context.graph.locality - _MIN_LOCALITY) / (1 - _MIN_LOCALITY)
        return {cls.kind: [cls(context, _WEIGHT * thinness)] if thinness > 0 else []}

    def scores(self, examples: Examples) -> np.ndarray:
        indicators = examples.codes[:, None] == np.arange(self.context.n_classes)
        weights = balanced(examples.codes, examples.weights)
        seeds = examples.mixing.T @ (indicators * weights[:, None])
        reached = self.context.smoothed(seeds, _PROPAGATION, _PROPAGATION_STEPS)
        return reached / (reached.sum(axis=1, keepdims=True) + 1e-30)
