"""Dealing labelled rows into folds, when classes may have very few rows."""

import numpy as np

# In place of a fold.
NEVER_TESTED = -1


def rank_within_class(codes: np.ndarray) -> np.ndarray:
    """Number the rows of each class 0, 1, 2, ... in their order."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), dtype=int)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def deal_folds(codes: np.ndarray, n_folds: int, *, restart: bool = False) -> np.ndarray:
    """Deal out the rows of one class after another, and return each row's fold.

    A class's only row gets NEVER_TESTED, so that it always trains. Unlike
    StratifiedKFold, this accepts classes with fewer rows than there are folds.

    With `restart`, every class starts at fold 0, so that a fold takes rows from all
    classes alike and late folds may stay empty. Otherwise the folds are of even size.
    """
    counts = np.bincount(codes)
    turns = rank_within_class(codes)
    if not restart:
        turns += (np.cumsum(counts) - counts)[codes]
    return np.where(counts[codes] > 1, turns % n_folds, NEVER_TESTED)


def deal_tag_folds(indicators: np.ndarray, n_folds: int) -> np.ndarray:
    """Return each row's fold, by iterative stratification, the rarest tag first.

    A row goes to the fold that has least of that tag, and of those to the smallest.
    """
    folds = np.full(len(indicators), NEVER_TESTED)
    held = np.zeros((n_folds, indicators.shape[1]), dtype=int)
    sizes = np.zeros(n_folds, dtype=int)
    for tag in np.argsort(indicators.sum(axis=0), kind="stable"):
        for row in np.flatnonzero(indicators[:, tag] & (folds == NEVER_TESTED)):
            fold = np.lexsort([sizes, held[:, tag]])[0]
            folds[row] = fold
            held[fold] += indicators[row]
            sizes[fold] += 1
    return folds
