"""The held-out score against the number of labels asked for, by strategy."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from skhet import active
from skhet.active._answers import read_seeds
from skhet.active._classes import find_classes
from skhet.active._identity import RowIndex
from skhet.active._log import LabelLog, aligned, in_row_order, label_array
from skhet.active._rounds import as_answers
from skhet.active._rows import Selection, hold_rows
from skhet.active._settings import LearnerSettings
from skhet.active._types import GivenLabels, HeldRows
from skhet.model_selection._split import LabeledKFold
from skhet.target._index import check_row_order, index_of


def query_curve(
    learner: "active.ProactiveLearner",
    X: HeldRows,
    y: GivenLabels,
    *,
    strategies: object = None,
    groups: ArrayLike | None = None,
    cv: object = None,
    scoring: str | Callable[..., float] | None = None,
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """Score query strategies after every round of a simulated labelling effort.

    In each fold, every strategy starts with no label and reveals those of the
    training rows that it asks for, up to the learner's `budget`. This is Fig. 4 of
    Moon and Carbonell.

    Parameters
    ----------
    learner : ProactiveLearner
        Gives the classifier, `budget` and `batch_size`. It is not modified.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows.
    y : array-like of shape (n_samples,)
        Their labels. A row with none is neither asked for nor scored.
    strategies : list or dict, default=None
        The values of `query_strategy` to compare, or a dict that names them. None is
        the learner's.
    groups : array-like of shape (n_samples,), default=None
        Each row's group. The default folds keep a group on one side.
    cv : int, splitter or iterable of splits, default=None
        Folds of `LabeledKFold`, by default five. Use fewer to save time.
    scoring : str or callable, default=None
        One scorer; by default accuracy. Use "f1_macro" for unequal classes.
    n_jobs : int, default=None
        Raise it to run folds in parallel.

    Returns
    -------
    results : dict of ndarray
        One entry for each strategy and round, under the keys "strategy", "n_labels",
        "mean_test_score", "std_test_score", and "split0_test_score" and so on. There
        is an entry for 0 labels if the classifier can predict without any.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skhet import ProactiveLearner
    >>> from skhet.model_selection import query_curve
    >>> X, y = load_wine(return_X_y=True)
    >>> learner = ProactiveLearner(budget=6, batch_size=3, random_state=0)
    >>> curve = query_curve(learner, X, y, strategies=["coverage", "random"], cv=2)
    >>> curve["strategy"].tolist(), curve["n_labels"].tolist()
    (['coverage', 'coverage', 'random', 'random'], [3, 6, 3, 6])
    """
    # Like the learner, it imports modAL, which is slow.
    from skhet.active._catalogue import find_strategy

    if not isinstance(learner, active.ProactiveLearner):
        raise TypeError(
            f"learner must be a ProactiveLearner; got {type(learner).__name__}. Write "
            "ProactiveLearner(classifier_or_pipeline, budget=...)."
        )
    if not learner.budget:
        raise ValueError(
            "query_curve needs a learner with a budget: the most labels to reveal."
        )
    named = _name_strategies(
        learner.query_strategy if strategies is None else strategies
    )
    learner = clone(learner)
    settings = LearnerSettings.of(learner)
    settings.check()
    for strategy in named.values():
        find_strategy(strategy, learner, {})
    if isinstance(scoring, list | tuple | set | dict):
        raise TypeError(f"scoring must be one scorer; got {scoring!r}.")
    scorer = check_scoring(learner, scoring)
    missing_label = settings.missing_label
    rows = hold_rows(X)
    check_row_order(index_of(X), groups=groups)
    truth = LabelLog(RowIndex(rows), read_seeds(settings, rows, y))
    if truth.has_tags:
        # Every fold must predict the same columns.
        learner.set_params(classes=find_classes(settings, truth))
    if cv is None or isinstance(cv, Integral):
        cv = LabeledKFold(
            5 if cv is None else int(cv),
            # The labels have been read, so a -1 that is left is a class.
            missing_label=np.nan if missing_label is None else missing_label,
            random_state=learner.random_state,
        )
    labels: Any = label_array(in_row_order(truth.training))
    if len(labels) < len(truth):
        labels = aligned(truth.training, len(truth), missing_label)
    if truth.has_tags:
        labels = as_answers(map(truth.training.get, range(len(truth))))
    splits = check_cv(cv).split(truth.rows, labels, groups)
    folds = Parallel(n_jobs=n_jobs)(
        delayed(_fold_curves)(clone(learner), named, truth, *split, scorer)
        for split in splits
    )
    if not folds:
        raise ValueError("cv gave no split. A generator of splits only serves once.")
    return _tabulate(folds)


def _name_strategies(strategies: Any) -> dict[str, Any]:
    """Return the parameter `strategies` as a dict by their names."""
    if isinstance(strategies, str) or not np.iterable(strategies):
        strategies = [strategies]
    if isinstance(strategies, Mapping):
        pairs = [(str(name), strategy) for name, strategy in strategies.items()]
    else:
        pairs = [(_name(strategy), strategy) for strategy in strategies]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ValueError(
            "strategies must hold at least one strategy, each with a name of its own; "
            f"got {[name for name, _ in pairs]}. A dict can name them."
        )
    return dict(pairs)


def _name(strategy: object) -> str:
    return str(getattr(getattr(strategy, "func", strategy), "__name__", strategy))


def _fold_curves(
    learner: "active.ProactiveLearner",
    strategies: dict[str, object],
    truth: LabelLog,
    train: np.ndarray,
    test: np.ndarray,
    scorer: Callable[..., float],
) -> dict[str, dict[int, float]]:
    """Return each strategy's scores, by the number of labels."""
    test = np.array([row for row in test if row in truth.training])
    if not test.size:
        raise ValueError("A test fold has no labelled row. Use cv=LabeledKFold().")
    X_test = Selection(truth.rows, test).take()
    known = [truth.training[row] for row in test]
    y_test = truth.family.labels_as_y(known, np.asarray(learner.classes))
    y_train = as_answers(map(truth.training.get, train))
    X_train = Selection(truth.rows, np.asarray(train)).take()
    curves: dict[str, dict[int, float]] = {name: {} for name in strategies}
    for name, n_labels in learner.__skhet_simulate__(X_train, y_train, strategies):
        curves[name][n_labels] = scorer(learner, X_test, y_test)
    return curves


def _tabulate(folds: list[dict[str, dict[int, float]]]) -> dict[str, np.ndarray]:
    """Keep the numbers of labels that all folds reached: a pool may run out."""
    points = [
        (name, n_labels)
        for name, curve in folds[0].items()
        for n_labels in curve
        if all(n_labels in fold[name] for fold in folds)
    ]
    if not points:
        raise ValueError(
            "The folds ran out of labelled rows within the first round. Lower the "
            "learner's batch_size."
        )
    scores = np.array([[fold[name][n] for name, n in points] for fold in folds])
    return {
        "strategy": np.array([name for name, _ in points]),
        "n_labels": np.array([n_labels for _, n_labels in points]),
        "mean_test_score": scores.mean(axis=0),
        "std_test_score": scores.std(axis=0),
        **{f"split{i}_test_score": split for i, split in enumerate(scores)},
    }
