"""Evidence from the labelled rows: ridge regression on their features."""

from typing import Self

import numpy as np
from sklearn.linear_model import ridge_regression

from skhet.data._folds import deal_folds
from skhet.evidence._base import Context, Evidence, Examples
from skhet.evidence._weighting import spread

_WEIGHT = 1.2
# Diffusion does not suit all data, so the plain features keep a say beside it.
_WEIGHT_BESIDE_THE_GRAPH = 0.6
_RIDGE_PENALTY = 0.3
_N_FOLDS = 5


class LabelledRowsEvidence(Evidence):
    """Ridge on the rows' own features. It is always in use, and is not reported."""

    kind = "labelled rows"
    requirement = "nothing"

    def __init__(
        self, context: Context, features: np.ndarray, default_weight: float
    ) -> None:
        self.context, self.features = context, features
        self.default_weight = default_weight
        self._held_out = held_out_ridge(features, context.given, context.n_classes)

    @classmethod
    def gather(cls, context: Context) -> dict[str, Self]:
        weight = _WEIGHT_BESIDE_THE_GRAPH if context.uses_graph else _WEIGHT
        return {cls.kind: cls(context, context.centred(), weight)}

    def held_out_scores(self) -> np.ndarray:
        return self._held_out / spread(self._held_out)

    def scores(self, examples: Examples, *, on_pool: bool) -> np.ndarray:
        context = self.context
        rows = context.pool if on_pool else context.given.rows
        scores = ridge_scores(self.features, examples, context.n_classes, rows)
        if not on_pool and self._held_out.any():
            # Rows that trained the ridge stand further apart than new rows will.
            return scores / (spread(self._held_out) * context.data.inflation)
        return scores / spread(scores)


def ridge_scores(
    features: np.ndarray, examples: Examples, n_classes: int, rows: np.ndarray
) -> np.ndarray:
    """Regress class indicators on the examples, and score `rows` of `features`.

    Scores are centred among the classes that have an example; the others score 0.
    """
    scores = np.zeros((len(rows), n_classes))
    seen = np.unique(examples.codes)
    if len(seen) > 1:
        # A dominant class sits at the centre of the rows: only a bias can find it.
        inputs = np.column_stack([features[examples.rows], np.ones(len(examples.rows))])
        indicators = (examples.codes[:, None] == seen) - 1 / len(seen)
        coef = ridge_regression(
            inputs, indicators, _RIDGE_PENALTY, sample_weight=examples.weights
        ).astype(features.dtype)
        scores[:, seen] = features[rows] @ coef[:, :-1].T + coef[:, -1]
    return scores


def held_out_ridge(
    features: np.ndarray, examples: Examples, n_classes: int
) -> np.ndarray:
    """Score each example without its own label; a class's only row scores 0.

    Every fold takes rows from all classes alike. Leaving out one row at a time would
    weaken only the true class, which at two labels a class halves its score.
    """
    folds = deal_folds(examples.codes, _N_FOLDS, restart=True)
    scores = np.zeros((len(folds), n_classes))
    for fold in np.unique(folds[folds >= 0]):
        test = folds == fold
        others = Examples(*(field[~test] for field in examples))
        scores[test] = ridge_scores(features, others, n_classes, examples.rows[test])
    return scores
