"""Splitting and hiding labels when most rows have none."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from skhet._validation import check_count
from skhet.data._labels import (
    deal_folds,
    deal_tag_folds,
    rank_within_class,
    read_labels,
)
from skhet.data._tags import hide_tags, is_tags, read_tags


class LabeledKFold(BaseCrossValidator):
    """Stratified K-fold that tests on labelled rows only and trains on all the rest.

    Rare classes are spread over the folds, a class's only row always trains, and no
    test fold is empty. If `y` holds tags, each tag is treated as such a class.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds. Lower it to the labels of your smallest class.
    n_repeats : int, default=1
        Raise it to steady a score that rests on few labels.
    missing_label : int, float or str, default=None
        Set it if a value such as -1 marks the rows that have no label.
    random_state : int, RandomState or None, default=None
        Set it to get the same folds at every call.

    Examples
    --------
    >>> from skhet.model_selection import LabeledKFold
    >>> y = ["a", "a", "b", "b", None, "rare"]
    >>> for train, test in LabeledKFold(2, random_state=0).split(range(6), y):
    ...     print(len(train), [y[row] for row in test])
    4 ['a', 'b']
    4 ['a', 'b']
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        n_repeats: int = 1,
        missing_label: Any = None,
        random_state: Any = None,
    ) -> None:
        check_count(n_splits, "n_splits", low=2)
        check_count(n_repeats, "n_repeats")
        self.n_splits = n_splits
        self.n_repeats = n_repeats
        self.missing_label = missing_label
        self.random_state = random_state

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the training and the test rows of each fold.

        `y` is required, and `groups` is ignored.
        """
        if y is None:
            raise ValueError("LabeledKFold needs y, to see which rows have a label.")
        strata, labelled = _read_strata(y, self.missing_label)
        check_consistent_length(X, labelled)
        deal: Callable[[np.ndarray, int], np.ndarray]
        if strata.ndim == 1:
            counts, deal = np.bincount(strata), deal_folds
            testable = counts[strata] > 1
        else:
            counts, deal = strata.sum(axis=0), deal_tag_folds
            testable = ~strata[:, :-1][:, counts[:-1] == 1].any(axis=1)
        rows, strata = np.flatnonzero(labelled)[testable], strata[testable]
        if len(rows) < self.n_splits:
            raise ValueError(
                f"Cannot make n_splits={self.n_splits} folds from {len(rows)} labelled "
                "rows, not counting the only row of a class. Lower n_splits, or label "
                "more rows."
            )
        random_state = check_random_state(self.random_state)
        for _ in range(self.n_repeats):
            turns = random_state.permutation(len(counts))
            shuffled = turns[strata] if strata.ndim == 1 else strata[:, turns]
            order = np.argsort(random_state.rand(len(rows)))
            folds = deal(shuffled[order], self.n_splits)
            for fold in range(self.n_splits):
                test = np.sort(rows[order[folds == fold]])
                yield np.setdiff1d(np.arange(len(labelled)), test), test

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds over all repeats."""
        return self.n_splits * self.n_repeats


def _read_strata(y: Any, missing_label: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the labelled rows' class codes, and a mask of those rows.

    For tags the codes are indicators, with a last column for the rows that have none.
    """
    if not is_tags(y):
        labels, labelled = read_labels(y, missing_label)
        return np.unique(labels, return_inverse=True)[1], labelled
    indicators, _, labelled = read_tags(y, None, missing_label)
    return np.column_stack([indicators, ~indicators.any(axis=1)])[labelled], labelled


def mask_labels(
    y: Any, n_per_class: int, *, missing_label: Any = None, random_state: Any = None
) -> Any:
    """Keep a few labels of each class, and mark the others missing.

    Parameters
    ----------
    y : array-like of shape (n_samples,) or (n_samples, n_tags)
        The labels or tags. Rows that have none stay so.
    n_per_class : int
        How many to keep; a smaller class keeps all of its labels. A row keeps all of
        its tags or none, so a frequent tag may keep more, and "no tag" counts as one.
    missing_label : int, float or str, default=None
        The mark. With None the result is an object array; -1 or ``np.nan`` keep
        numeric labels numeric, as scikit-learn's named scorers need. An indicator
        matrix always stays numeric, with NaN in place of None.
    random_state : int, RandomState or None, default=None
        Seeds the choice.

    Returns
    -------
    masked : ndarray of shape (n_samples,) or (n_samples, n_tags)
        A copy of `y`. A frame of indicators gives a pandas DataFrame.

    Examples
    --------
    >>> from skhet.model_selection import mask_labels
    >>> mask_labels([0, 0, 1, 1], 1, missing_label=-1, random_state=0)
    array([-1,  0,  1, -1])
    """
    check_count(n_per_class, "n_per_class", low=0)
    strata, labelled = _read_strata(y, missing_label)
    order = check_random_state(random_state).permutation(len(strata))
    if strata.ndim == 2:
        rows = np.flatnonzero(labelled)[order][_cover(strata[order], n_per_class)]
        return hide_tags(y, np.isin(np.arange(len(labelled)), rows), missing_label)
    labels, _ = read_labels(y, missing_label)
    kept = order[rank_within_class(strata[order]) < n_per_class]
    dtype: Any = object
    if labels.dtype.kind in "iuf" and not isinstance(missing_label, str | None):
        dtype = np.result_type(labels, np.array(missing_label))
    masked = np.full(len(labelled), missing_label, dtype=dtype)
    masked[np.flatnonzero(labelled)[kept]] = labels[kept]
    return masked


def _cover(indicators: np.ndarray, n_per_tag: int) -> np.ndarray:
    """Mark the first rows of each tag; those of rare tags count toward the others."""
    kept = np.zeros(len(indicators), dtype=bool)
    for has_tag in indicators.T[np.argsort(indicators.sum(axis=0), kind="stable")]:
        lacking = max(0, n_per_tag - np.sum(has_tag & kept))
        kept[np.flatnonzero(has_tag & ~kept)[:lacking]] = True
    return kept
