"""Folds when most rows have no label."""

from collections.abc import Iterator
from numbers import Integral
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.random import RandomState
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d

from skhet._validation import check_count
from skhet.data._rows import Rows
from skhet.model_selection._types import Fold, RandomSeed, Splits
from skhet.target._classes import as_label_array
from skhet.target._family import ONE_CLASS, TAGS
from skhet.target._folds import deal_by_rarest_class
from skhet.target._index import check_row_order, index_of
from skhet.target._marks import MissingLabel
from skhet.target._reading import read_later_target
from skhet.target._tags import is_tags
from skhet.target._target import UNLABELLED, Target


class LabeledKFold(BaseCrossValidator):
    """Stratified K-fold that tests on labelled rows only and trains on all the rest.

    Rare classes are spread over the folds, a class's only row always trains, and no
    test fold is empty. If `y` holds tags, each tag is treated as such a class.
    If `split` is given `groups`, each group stays on one side of a fold.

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

    # With metadata routing, `split` gets the groups without being told to ask.
    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        n_repeats: int = 1,
        missing_label: MissingLabel = None,
        random_state: RandomSeed = None,
    ) -> None:
        check_count(n_splits, "n_splits", low=2)
        check_count(n_repeats, "n_repeats")
        self.n_splits = n_splits
        self.n_repeats = n_repeats
        self.missing_label = missing_label
        self.random_state = random_state

    def split(
        self, X: Rows, y: object = None, groups: ArrayLike | None = None
    ) -> Iterator[Fold]:
        """Yield the positions of the training and the test rows of each fold.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_tags)
            Their labels or tags. It is required.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its author. A fold tests the labelled rows of some
            groups, and trains on no row of those groups, with a label or without. A
            group always trains if each of its labelled rows has a class that no other
            group has.
        """
        if y is None:
            raise ValueError("LabeledKFold needs y, to see which rows have a label.")
        check_row_order(index_of(X), y=y, groups=groups)
        target = read_target_alone(y, self.missing_label)
        check_consistent_length(X, target.is_labelled, groups)
        random_state = check_random_state(self.random_state)
        for _ in range(self.n_repeats):
            yield from _stratified_folds(target, groups, self.n_splits, random_state)

    def get_n_splits(
        self, X: Rows = None, y: object = None, groups: ArrayLike | None = None
    ) -> int:
        """Return the number of folds over all repeats."""
        return self.n_splits * self.n_repeats


def read_target_alone(y: object, missing_label: MissingLabel) -> Target:
    """Read classes or tags where no estimator says which, or lists the classes."""
    family = TAGS if is_tags(y) else ONE_CLASS
    return read_later_target(y, family=family, missing_label=missing_label)


def strata_of(target: Target) -> sparse.csr_array:
    """Return the strata of the labelled rows, each of which is in at least one."""
    return target.family.strata(target.matrix[target.is_labelled])


def group_codes(groups: ArrayLike) -> np.ndarray:
    """Number the groups from 0."""
    codes = pd.factorize(column_or_1d(np.asarray(groups, dtype=object)))[0]
    if codes.min() < 0:
        raise ValueError(f"groups has a gap in row {codes.argmin()}. Name its group.")
    return codes


def _stratified_folds(
    target: Target, groups: ArrayLike | None, n_splits: int, random_state: RandomState
) -> Iterator[Fold]:
    """Yield one round of folds. Without `groups`, each row is a group of its own."""
    codes = np.arange(target.n_rows) if groups is None else group_codes(groups)
    # From here on, a unit is a group that has a labelled row.
    group_of_unit, unit_of_row = np.unique(
        codes[target.is_labelled], return_inverse=True
    )
    counts, is_testable = _count_by_unit(target, unit_of_row, len(group_of_unit))
    _check_enough_units(is_testable, n_splits, has_groups=groups is not None)

    turn_of_class = random_state.permutation(counts.shape[1])
    units = np.flatnonzero(is_testable)
    units = units[np.argsort(random_state.rand(len(units)))]
    if groups is None:
        folds = target.family.stratified_folds(counts[units], turn_of_class, n_splits)
    else:
        sizes = np.bincount(unit_of_row)[units]
        folds = deal_by_rarest_class(counts[units][:, turn_of_class], sizes, n_splits)
    for fold in range(n_splits):
        is_held_out = np.isin(codes, group_of_unit[units[folds == fold]])
        is_tested = is_held_out & target.is_labelled
        yield np.flatnonzero(~is_held_out), np.flatnonzero(is_tested)


def _count_by_unit(
    target: Target, unit_of_row: np.ndarray, n_units: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return each unit's count of each stratum, and the mask of the units to test.

    A unit is worth testing if, for one of its rows, other units teach all its classes.
    """
    strata = strata_of(target)
    n_rows = len(unit_of_row)
    entries = np.ones(n_rows, dtype=int), (unit_of_row, np.arange(n_rows))
    members = sparse.csr_array(entries, shape=(n_units, n_rows))
    counts = members @ strata
    is_in_one_unit = np.bincount(counts.indices, minlength=counts.shape[1]) == 1
    is_untaught = is_in_one_unit & target.family.strata_to_teach(counts.shape[1])
    is_learnable = strata @ is_untaught == 0
    return counts, members @ is_learnable > 0


def _check_enough_units(
    is_testable: np.ndarray, n_splits: int, has_groups: bool
) -> None:
    n_testable = np.count_nonzero(is_testable)
    if n_testable >= n_splits:
        return
    if not has_groups:
        raise ValueError(
            f"Cannot make n_splits={n_splits} folds from {n_testable} labelled rows, "
            "not counting the only row of a class. Lower n_splits, or label more rows."
        )
    raise ValueError(
        f"Cannot make {n_splits} folds from the {len(is_testable)} group(s) that have "
        f"a labelled row, of which {n_testable} share their classes with another "
        "group. Ask for fewer folds, or label rows of more groups."
    )


def labels_for_fit(target: Target, y: object) -> np.ndarray:
    """Return `y` as an array that every fold reads alike, whichever rows it takes.

    Each class has one spelling, and tags are indicators with -1 in unlabelled rows.
    """
    if not target.family.is_exclusive:
        return np.where(
            target.is_labelled[:, None], target.matrix.toarray(), UNLABELLED
        )
    labels = as_label_array(y).copy()
    labels[target.is_labelled] = target.truth(target.is_labelled)
    return labels


def labelled_folds(
    cv: Splits | None,
    X: Rows,
    y: np.ndarray,
    target: Target,
    groups: ArrayLike | None,
    seed: int,
    n_repeats: int,
) -> list[Fold]:
    """Return the folds of `cv`, with only labelled rows left to test on.

    An integer, or None for 3, means `n_repeats` rounds of that many LabeledKFold folds.
    """
    check_consistent_length(y, groups)
    if cv is None:
        cv = 3
    if isinstance(cv, int | Integral):
        check_count(cv, "cv", low=2)
        random_state = RandomState(seed)
        return [
            fold
            for _ in range(n_repeats)
            for fold in _stratified_folds(target, groups, int(cv), random_state)
        ]
    folds = [
        (np.asarray(train), np.asarray(test)[target.is_labelled[test]])
        for train, test in check_cv(cv).split(X, y, groups)
    ]
    if not all(test.size for _, test in folds):
        raise ValueError("A fold of cv has no labelled test row. Use LabeledKFold.")
    return folds
