"""The labels or tags of a comparison, and its folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from skhet._validation import check_count
from skhet.data._labels import UNLABELLED, as_label_array, read_targets
from skhet.data._tags import is_tags, read_tags
from skhet.model_selection._split import LabeledKFold

Fold: TypeAlias = tuple[np.ndarray, np.ndarray]

_DEFAULT_REPEATS = 3


@dataclass(frozen=True)
class Answers:
    """One form for labels and tags."""

    y: np.ndarray  # for `fit`: labels, or indicators with -1 in unlabelled rows
    labelled: np.ndarray  # a mask
    indicators: np.ndarray  # (n_labelled, n_classes)
    names: list[Any]  # of the columns of `indicators`
    classes: np.ndarray  # the same, as `predict` returns them
    codes: np.ndarray  # positions in `classes`, or indicators; -1 in unlabelled rows

    @property
    def are_tags(self) -> bool:
        return self.y.ndim == 2

    def truth(self, rows: np.ndarray) -> np.ndarray:
        """Return what a scorer expects for these labelled rows."""
        return self.y[rows] if self.are_tags else self.classes[self.codes[rows]]


def read_answers(y: Any, classifier: Any) -> Answers:
    """Read `y` as `classifier` would."""
    classes, missing_label = classifier.classes, classifier.missing_label
    if is_tags(y, classifier.multilabel):
        indicators, tags, labelled = read_tags(
            y, classes, missing_label, multilabel=classifier.multilabel
        )
        y = np.where(labelled[:, None], indicators, UNLABELLED)
        return Answers(y, labelled, indicators[labelled], tags.tolist(), tags, y)
    y = as_label_array(y)
    targets = read_targets(y, len(y), classes=classes, missing_label=missing_label)
    labelled = targets.codes != UNLABELLED
    indicators = targets.indicators(labelled)
    return Answers(
        y, labelled, indicators, targets.names, targets.classes, targets.codes
    )


def group_codes(groups: Any) -> np.ndarray:
    """Number the groups from 0."""
    codes = pd.factorize(np.asarray(groups))[0]
    if codes.min() < 0:
        raise ValueError(f"groups has a gap in row {codes.argmin()}. Name its group.")
    return codes


def labelled_folds(
    cv: Any, X: Any, answers: Answers, groups: Any, seed: int
) -> list[Fold]:
    """Return the folds of `cv`, with only labelled rows left to test on."""
    cv = 3 if cv is None else cv
    if not isinstance(cv, Integral):
        splits = check_cv(cv).split(X, answers.y, groups)
    elif groups is not None:
        splits = _whole_groups(int(cv), answers, group_codes(groups), seed)
    else:
        splits = LabeledKFold(
            int(cv),
            n_repeats=_DEFAULT_REPEATS,
            missing_label=UNLABELLED,
            random_state=seed,
        ).split(X, answers.codes)
    folds = [
        (np.asarray(train), np.asarray(test)[answers.labelled[test]])
        for train, test in splits
    ]
    if not all(test.size for _, test in folds):
        raise ValueError("A fold of cv has no labelled test row. Use LabeledKFold.")
    return folds


def _whole_groups(
    n_splits: int, answers: Answers, groups: np.ndarray, seed: int
) -> Iterator[Fold]:
    """Deal out the groups that have a label, class by class.

    StratifiedGroupKFold refuses classes with fewer labels than there are folds.
    """
    check_count(n_splits, "cv", low=2)
    tested, first_rows = np.unique(groups[answers.labelled], return_index=True)
    if len(tested) < n_splits:
        raise ValueError(
            f"Cannot make cv={n_splits} folds from the {len(tested)} group(s) that "
            "have a labelled row. Lower cv, or label rows of more groups."
        )
    classes = answers.indicators[first_rows].argmax(axis=1)
    random_state = np.random.RandomState(seed)
    for _ in range(_DEFAULT_REPEATS):
        order = np.lexsort([random_state.rand(len(tested)), classes])
        for fold in range(n_splits):
            is_test = np.isin(groups, tested[order[fold::n_splits]])
            yield np.flatnonzero(~is_test), np.flatnonzero(is_test)
