"""One round's fit: give the classifier the rows and the labels that it can use."""

import copy
import warnings
from collections import Counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import check_cv

from skhet._exceptions import NoEvidenceError, UnlabelledClassWarning
from skhet._pipelines import is_search, last_step, unwrap
from skhet.active._estimators import ends_in_embedding, is_frozen, is_semi_supervised
from skhet.active._features import PoolFeatures
from skhet.active._log import (
    Labels,
    aligned,
    all_members,
    as_positions,
    as_target,
    in_row_order,
)
from skhet.active._rows import Selection
from skhet.active._task import Task
from skhet.data._guesses import guesses_for
from skhet.data._rows import count_rows
from skhet.embedding import HeteroEmbeddingClassifier

# With this many labels a class, an error is no longer put down to a lack of labels.
_ENOUGH_LABELS = 20


def train(
    space: PoolFeatures, task: Task, previous: Any = None
) -> tuple[Any, np.ndarray]:
    """Fit the estimator, or as much of a model as the labels allow.

    `previous` is the last round's classifier, for `warm_start`.

    Returns
    -------
    fitted : classifier or None
    columns : ndarray
        Where each of its classes stands in `classes`.
    """
    if task.has_tags:
        return _train_tags(space, task, previous)
    estimator, labels, classes = space.estimator, task.labels, task.classes
    y = in_row_order(labels)
    if is_frozen(estimator):
        return estimator, np.searchsorted(classes, estimator.classes_)
    codes = np.searchsorted(classes, y) if y.size else np.empty(0, dtype=int)
    seen = np.unique(codes)
    n_teachable = len(classes) if space.feeds_embedding else len(seen)
    if ends_in_embedding(estimator) and n_teachable > 1:
        n_rows = count_rows(space.rows)
        target = y if len(y) == n_rows else aligned(labels, n_rows)
        fitted = _train_embedding(space, task, target, previous)
        return fitted, np.arange(len(classes))
    if not seen.size:
        return None, seen
    if len(seen) == 1:
        return DummyClassifier().fit(np.zeros((len(y), 1)), y), seen
    labelled = Selection(space.rows, np.sort(as_positions(labels)))
    if is_semi_supervised(estimator):
        target = np.full(count_rows(space.rows), -1)
        target[labelled.positions] = codes
        return clone(estimator).fit(space.rows, target), seen
    return clone(estimator).fit(labelled.take(), y), seen


def _train_tags(
    space: PoolFeatures, task: Task, previous: Any
) -> tuple[Any, np.ndarray]:
    """As `train`, for rows that each have a set of tags."""
    estimator, labels, classes = space.estimator, task.labels, task.classes
    every = np.arange(len(classes))
    if is_frozen(estimator):
        return estimator, every
    y = as_target(labels, classes, has_tags=True)
    labelled = Selection(space.rows, np.sort(as_positions(labels)))
    if ends_in_embedding(estimator) and len(classes) > 1:
        target = np.full((count_rows(space.rows), len(classes)), -1)
        target[labelled.positions] = y
        return _train_embedding(space, task, target, previous), every
    if not labels:
        return None, every[:0]
    # Most classifiers refuse a constant column, and read a single one as two classes.
    varying = np.flatnonzero(y.min(axis=0) < y.max(axis=0))
    if len(varying) < 2:
        return DummyClassifier().fit(np.zeros((1, 1)), [0]), every[:0]
    try:
        return clone(estimator).fit(labelled.take(), y[:, varying]), varying
    except ValueError as error:
        error.add_note(
            "Tags need a classifier that takes an indicator matrix, such as "
            "HeteroEmbeddingClassifier or a OneVsRestClassifier around yours."
        )
        raise


def may_lack_labels(error: Exception, space: PoolFeatures, labels: Labels) -> bool:
    """Tell whether more labels may cure the error of a fit.

    scikit-learn has no type for it. Its error for an invalid parameter is a TypeError
    too, and a HeteroEmbeddingClassifier takes any number of labels.
    """
    if not isinstance(error, ValueError) or isinstance(error, TypeError):
        return False
    counts = Counter(all_members(labels.values()))
    is_scarce = bool(counts) and min(counts.values()) < _ENOUGH_LABELS
    return is_scarce and not space.feeds_embedding


def _train_embedding(space: PoolFeatures, task: Task, y: Any, previous: Any) -> Any:
    """Fit a HeteroEmbeddingClassifier, and whatever holds it, on all the rows."""
    estimator = clone(space.rest)
    parts = unwrap(estimator)
    labels, final = task.labels, parts.last_step
    final.set_params(classes=task.classes.tolist() if task.has_tags else task.named)
    if task.descriptions:
        final.set_params(label_terms={**(final.label_terms or {}), **task.descriptions})
    if task.has_answers and len(labels) == len(y):
        final.set_params(evidence=_without_neighbors(final.evidence))
    search = next(filter(is_search, parts.wrappers), None)
    given_cv = getattr(search, "cv", None)
    if search is not None:
        search.cv = _splits_with_pool(given_cv, labels, len(y))
        if not search.cv:
            # Until there are labels enough to search with, the defaults serve.
            search.cv, estimator = given_cv, _without(search, estimator)
        elif (known := in_row_order(labels)).dtype.kind in "biuf" and y.ndim == 1:
            # Metrics cannot read numbers from an object array.
            mark = min(int(min(known)), *_numbers(task.named), 0) - 1
            y = aligned(labels, len(y), mark) if known.dtype != bool else y
            final.set_params(missing_label=mark)
    elif not parts.wrappers and estimator.warm_start:
        last = last_step(previous)
        if isinstance(last, HeteroEmbeddingClassifier):
            estimator = copy.copy(last).set_params(**estimator.get_params(deep=False))
    weak = {}
    if task.guesses:
        rows, classes = np.arange(len(y)), task.classes.tolist()
        weak["weak_labels"] = guesses_for(task.guesses, rows, classes)
    with warnings.catch_warnings():
        # Classes without a label are expected while labelling is under way.
        warnings.simplefilter("ignore", UnlabelledClassWarning)
        try:
            if space.trains_on_pool:
                space.pool.fit(estimator, y, **weak)
            else:
                estimator.fit(space.output, y, **weak)
        except NoEvidenceError:
            return None
    if search is not None:
        search.cv = given_cv
    return space.around(estimator)


def _without_neighbors(evidence: Any) -> Any:
    """Drop "neighbors", which would raise once the last row has its label."""
    if evidence is None or evidence == "auto":
        return evidence
    kinds = [evidence] if isinstance(evidence, str) else evidence
    return [kind for kind in kinds if kind != "neighbors"] or None


def _numbers(classes: Any) -> list[Any]:
    return [] if classes is None else [c for c in classes if not isinstance(c, str)]


def _splits_with_pool(cv: Any, labels: Labels, n_rows: int) -> list[Any]:
    """Split the labelled rows, and add the pool to every training set.

    Returns no split if the labels are too few for `cv`.
    """
    y, labelled = in_row_order(labels), np.sort(as_positions(labels))
    pool = np.setdiff1d(np.arange(n_rows), labelled)
    splitter = check_cv(cv, None if y.dtype == object else y, classifier=True)
    try:
        splits = list(splitter.split(labelled, y))
    except ValueError:
        if max(Counter(labels.values()).values(), default=0) >= _ENOUGH_LABELS:
            raise
        return []
    return [(np.union1d(labelled[fit], pool), labelled[test]) for fit, test in splits]


def _without(search: Any, estimator: Any) -> Any:
    """Return `estimator` with the search replaced by what it searches."""
    if estimator is search:
        return search.estimator
    name = next(name for name, part in estimator.get_params().items() if part is search)
    return estimator.set_params(**{name: search.estimator})
