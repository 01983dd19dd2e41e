"""Evidence from the pool: labels that travel along the graph, as far as it leads."""

from typing import Self

import numpy as np

from skhet.data._folds import NEVER_TESTED
from skhet.evidence._base import Evidence
from skhet.evidence._context import Context, Examples
from skhet.evidence._ridge import balanced
from skhet.evidence._weighting import standardised

# Labels travel far only where neighbours are very near, as along a curve.
_WEIGHT = 2.0
_MIN_LOCALITY = 0.8
_PROPAGATION = 0.95
_PROPAGATION_STEPS = 40


class LabelPropagation(Evidence):
    """Each class's share of the labels that long random walks bring to a row."""

    kind = "neighbors"
    requirement = "unlabelled rows in X"
    needs_graph = True

    def __init__(self, context: Context, default_weight: float) -> None:
        self.context, self.default_weight = context, default_weight

    @classmethod
    def gather(cls, context: Context) -> dict[str, list[Self]]:
        thinness = (context.graph.locality - _MIN_LOCALITY) / (1 - _MIN_LOCALITY)
        return {cls.kind: [cls(context, _WEIGHT * thinness)] if thinness > 0 else []}

    def held_out_scores(self, examples: Examples, folds: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(folds), self.context.n_classes))
        for fold in np.unique(folds[folds != NEVER_TESTED]):
            test = np.flatnonzero(folds == fold)
            kept = np.setdiff1d(np.arange(len(examples.codes)), test)
            shares = self._shares(Examples(*(field[kept] for field in examples)))
            scores[test] = shares[self.context.labelled[test]]
        return standardised(scores)

    def pool_scores(self, examples: Examples) -> np.ndarray:
        return standardised(self._shares(examples)[self.context.pool])

    def _shares(self, examples: Examples) -> np.ndarray:
        indicators = examples.codes[:, None] == np.arange(self.context.n_classes)
        weights = balanced(examples.codes, examples.weights)
        seeds = examples.mixing.T @ (indicators * weights[:, None])
        reached = self.context.smoothed(seeds, _PROPAGATION, _PROPAGATION_STEPS)
        return reached / (reached.sum(axis=1, keepdims=True) + 1e-30)
