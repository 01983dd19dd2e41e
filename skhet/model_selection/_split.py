"""Folds, hidden labels and out-of-fold predictions when most rows have no label."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_consistent_length, check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed

from skhet._pipelines import last_step
from skhet._validation import check_count
from skhet.data._labels import (
    UNLABELLED,
    as_label_array,
    deal_folds,
    deal_tag_folds,
    rank_within_class,
    read_labels,
    read_targets,
)
from skhet.data._rows import check_rows, take_rows
from skhet.data._tags import hide_tags, is_tags, read_tags
from skhet.embedding import HeteroEmbeddingClassifier

Fold = tuple[np.ndarray, np.ndarray]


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

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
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
        Set it to keep the same labels at every call.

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


class Answers(NamedTuple):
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
    cv: Any, X: Any, answers: Answers, groups: Any, seed: int, n_repeats: int = 3
) -> list[Fold]:
    """Return the folds of `cv`, with only labelled rows left to test on."""
    cv = 3 if cv is None else cv
    if not isinstance(cv, Integral):
        splits = check_cv(cv).split(X, answers.y, groups)
    elif groups is None:
        splits = LabeledKFold(
            int(cv), n_repeats=n_repeats, missing_label=UNLABELLED, random_state=seed
        ).split(X, answers.codes)
    else:
        splits = _group_folds(int(cv), n_repeats, answers, group_codes(groups), seed)
    folds = [
        (np.asarray(train), np.asarray(test)[answers.labelled[test]])
        for train, test in splits
    ]
    if not all(test.size for _, test in folds):
        raise ValueError("A fold of cv has no labelled test row. Use LabeledKFold.")
    return folds


def _group_folds(
    n_splits: int, n_repeats: int, answers: Answers, groups: np.ndarray, seed: int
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
    for _ in range(n_repeats):
        order = np.lexsort([random_state.rand(len(tested)), classes])
        for fold in range(n_splits):
            is_test = np.isin(groups, tested[order[fold::n_splits]])
            yield np.flatnonzero(~is_test), np.flatnonzero(is_test)


def labeled_cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 5,
    params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the given labels, and their predictions by models that did not see them.

    The pair goes straight into ``confusion_matrix``, ``classification_report`` or
    ``ConfusionMatrixDisplay.from_predictions``. Unlabelled rows train in every fold.

    Parameters
    ----------
    estimator : HeteroEmbeddingClassifier, or a Pipeline or search that ends in one
        It is cloned, and its `missing_label` says which rows have no label.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows, labelled and unlabelled.
    y : array-like of shape (n_samples,)
        Their labels or tags.
    groups : array-like of shape (n_samples,), default=None
        Give each row's group, such as its author, to keep groups in one fold.
    cv : int, splitter or iterable of splits, default=5
        An integer means that many `LabeledKFold` folds, which never test a class's
        only row. Raise it to train each model on more of a few labels.
    params : dict, default=None
        Give arguments of `fit` that have an entry for each row, such as `weak_labels`.
    n_jobs : int, default=None
        Raise it to fit folds in parallel.
    random_state : int, RandomState or None, default=0
        Change it to deal the folds of an integer `cv` anew.

    Returns
    -------
    y_true, y_pred : ndarray of shape (n_tested,) or (n_tested, n_tags)
        In the order of the rows. A row appears once for each fold that tests it.

    Examples
    --------
    >>> from sklearn.metrics import confusion_matrix
    >>> from skhet import HeteroEmbeddingClassifier
    >>> from skhet.model_selection import labeled_cross_val_predict
    >>> X = [[0], [1], [2], [3], [17], [18], [19], [20]]
    >>> y = ["low", "low", "low", None, None, "high", "high", "high"]
    >>> classifier = HeteroEmbeddingClassifier(random_state=0)
    >>> confusion_matrix(*labeled_cross_val_predict(classifier, X, y, cv=3))
    array([[3, 0],
           [0, 3]])
    """
    estimator = clone(estimator)
    classifier = last_step(estimator)
    if not isinstance(classifier, HeteroEmbeddingClassifier):
        raise TypeError(
            "estimator must be or end in a HeteroEmbeddingClassifier; got "
            f"{type(classifier).__name__}. For other classifiers, give the labelled "
            "rows to scikit-learn's cross_val_predict."
        )
    answers = read_answers(y, classifier)
    X, y, groups = indexable(check_rows(X), answers.y, groups)
    params = {
        name: pd.DataFrame(value) if isinstance(value, Mapping) else value
        for name, value in (params or {}).items()
    }
    check_consistent_length(y, *params.values())
    seed = check_random_state(random_state).randint(2**31 - 1)
    folds = labelled_folds(cv, X, answers, groups, seed, n_repeats=1)
    if answers.are_tags:
        classifier.classes = answers.names
    else:
        # Every fold must spell a class alike, whichever spellings it trains on.
        y = np.where(answers.labelled, answers.classes[answers.codes], y)
    predictions = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_predict)(clone(estimator), X, y, params, fold)
        for fold in folds
    )
    tested = np.concatenate([test for _, test in folds])
    order = np.argsort(tested, kind="stable")
    return answers.truth(tested[order]), np.concatenate(predictions)[order]


def _fit_and_predict(
    estimator: Any, X: Any, y: np.ndarray, params: dict[str, Any], fold: Fold
) -> np.ndarray:
    train, test = fold
    own = {name: take_rows(value, train) for name, value in params.items()}
    estimator.fit(take_rows(X, train), y[train], **own)
    return estimator.predict(take_rows(X, test))
