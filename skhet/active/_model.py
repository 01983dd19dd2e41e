"""The model: the classifier as fitted on one state of the log, and its predictions."""

import copy
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import check_cv
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import (
    LabelPropagation,
    LabelSpreading,
    SelfTrainingClassifier,
)

from skhet._exceptions import NoEvidenceError, UnlabelledClassWarning, warn
from skhet._pipelines import is_search, last_step, unwrap
from skhet.active._answers import find_classes, listed_classes, tags_of
from skhet.active._estimators import (
    PoolFeatures,
    classifier_of,
    ends_in_embedding,
    is_frozen,
)
from skhet.active._log import (
    LabelLog,
    Labels,
    aligned,
    all_members,
    as_positions,
    as_target,
    in_row_order,
    indicators,
    label_array,
)
from skhet.active._rows import Selection
from skhet.data._domain import Domain, restore_rows
from skhet.data._guesses import guess_codes, guesses_for
from skhet.data._labels import read_classes
from skhet.data._rows import count_rows
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._label_space import with_own_guesses

# With this many labels a class, an error is no longer put down to a lack of labels.
_ENOUGH_LABELS = 20


@dataclass(frozen=True, eq=False)
class Model:
    """A classifier and its labels. Its output has a column for each of `classes`."""

    space: PoolFeatures
    log: LabelLog  # a snapshot
    classes: np.ndarray
    names: list[Any]  # they differ from `classes` if those are integer codes
    labels: Labels  # the log's, with the likeliest of any tied answers
    version: int | None = None  # of the log that it was fitted on, while its rows last
    fitted: Any = None  # None while there is nothing to learn from
    # Where each of the fitted classifier's classes stands in `classes`.
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    failure: Exception | None = None  # of the fit, if more labels may cure it
    is_pooled: bool = False  # whether `fitted` can read `space.pool`

    @classmethod
    def unfitted(cls, learner: Any, space: PoolFeatures, log: LabelLog) -> "Model":
        classes, named = find_classes(learner, log), listed_classes(learner, log)
        names = classes if named is None or log.has_tags else read_classes(named)
        return cls(space, log, classes, names.tolist(), log.training)

    @property
    def has_tags(self) -> bool:
        return self.log.has_tags

    @property
    def labelled(self) -> Selection:
        return self.space.select(sorted(self.labels))

    @property
    def is_informed(self) -> bool:
        """Whether it has had labels enough to tell classes apart."""
        final = last_step(self.fitted)
        if isinstance(final, KNeighborsClassifier):
            # Unlike others, it accepts too few rows in `fit`, and fails later.
            return final.n_samples_fit_ >= final.n_neighbors and len(self.columns) > 1
        return final is not None and len(self.columns) > 1

    def refitted(self, learner: Any, log: LabelLog) -> "Model":
        """Return the model of a snapshot, with the learner's present parameters."""
        space = self.space.with_estimator(classifier_of(learner))
        model, labels = Model.unfitted(learner, space, log), dict(log.training)
        if (ties := log.ties) and (judge := model.without(ties)).is_informed:
            chances = judge.probabilities(space.select(ties))
            # With tags, this ranks sets by the expected number of tags that are right.
            for (row, options), own in zip(ties.items(), chances, strict=True):
                gains = indicators(options, model.classes) @ (own - 0.5)
                labels[row] = options[gains.argmax()]
        return replace(model, version=log.version)._trained_on(labels, self.fitted)

    def without(self, rows: Any) -> "Model":
        """Return the model of the same classes, had these rows never been labelled."""
        hidden = set(rows)
        kept = {row: label for row, label in self.labels.items() if row not in hidden}
        return self._trained_on(kept)

    def _trained_on(self, labels: Labels, previous: Any = None) -> "Model":
        model = replace(self, labels=labels, fitted=None, failure=None, is_pooled=False)
        try:
            fitted, columns = train(model, previous)
        except ValueError as error:
            # scikit-learn has no error type for too few labels. It cannot be that if a
            # parameter is invalid (also a TypeError), if the classifier is skhet's,
            # which accepts any number of labels, or if labels are plentiful.
            counts = Counter(all_members(labels.values())).values()
            is_scarce = min(counts, default=_ENOUGH_LABELS) < _ENOUGH_LABELS
            is_ours = self.space.feeds_embedding
            if isinstance(error, TypeError) or is_ours or not is_scarce:
                raise
            error.add_note(f"The classifier was given {len(labels)} labelled rows.")
            return replace(model, columns=self.columns[:0], failure=error)
        is_pooled = ends_in_embedding(fitted) and _trains_on_pool(self.space)
        return replace(model, fitted=fitted, columns=columns, is_pooled=is_pooled)

    def with_rows(self, rows: Any) -> "Model":
        """Return the model of more rows, which is current if they change nothing."""
        space = self.space.with_rows(rows)
        space.check_rows()
        if space.n_fitted and not _is_semi_supervised(space.estimator):
            return replace(self, space=space)
        return replace(self, space=space, version=None, is_pooled=False)

    def checked(self) -> "Model":
        """Return the model, or raise the error that its fit ended in."""
        if self.failure is not None:
            raise self.failure
        return self

    def warn_of_failure(self) -> None:
        if (failure := self.failure) is not None:
            warn(
                "The classifier cannot be fitted yet, perhaps for lack of labels. The "
                "answers are kept, and queries go on without it. It raised "
                f"{type(failure).__name__}: {str(failure).strip()} "
                + " ".join(failure.__notes__)
            )

    def predict(self, X: Any) -> np.ndarray:
        if self.has_tags:
            return self._tag_outputs("predict", X).astype(int)
        with np.errstate(invalid="ignore"):
            predicted = self.fitted.predict(X)
        order = np.argsort(self.fitted.classes_)
        codes = order[np.searchsorted(self.fitted.classes_, predicted, sorter=order)]
        return self.classes[self.columns[codes]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities, or what comes closest if the classifier has none."""
        fitted = self.fitted
        if self.has_tags:
            methods = "predict_proba", "decision_function", "predict"
            method = next(name for name in methods if hasattr(fitted, name))
            return self._tag_outputs(method, X)
        if hasattr(fitted, "predict_proba"):
            # Label propagation gives 0 / 0 for a row that is far from all others.
            with np.errstate(invalid="ignore"):
                chances = fitted.predict_proba(X)
            chances = np.nan_to_num(chances, nan=1 / chances.shape[1])
        elif hasattr(fitted, "decision_function"):
            chances = softmax(_class_scores(fitted, X), axis=1)
        else:
            chances = (fitted.predict(X)[:, None] == fitted.classes_).astype(float)
        return self._for_all_classes(chances, 0)

    def decision_function(self, X: Any) -> np.ndarray:
        if self.has_tags:
            return self._tag_outputs("decision_function", X, as_scores=True)
        if len(self.columns) == 1:
            scores = np.ones((count_rows(X), 1))
        else:
            scores = _class_scores(self.fitted, X)
        scores = self._for_all_classes(scores, scores.min(axis=1, keepdims=True) - 1)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _for_all_classes(self, values: np.ndarray, fill: Any) -> np.ndarray:
        widened = np.full((len(values), len(self.classes)), fill, dtype=values.dtype)
        widened[:, self.columns] = values
        return widened

    def _tag_outputs(self, method: str, X: Any, as_scores: bool = False) -> np.ndarray:
        """Call the classifier. A tag that it has not learnt is as most rows have it."""
        values: Any = np.empty((count_rows(X), 0))
        if len(self.columns):
            values = getattr(self.fitted, method)(X)
        if isinstance(values, list):  # forests and k-NN give each tag a matrix
            values = np.column_stack([each[:, -1] for each in values])
        values = values.toarray() if sparse.issparse(values) else values
        if method == "decision_function" and not as_scores:
            values = expit(values)
        known = indicators(self.labels.values(), self.classes)
        usual = np.where(2 * known.sum(axis=0) > len(known), 1, -1 if as_scores else 0)
        return self._for_all_classes(values.astype(float), usual)

    def probabilities(self, selection: Selection) -> np.ndarray:
        """Return `predict_proba` of held or outside rows, with any guesses of them."""
        final, is_held = last_step(self.fitted), selection.rows is self.space.rows
        if self.is_pooled and is_held:
            chances = self.space.read(selection).call(final, "predict_proba")
        else:
            chances = selection.map(lambda part: self.predict_proba(part.take()))
        if not (is_held and self._uses_guesses):
            return chances
        guesses = guesses_for(self.log.seeds.guesses, selection.positions, self.names)
        codes = guess_codes(guesses, self.names, self.has_tags)
        return with_own_guesses(final, chances, codes)

    @property
    def _uses_guesses(self) -> bool:
        return bool(self.log.seeds.guesses) and ends_in_embedding(self.fitted)

    def decisions(self, selection: Selection) -> tuple[list[Any], np.ndarray]:
        """Return labels as the log holds them, and the chance that each is right."""
        chances = self.probabilities(selection)
        if self._uses_guesses or (self.is_pooled and not self.has_tags):
            found = chances > 0.5 if self.has_tags else self.classes[chances.argmax(1)]
        else:
            found = selection.map(lambda part: self.predict(part.take()))
        if self.has_tags:
            confidence = np.where(found, chances, 1 - chances).prod(axis=1)
            return tags_of(found > 0, self.classes), confidence
        return found.tolist(), chances[found[:, None] == self.classes]

    def projection(self, selection: Selection) -> np.ndarray:
        """Return x W_T W_f, of shape (n_rows, n_dimensions)."""
        parts = unwrap(self.fitted)
        if self.is_pooled and selection.rows is self.space.rows:
            found = self.space.read(selection).call(parts.last_step, "transform")
        else:
            found = parts.last_step.transform(parts.transform(selection.take()))
        return np.asarray(found)

    def settle_ties(self, log: LabelLog) -> Labels:
        """Return this model's choices among the answers that are tied in `log`."""
        ties, chosen = log.ties.items(), self.labels
        return {row: chosen[row] for row, tied in ties if chosen.get(row) in tied}

    def to_state(self, learner: Any, log: LabelLog) -> dict[str, Any]:
        return {
            "fitted": self.fitted,
            # A fitted estimator is saved without their rows, which refits need.
            "domains": _domains_in(learner.estimator, self.fitted),
            "classes": self.classes,
            "names": self.names,
            "columns": self.columns,
            "is_current": self.version == log.version and self.failure is None,
            "choices": [list(choice) for choice in self.settle_ties(log).items()],
            "seed": self.space.seed,
            "n_fitted": self.space.n_fitted,
        }

    @classmethod
    def from_state(cls, learner: Any, log: LabelLog, state: dict[str, Any]) -> "Model":
        if domains := state["domains"]:
            restore_rows(_domains_in(learner.estimator, state["fitted"]), domains)
        estimator = classifier_of(learner)
        return cls(
            PoolFeatures(estimator, log.rows, state["seed"], state["n_fitted"]),
            log.snapshot(),
            state["classes"],
            state["names"],
            log.training | dict(state["choices"]),
            log.version if state["is_current"] else None,
            state["fitted"],
            state["columns"],
        )


def _class_scores(fitted: Any, X: Any) -> np.ndarray:
    """Return the decision function with one column a class, even for two classes."""
    parts = unwrap(fitted)
    if getattr(parts.last_step, "decision_function_shape", None) == "ovo":
        fitted = copy.copy(parts.last_step).set_params(decision_function_shape="ovr")
        X = parts.transform(X)
    scores = fitted.decision_function(X)
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores


def _domains_in(*estimators: Any) -> list[Domain]:
    """Return the sources and the auxiliary data of the estimators and their steps."""
    steps = [s for own in map(unwrap, estimators) for s in (*own.steps, own.last_step)]
    domains: list[Any] = []
    for step, name in product(steps, ["source", "auxiliary"]):
        value = getattr(step, name, None)
        domains += value if isinstance(value, list | tuple) else [value]
    return [domain for domain in domains if isinstance(domain, Domain)]


def _trains_on_pool(space: PoolFeatures) -> bool:
    """A subclass gets the rows themselves, as its own methods may expect them."""
    return type(space.rest) is HeteroEmbeddingClassifier


def _is_semi_supervised(estimator: Any) -> bool:
    """Tell whether it is one of scikit-learn's, for which -1 means "no label"."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    kinds = LabelPropagation | LabelSpreading | SelfTrainingClassifier
    return isinstance(estimator, kinds)


def train(model: Model, previous: Any = None) -> tuple[Any, np.ndarray]:
    """Fit as much of a classifier as the labels allow, and return it and its columns.

    `previous` is the last round's classifier, for `warm_start`.
    """
    space, classes, has_tags = model.space, model.classes, model.has_tags
    estimator, every = space.estimator, np.arange(len(classes))
    if is_frozen(estimator):
        return estimator, every if has_tags else classes.searchsorted(
            estimator.classes_
        )
    y, labelled = as_target(model.labels, classes, has_tags), model.labelled
    if has_tags:
        # Most classifiers refuse a constant column, and read a single one as classes.
        learnt = every[y.any(axis=0) & ~y.all(axis=0)]
    else:
        learnt = np.unique(classes.searchsorted(y)) if y.size else every[:0]
    teachable = classes if has_tags or space.feeds_embedding else learnt
    if ends_in_embedding(estimator) and len(teachable) > 1:
        return _train_embedding(model, y, previous), every
    if not model.labels:
        return None, learnt
    if len(learnt) < 2:
        constant = DummyClassifier().fit([[0]], [0] if has_tags else y[:1])
        return constant, every[:0] if has_tags else learnt
    if not has_tags and _is_semi_supervised(estimator):
        codes = np.full(count_rows(space.rows), -1)
        codes[labelled.positions] = classes.searchsorted(y)
        return clone(estimator).fit(space.rows, codes), learnt
    try:
        y = y[:, learnt] if has_tags else y
        return clone(estimator).fit(labelled.take(), y), learnt
    except ValueError as error:
        if has_tags:
            error.add_note(
                "Tags need a classifier that takes an indicator matrix, such as "
                "HeteroEmbeddingClassifier or a OneVsRestClassifier around yours."
            )
        raise


def _train_embedding(model: Model, known: np.ndarray, previous: Any) -> Any:
    """Fit a HeteroEmbeddingClassifier, and whatever holds it, on all the rows."""
    space, log, labels = model.space, model.log, model.labels
    n_rows, estimator = count_rows(space.rows), clone(space.rest)
    if model.has_tags:
        y = np.full((n_rows, len(model.classes)), -1)
        y[model.labelled.positions] = known
    else:
        y = known if len(known) == n_rows else aligned(labels, n_rows)
    parts = unwrap(estimator)
    final = parts.last_step.set_params(classes=model.names)
    if log.descriptions:
        final.set_params(label_terms={**(final.label_terms or {}), **log.descriptions})
    if log.events and len(labels) == n_rows and final.evidence not in (None, "auto"):
        # The "neighbors" evidence needs unlabelled rows, and none is left.
        kinds = [final.evidence] if isinstance(final.evidence, str) else final.evidence
        final.set_params(evidence=[k for k in kinds if k != "neighbors"] or None)
    search = next(filter(is_search, parts.wrappers), None)
    if search is not None:
        given_cv, search.cv = search.cv, _splits_with_pool(search.cv, labels, n_rows)
        if not search.cv:
            # Until there are labels enough to search with, the defaults serve.
            estimator = _without_search(estimator, search)
        elif known.dtype.kind in "iuf" and not model.has_tags:
            # Metrics cannot read numbers from an object array.
            mark = int(model.classes.min(initial=0)) - 1
            y = aligned(labels, n_rows, mark)
            final.set_params(missing_label=mark)
    elif not parts.wrappers and final.warm_start and ends_in_embedding(previous):
        parameters = final.get_params(deep=False)
        estimator = copy.copy(last_step(previous)).set_params(**parameters)
    options = {}
    if guesses := log.seeds.guesses:
        options["weak_labels"] = guesses_for(guesses, np.arange(n_rows), model.names)
    with warnings.catch_warnings():
        # Classes without a label are expected while labelling is under way.
        warnings.simplefilter("ignore", UnlabelledClassWarning)
        try:
            if _trains_on_pool(space):
                space.pool.fit(estimator, y, **options)
            else:
                estimator.fit(space.output, y, **options)
        except NoEvidenceError:
            return None
    if search is not None:
        search.cv = given_cv
    return space.around(estimator)


def _splits_with_pool(cv: Any, labels: Labels, n_rows: int) -> list[Any]:
    """Split the labelled rows, if enough, and add the pool to every training set."""
    y, labelled = label_array(in_row_order(labels)), as_positions(sorted(labels))
    pool = np.setdiff1d(np.arange(n_rows), labelled)
    splitter = check_cv(cv, None if y.dtype == object else y, classifier=True)
    try:
        splits = list(splitter.split(labelled, y))
    except ValueError:
        if max(Counter(labels.values()).values(), default=0) >= _ENOUGH_LABELS:
            raise
        return []
    return [(np.union1d(labelled[fit], pool), labelled[test]) for fit, test in splits]


def _without_search(estimator: Any, search: Any) -> Any:
    """Return `estimator` with the search replaced by what it searches."""
    if estimator is search:
        return search.estimator
    name = next(name for name, part in estimator.get_params().items() if part is search)
    return estimator.set_params(**{name: search.estimator})
