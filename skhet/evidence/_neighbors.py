"""Evidence from the labelled rows: ridge regression, on diffused features or plain."""

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import ridge_regression

from skhet.data._targets import rank_within_class

FEATURE_DIFFUSION = 0.85
_RIDGE_PENALTY = 0.3
_N_FOLDS = 5
# The share of a class's pool rows that stand in as examples, and how many labels they
# are worth together.
_SEED_SHARE = 0.2
_SEED_WORTH = 2.5


def ridge_scores(
    examples: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    rows: np.ndarray,
) -> np.ndarray:
    """Regress class indicators on `examples`, and score `rows`.

    Scores are centred among the classes that have an example; the others score 0.
    """
    scores = np.zeros((len(rows), n_classes))
    seen = np.unique(codes)
    if len(seen) > 1:
        # A dominant class sits at the centre of the rows: only a bias can find it.
        with_bias = np.column_stack([examples, np.ones(len(examples))])
        indicators = (codes[:, None] == seen) - 1 / len(seen)
        coef = ridge_regression(
            with_bias, indicators, _RIDGE_PENALTY, sample_weight=weights
        )
        scores[:, seen] = rows @ coef[:, :-1].T.astype(rows.dtype) + coef[:, -1]
    return scores


def held_out_scores(
    features: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """Score each labelled row without its own label; a class's only row scores 0.

    Every fold takes rows from all classes alike. Leaving out one row at a time would
    weaken only the true class, which at two labels a class halves its score.
    """
    folds = rank_within_class(codes) % _N_FOLDS
    folds[np.bincount(codes)[codes] == 1] = -1
    scores = np.zeros((len(codes), n_classes))
    for fold in np.unique(folds[folds >= 0]):
        train = folds != fold
        scores[~train] = ridge_scores(
            features[train], codes[train], weights[train], n_classes, features[~train]
        )
    return scores


def likeliest_rows(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pick pool rows to stand in as examples: their positions, codes and weights.

    Each class gets the surest of the rows predicted for it, however many those are,
    so that nothing assumes balanced classes.
    """
    order = np.argsort(-log_softmax(logits, axis=1).max(axis=1), kind="stable")
    codes = logits[order].argmax(axis=1)
    n_seeds = np.ceil(_SEED_SHARE * np.bincount(codes))[codes]
    is_tie = np.ptp(logits[order], axis=1) < 1e-3
    is_seed = (rank_within_class(codes) < n_seeds) & ~is_tie
    return order[is_seed], codes[is_seed], _SEED_WORTH / n_seeds[is_seed]
