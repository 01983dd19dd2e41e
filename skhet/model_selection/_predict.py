"""Out-of-fold predictions of the labelled rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.parallel import Parallel, delayed

from skhet._pipelines import last_step
from skhet.data._rows import Rows, take_rows
from skhet.data._table import Table
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.model_selection._split import labelled_folds, labels_for_fit
from skhet.model_selection._types import Fold, RandomSeed, Splits
from skhet.target._index import check_row_order
from skhet.target._reading import read_target


def labeled_cross_val_predict(
    estimator: BaseEstimator,
    X: Rows,
    y: object,
    *,
    groups: ArrayLike | None = None,
    cv: Splits = 5,
    params: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    random_state: RandomSeed = 0,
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
    table = Table.of(X)
    check_row_order(table.index, y=y, groups=groups, **(params or {}))
    target = read_target(
        y,
        len(table),
        classes=classifier.classes,
        missing_label=classifier.missing_label,
        multilabel=classifier.multilabel,
    )
    labels = labels_for_fit(target, y)
    params = {name: _sliceable(value) for name, value in (params or {}).items()}
    check_consistent_length(labels, *params.values())
    seed = check_random_state(random_state).randint(2**31 - 1)
    folds = labelled_folds(cv, table.given, labels, target, groups, seed, n_repeats=1)
    if not target.family.is_exclusive:
        # They name the columns of the indicators.
        classifier.set_params(classes=target.names)
    predictions = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_predict)(clone(estimator), table, labels, params, fold)
        for fold in folds
    )
    tested = np.concatenate([test for _, test in folds])
    order = np.argsort(tested, kind="stable")
    return target.truth(tested[order]), np.concatenate(predictions)[order]


def _sliceable(values: object) -> object:
    """Return a dict of columns as a frame, and anything else as it is."""
    if isinstance(values, Mapping):
        return pd.DataFrame({name: list(cells) for name, cells in values.items()})
    return values


def _fit_and_predict(
    estimator: BaseEstimator,
    table: Table,
    y: np.ndarray,
    params: Mapping[str, object],
    fold: Fold,
) -> np.ndarray:
    train, test = fold
    fit_params = {name: take_rows(value, train) for name, value in params.items()}
    estimator.fit(table.take(train).given, y[train], **fit_params)
    return estimator.predict(table.take(test).given)
