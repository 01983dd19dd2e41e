"""Evidence from the labelled rows: ridge regression, on diffused features or plain."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import ridge_regression

from skhet.data._folds import deal_folds
from skhet.data._targets import rank_within_class

FEATURE_DIFFUSION = 0.85
_RIDGE_PENALTY = 0.3
_N_FOLDS = 5
# The share of a class's pool rows that stand in as examples, and how many labels they
# are worth together.
_STAND_IN_SHARE = 0.2
_STAND_IN_WORTH = 2.5


class Examples(NamedTuple):
    """The rows that ridge learns from."""

    rows: np.ndarray  # positions in the features
    codes: np.ndarray
    weights: np.ndarray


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


def held_out_scores(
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


def with_stand_ins(
    examples: Examples, pool: np.ndarray, logits: np.ndarray
) -> Examples:
    """Add, for each class, the surest of the `pool` rows that are predicted for it.

    They fill out a class that has two labels or none. Their number follows the
    predictions, so nothing assumes balanced classes.
    """
    order = np.argsort(-log_softmax(logits, axis=1).max(axis=1), kind="stable")
    codes = logits[order].argmax(axis=1)
    counts = np.ceil(_STAND_IN_SHARE * np.bincount(codes))[codes]
    is_tie = np.ptp(logits[order], axis=1) < 1e-3
    chosen = (rank_within_class(codes) < counts) & ~is_tie
    return Examples(
        np.append(examples.rows, pool[order[chosen]]),
        np.append(examples.codes, codes[chosen]),
        np.append(examples.weights, _STAND_IN_WORTH / counts[chosen]),
    )
