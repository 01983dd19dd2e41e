"""Dealing labelled rows into folds, when classes may have very few rows."""

import numpy as np
from scipy import sparse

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


def deal_by_rarest_class(
    counts: sparse.csr_array, sizes: np.ndarray, n_folds: int
) -> np.ndarray:
    """Return the fold of each unit, such as a row with tags or a group of rows.

    This is iterative stratification. Starting with the rarest class, each unit that has
    it goes to the fold that has least of it, and of those to the smallest.

    Parameters
    ----------
    counts : sparse array of shape (n_units, n_classes)
        How often each unit has each class. It must have some class.
    sizes : ndarray of shape (n_units,)
    n_folds : int
    """
    totals = counts.sum(axis=0)
    by_rarity = np.argsort(totals, kind="stable")
    ranks = np.argsort(by_rarity)[counts.indices]
    rarest_ranks = np.minimum.reduceat(ranks, counts.indptr[:-1])

    folds = np.empty(len(sizes), dtype=int)
    fold_counts = np.zeros((n_folds, len(totals)), dtype=int)
    fold_sizes = np.zeros(n_folds, dtype=int)
    for unit in np.argsort(rarest_ranks, kind="stable"):
        rarest = by_rarity[rarest_ranks[unit]]
        fold = np.lexsort([fold_sizes, fold_counts[:, rarest]])[0]
        entries = slice(counts.indptr[unit], counts.indptr[unit + 1])
        fold_counts[fold, counts.indices[entries]] += counts.data[entries]
        fold_sizes[fold] += sizes[unit]
        folds[unit] = fold
    return folds
