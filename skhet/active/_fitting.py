"""Fitting the wrapped classifier on the labels so far, however few they are."""

import copy
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import check_cv

from skhet._exceptions import NoEvidenceError, UnfindableClassWarning
from skhet._pipelines import is_search, last_step, unwrap
from skhet.active._estimators import ends_in_embedding, is_frozen, is_semi_supervised
from skhet.active._log import (
    LabelLog,
    aligned,
    all_members,
    as_positions,
    as_target,
    in_row_order,
    label_array,
)
from skhet.active._pool_features import PoolFeatures
from skhet.active._types import RowLabel, RowLabels
from skhet.data._rows import count_rows
from skhet.embedding._protocol import HeteroEmbeddingClassifier
from skhet.target._guesses import guesses_for
from skhet.target._shares import check_class_prior, shares_so_far

# With this many labels a class, an error is no longer put down to a lack of labels.
ENOUGH_LABELS = 20


@dataclass(frozen=True, eq=False)
class TrainingData:
    """What one fit learns from: the held rows, and the labels of some of them."""

    space: PoolFeatures
    log: LabelLog  # for the guesses and the descriptions of the classes
    classes: np.ndarray
    names: list[RowLabel]  # they differ from `classes` if those are integer codes
    labels: RowLabels

    @property
    def n_rows(self) -> int:
        return count_rows(self.space.rows)

    @cached_property
    def labelled(self) -> np.ndarray:
        """The positions of the labelled rows, in order."""
        return as_positions(sorted(self.labels))

    @cached_property
    def y(self) -> np.ndarray:
        """Their labels, or the indicators of their tags."""
        return as_target(self.labels, self.classes, self.log.family)

    def learnable_columns(self) -> np.ndarray:
        """Return the positions in `classes` of those that the labels can teach."""
        return self.log.family.learnable_columns(self.y, self.classes)


def fit_on_labels(
    data: TrainingData, previous: BaseEstimator | None = None
) -> tuple[BaseEstimator | None, np.ndarray]:
    """Fit as much of a classifier as the labels allow.

    Return the classifier, or None, and where its classes stand in `data.classes`.
    `previous` is the last round's classifier, for `warm_start`.
    """
    estimator = data.space.estimator
    has_tags = data.log.has_tags
    every = np.arange(len(data.classes))
    if is_frozen(estimator):
        if has_tags:
            return estimator, every
        return estimator, data.classes.searchsorted(estimator.classes_)
    learnable = data.learnable_columns()
    if ends_in_embedding(estimator) and _can_fit_embedding(data):
        return _fit_embedding(data, previous), every
    if not data.labels:
        return None, learnable
    if len(learnable) > 1:
        return _fit_other(data, learnable), learnable
    # A classifier would refuse a single class, and read a single tag as two classes.
    if has_tags:
        return DummyClassifier().fit([[0]], [0]), every[:0]
    return DummyClassifier().fit([[0]], data.y[:1]), learnable


def lacks_labels(data: TrainingData) -> bool:
    """Tell whether a fit that failed may succeed with more labels.

    It is tried with made-up labels for other rows, and that model is thrown away.
    """
    counts = Counter(all_members(data.labels.values()))
    wanted = [
        (label,) if data.log.has_tags else label
        for label in data.classes.tolist()
        for _ in range(ENOUGH_LABELS - counts[label])
    ]
    pool = np.setdiff1d(np.arange(data.n_rows), data.labelled).tolist()
    if not wanted or len(pool) < len(wanted):
        return min(counts.values(), default=0) < ENOUGH_LABELS
    made_up = dict(zip(pool, wanted, strict=False))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fit_on_labels(replace(data, labels=data.labels | made_up), None)
    except ValueError:
        return False
    return True


def _can_fit_embedding(data: TrainingData) -> bool:
    """Tell whether there are two classes, and labels for any step that reads them."""
    space = data.space
    if len(data.classes) < 2:
        return False
    if space.takes_any_labels:
        return True
    if data.log.has_tags:
        return bool(data.labels) or not space.feeds_embedding
    return len(data.learnable_columns()) > 1


def _fit_other(data: TrainingData, columns: np.ndarray) -> BaseEstimator:
    """Fit a classifier of another library, with the pool only if it can use that."""
    space = data.space
    estimator = clone(space.estimator)
    if not data.log.has_tags and is_semi_supervised(estimator):
        codes = np.full(data.n_rows, -1)
        codes[data.labelled] = data.classes.searchsorted(data.y)
        return estimator.fit(space.rows, codes)
    rows = space.select(data.labelled).take()
    if not data.log.has_tags:
        return estimator.fit(rows, data.y)
    try:
        return estimator.fit(rows, data.y[:, columns])
    except ValueError as error:
        error.add_note(
            "Tags need a classifier that takes an indicator matrix, such as "
            "HeteroEmbeddingClassifier or a OneVsRestClassifier around yours."
        )
        raise


def _fit_embedding(
    data: TrainingData, previous: BaseEstimator | None
) -> BaseEstimator | None:
    """Fit a HeteroEmbeddingClassifier, and whatever holds it, on all the rows.

    The result is None if nothing tells the classes apart yet.
    """
    estimator = clone(data.space.rest)
    parts = unwrap(estimator)
    final = parts.last_step
    _set_task(final, data)
    search = next(filter(is_search, parts.wrappers), None)
    if search is not None:
        return _fit_search(estimator, search, data)
    if not parts.wrappers and final.warm_start and ends_in_embedding(previous):
        parameters = final.get_params(deep=False)
        estimator = copy.copy(last_step(previous)).set_params(**parameters)
    return _fit_behind_steps(estimator, _labels_of_all_rows(data), data)


def _set_task(classifier: HeteroEmbeddingClassifier, data: TrainingData) -> None:
    """Give the classifier the present classes, and the evidence that the rows allow."""
    classifier.set_params(classes=data.names)
    if classifier.class_prior is not None:
        stated: dict[RowLabel, float] = defaultdict(float)
        for label, share in check_class_prior(classifier.class_prior).items():
            heir = data.log.present_class(label)
            stated[heir] = min(1.0, stated[heir] + share)
        shares = shares_so_far(
            stated,
            data.classes.tolist(),
            data.names,
            data.log.family,
        )
        classifier.set_params(class_prior=shares)
    if data.log.descriptions:
        terms = {**(classifier.label_terms or {}), **data.log.descriptions}
        classifier.set_params(label_terms=terms)
    is_pool_used_up = bool(data.log.events) and len(data.labels) == data.n_rows
    kinds = classifier.evidence
    if is_pool_used_up and kinds is not None and kinds != "auto":
        if isinstance(kinds, str):
            kinds = [kinds]
        # The "neighbors" evidence needs unlabelled rows.
        kept = [kind for kind in kinds if kind != "neighbors"]
        classifier.set_params(evidence=kept or None)


def _labels_of_all_rows(data: TrainingData) -> np.ndarray:
    """Return a `y` in which the pool's rows have no label."""
    if data.log.has_tags:
        y = np.full((data.n_rows, len(data.classes)), -1)
        y[data.labelled] = data.y
        return y
    if len(data.labels) == data.n_rows:
        return data.y
    return aligned(data.labels, data.n_rows)


def _fit_behind_steps(
    estimator: BaseEstimator, y: np.ndarray, data: TrainingData
) -> BaseEstimator | None:
    """Fit what follows the label-free steps, and return it behind those steps."""
    space = data.space
    options = {}
    guesses = data.log.seeds.guesses
    if guesses:
        every_row = np.arange(data.n_rows)
        options["weak_labels"] = guesses_for(guesses, every_row, data.names)
    with warnings.catch_warnings():
        # Classes without a label are expected while labelling is under way.
        warnings.simplefilter("ignore", UnfindableClassWarning)
        try:
            rows = space.pool if space.trains_on_pool else space.output
            estimator.fit(rows, y, **options)
        except NoEvidenceError:
            return None
    return space.around(estimator)


def _fit_search(
    estimator: BaseEstimator, search: BaseEstimator, data: TrainingData
) -> BaseEstimator | None:
    """Fit an estimator that is or holds a search. Only labelled rows are tested."""
    y = _labels_of_all_rows(data)
    splits = _splits_with_pool(search.cv, data)
    if not splits:
        # Until there are labels enough to search with, the defaults serve.
        return _fit_behind_steps(_without_search(estimator, search), y, data)
    if data.y.dtype.kind in "iuf" and not data.log.has_tags:
        # Metrics cannot read numbers from an object array.
        mark = int(data.classes.min(initial=0)) - 1
        y = aligned(data.labels, data.n_rows, mark)
        last_step(estimator).set_params(missing_label=mark)
    given_cv = search.cv
    search.cv = splits
    fitted = _fit_behind_steps(estimator, y, data)
    search.cv = given_cv
    return fitted


def _splits_with_pool(cv: object, data: TrainingData) -> list[tuple[np.ndarray, ...]]:
    """Split the labelled rows, if enough, and add the pool to every training set."""
    y = label_array(in_row_order(data.labels))
    labelled = data.labelled
    pool = np.setdiff1d(np.arange(data.n_rows), labelled)
    splitter = check_cv(cv, None if y.dtype == object else y, classifier=True)
    try:
        splits = list(splitter.split(labelled, y))
    except ValueError:
        if max(Counter(data.labels.values()).values(), default=0) >= ENOUGH_LABELS:
            raise
        return []
    return [(np.union1d(labelled[fit], pool), labelled[test]) for fit, test in splits]


def _without_search(estimator: BaseEstimator, search: BaseEstimator) -> BaseEstimator:
    """Return `estimator` with the search replaced by what it searches."""
    if estimator is search:
        return search.estimator
    name = next(name for name, part in estimator.get_params().items() if part is search)
    return estimator.set_params(**{name: search.estimator})
