"""Out-of-fold predictions for the labelled rows of partly labelled data."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_consistent_length, check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed

from skhet._pipelines import last_step
from skhet.data._rows import check_rows, take_rows
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.model_selection._folds import labelled_folds, read_answers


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
    params = dict(params or {})
    check_consistent_length(y, *params.values())
    seed = check_random_state(random_state).randint(2**31 - 1)
    folds = labelled_folds(cv, X, answers, groups, seed)
    if isinstance(cv, Integral):
        folds = folds[: int(cv)]  # the others repeat the rows
    if answers.are_tags:
        classifier.classes = answers.names
    else:
        # Every fold must spell a class alike, whichever spellings it trains on.
        y = np.where(answers.labelled, answers.classes[answers.codes], y)
    predictions = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_predict)(clone(estimator), X, y, params, *fold)
        for fold in folds
    )
    tested = np.concatenate([test for _, test in folds])
    order = np.argsort(tested, kind="stable")
    return answers.truth(tested[order]), np.concatenate(predictions)[order]


def _fit_and_predict(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    params: dict[str, Any],
    train: np.ndarray,
    test: np.ndarray,
) -> np.ndarray:
    own = {name: take_rows(value, train) for name, value in params.items()}
    estimator.fit(take_rows(X, train), y[train], **own)
    return estimator.predict(take_rows(X, test))
