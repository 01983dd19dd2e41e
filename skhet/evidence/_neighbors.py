"""Evidence from the labelled rows: ridge regression, on diffused features or plain."""

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import ridge_regression

from skhet.data._targets import rank_within_class

FEATURE_DIFFUSION = 0.85
_RIDGE_PENALTY = 0.3
_N_FOLDS = 5
# A class's likeliest pool rows: their share of an average class, and how many labels
# they are worth together.
_SEED_SHARE = 0.2
_SEED_WORTH = 2.5


def ridge_coef(
    features: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """Regress class indicators on centred features.

    There is no intercept, so a class scores by how far it stands out from the
    average row, and not by its share of a handful of labels.
    """
    if codes.size == 0:
        return np.zeros((features.shape[1], n_classes))
    indicators = (codes[:, None] == np.arange(n_classes)).astype(float)
    coef = ridge_regression(
        features.astype(float), indicators, _RIDGE_PENALTY, sample_weight=weights
    )
    return coef.T - coef.mean(axis=0)[:, None]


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
        coef = ridge_coef(features[train], codes[train], weights[train], n_classes)
        scores[~train] = features[~train] @ coef
    return scores


def likeliest_rows(
    logits: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pick pool rows to stand in as examples: their positions, codes and weights.

    They are few and count for little, so they fill out a class that has two labels
    or none without assuming that the classes are balanced.
    """
    n_rows, n_classes = logits.shape
    n_seeds = max(1, round(_SEED_SHARE * n_rows / n_classes))
    rows = np.argsort(-log_softmax(logits, axis=1)[:, classes], axis=0)[
        :n_seeds
    ].ravel()
    # In a small pool the likeliest row may belong to another class altogether.
    codes = np.tile(classes, n_seeds)
    agrees = logits[rows].argmax(axis=1) == codes
    return rows[agrees], codes[agrees], np.full(agrees.sum(), _SEED_WORTH / n_seeds)
