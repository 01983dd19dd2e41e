"""The model: the classifier as fitted on one set of labels, and its predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skhet._pipelines import last_step, unwrap
from skhet.active._estimators import (
    class_probabilities,
    class_scores,
    ends_in_embedding,
    has_enough_rows,
    is_frozen,
    is_semi_supervised,
    or_default,
    setting,
    tag_probabilities,
)
from skhet.active._features import PoolFeatures
from skhet.active._rows import Selection
from skhet.active._store import Labels, LabelStore, indicators
from skhet.active._training import may_lack_labels, train, train_tags
from skhet.data._labels import read_labels
from skhet.data._rows import count_rows
from skhet.data._tags import read_tags
from skhet.data._targets import read_classes, read_targets


def find_classes(learner: Any, store: LabelStore) -> tuple[np.ndarray, Any]:
    """Return the classes, and the `classes` parameter for the classifier.

    Labels outside the learner's own `classes` are refused, unless that is None.
    """
    named, estimator = setting(learner, "classes"), learner.estimator
    known = [*store.seed_classes, *store.added_classes]
    if named is not None and store.added_classes:
        read_classes(named)
        named = list(dict.fromkeys([*named, *store.added_classes]))
    if store.has_tags:
        return _find_tags(store, known, named), named
    if is_frozen(estimator):
        known += estimator.classes_.tolist()
    given = [*known, *store.training.values()]
    if audited := list(store.audit_answers.values()):
        # They must be valid too, but may not even teach the model a class.
        labels = read_labels(given + audited)[0]
        read_targets(labels, len(labels), classes=named)
    if not given:
        return np.empty(0) if named is None else read_classes(named), named
    labels = read_labels(given)[0]
    classes = read_targets(labels, len(labels), classes=named).classes
    return classes, classes if named is None and known else named


def typeable_classes(learner: Any, classes: np.ndarray) -> np.ndarray:
    """Return what a typed answer may spell: `pos_label` too, before any row has it."""
    wanted, known = learner.pos_label, classes.tolist()
    if wanted is None or wanted in known or setting(learner, "classes") is not None:
        return classes
    is_alike = not known or isinstance(wanted, str) == isinstance(known[0], str)
    return np.array([*known, wanted]) if is_alike else classes


def _find_tags(store: LabelStore, known: list[Any], named: Any) -> np.ndarray:
    """Return the tags in the order in which they were named, and then any others."""
    answers = [*store.training.values(), *store.audit_answers.values()]
    if bare := [answer for answer in answers if not isinstance(answer, tuple)]:
        raise ValueError(
            f"Some rows have lists of tags, and others one label, such as {bare[0]!r}. "
            "Give each task a journal of its own."
        )
    tags = read_tags([set().union(*answers), set(known)], named)[1]
    if named is None:
        used = sorted(set().union(*store.training.values()))
        return np.array(list(dict.fromkeys(known + used)))
    return tags


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted classifier, whose output has a column for each of the learner's classes.

    Attributes
    ----------
    space : PoolFeatures
    classes : ndarray of shape (n_classes,)
    fitted : classifier or None
        None while there is nothing to learn from.
    columns : ndarray
        Where each of the fitted classifier's classes stands in `classes`.
    labels : dict or None
        What it was fitted on. None once rows or labels have been added.
    has_tags : bool
    added_classes : tuple
        Those of the store, when it was fitted.
    failure : Exception or None
        Why there is no `fitted`, if more labels may cure it.
    is_pooled : bool
        Whether it was fitted through `space.pool`, and so can read that.
    """

    space: PoolFeatures
    classes: np.ndarray
    fitted: Any = None
    columns: Any = None
    labels: Labels | None = None
    has_tags: bool = False
    added_classes: tuple[Any, ...] = ()
    failure: Exception | None = None
    is_pooled: bool = False

    def refitted(self, learner: Any, store: LabelStore) -> "Model":
        """Return the model of the store's labels, with the learner's parameters."""
        return self._trained(learner.estimator, store, *find_classes(learner, store))

    def _trained(
        self, estimator: Any, store: LabelStore, classes: np.ndarray, named: Any
    ) -> "Model":
        estimator = or_default(estimator)
        parameters = {"classes": classes.tolist() if store.has_tags else named}
        if (
            ends_in_embedding(estimator)
            and store.events
            and len(store.training) == len(store)
        ):
            parameters["evidence"] = _without_neighbors(last_step(estimator).evidence)
        space = self.space.with_estimator(estimator)
        fit = train_tags if store.has_tags else train
        labels, failure = store.training, None
        try:
            fitted, columns = fit(space, labels, classes, parameters, self.fitted)
        except Exception as error:
            if not may_lack_labels(error, space, labels):
                raise
            error.add_note(f"The classifier was given {len(labels)} labelled rows.")
            fitted, columns, failure = None, np.empty(0, dtype=int), error
        return Model(
            space,
            classes,
            fitted,
            columns,
            labels,
            store.has_tags,
            store.added_classes,
            failure,
            space.trains_on_pool and fitted is not None and ends_in_embedding(fitted),
        )

    def checked(self) -> "Model":
        """Return the model, or raise the error that its fit ended in."""
        if self.failure is not None:
            raise self.failure
        return self

    def without(self, estimator: Any, store: LabelStore, hidden: Any) -> "Model":
        """Return the model that would be, had these rows never been labelled."""
        labels = dict(store.training)
        for row in hidden:
            del labels[row]
        fewer = replace(store, seeds=labels, events=())
        fewer = replace(fewer, multilabel=store.has_tags)
        # A warm start would remember the hidden labels.
        blank = Model(self.space, self.classes)
        return blank._trained(estimator, fewer, self.classes, self.classes)

    def with_rows(self, rows: Any) -> "Model":
        """Return the model of more rows, which is current if they change nothing."""
        space = self.space.with_rows(rows)
        ignores_them = space.n_fitted and not is_semi_supervised(space.estimator)
        if ignores_them:
            return replace(self, space=space)
        return replace(self, space=space, labels=None, is_pooled=False)

    def is_current(self, store: LabelStore) -> bool:
        """Tell whether it has seen all of the store's labels and classes."""
        has_labels = self.labels is store.training or self.labels == store.training
        return has_labels and self.added_classes == store.added_classes

    @property
    def is_informed(self) -> bool:
        """Whether it has had labels enough to tell classes apart."""
        if self.fitted is None or len(self.columns) < 2:
            return False
        return has_enough_rows(self.fitted)

    def predict(self, X: Any) -> np.ndarray:
        if self.has_tags:
            return self._widen_tags(self.fitted.predict, X).astype(int)
        with np.errstate(invalid="ignore"):
            predicted = self.fitted.predict(X)
        order = np.argsort(self.fitted.classes_)
        codes = order[np.searchsorted(self.fitted.classes_, predicted, sorter=order)]
        return self.classes[self.columns[codes]]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._probabilities(self.fitted, X)

    def decision_function(self, X: Any) -> np.ndarray:
        if self.has_tags:
            return self._widen_tags(
                lambda X: self.fitted.decision_function(X), X, (-1, 1)
            )
        is_constant = len(self.columns) == 1
        scores = (class_probabilities if is_constant else class_scores)(self.fitted, X)
        scores = self._widen(scores, scores.min(axis=1, keepdims=True) - 1)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def probabilities(self, selection: Selection) -> np.ndarray:
        """Return `predict_proba` of held or outside rows."""
        if self.is_pooled and selection.rows is self.space.rows:
            final = last_step(self.fitted)
            return self.space.read(selection).call(final, "predict_proba")
        return self.predict_proba(selection.take())

    def _probabilities(self, fitted: Any, X: Any) -> np.ndarray:
        if self.has_tags:
            return self._widen_tags(lambda X: tag_probabilities(fitted, X), X)
        return self._widen(class_probabilities(fitted, X), 0)

    def projection(self, selection: Selection) -> np.ndarray:
        """Return x W_T W_f, of shape (n_rows, n_dimensions)."""
        parts = unwrap(self.fitted)
        if self.is_pooled and selection.rows is self.space.rows:
            found = self.space.read(selection).call(parts.last_step, "transform")
        else:
            found = parts.last_step.transform(parts.transform(selection.take()))
        return np.asarray(found)

    def _widen(self, values: np.ndarray, fill: Any) -> np.ndarray:
        widened = np.full((len(values), len(self.classes)), fill, dtype=values.dtype)
        widened[:, self.columns] = values
        return widened

    def _widen_tags(
        self, method: Any, X: Any, ends: tuple[int, int] = (0, 1)
    ) -> np.ndarray:
        """Give a tag that was not learnt one of the `ends`, as most rows have it."""
        known = indicators((self.labels or {}).values(), self.classes)
        usual = np.where(2 * known.sum(axis=0) > len(known), ends[1], ends[0])
        widened = np.tile(usual.astype(float), (count_rows(X), 1))
        if len(self.columns):
            values = method(X)
            widened[:, self.columns] = (
                values.toarray() if sparse.issparse(values) else values
            )
        return widened

    def to_state(self, store: LabelStore) -> dict[str, Any]:
        return {
            "fitted": self.fitted,
            "classes": self.classes,
            "columns": self.columns,
            "is_current": self.is_current(store) and self.failure is None,
            "seed": self.space.seed,
            "n_fitted": self.space.n_fitted,
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], estimator: Any, store: LabelStore
    ) -> "Model":
        return cls(
            PoolFeatures(estimator, store.rows, state["seed"], state["n_fitted"]),
            state["classes"],
            state["fitted"],
            state["columns"],
            store.training if state["is_current"] else None,
            store.has_tags,
            store.added_classes,
        )


def _without_neighbors(evidence: Any) -> Any:
    """Neighbours need a pool, which is no reason to refuse its last answers."""
    if evidence is None or evidence == "auto":
        return evidence
    kinds = [evidence] if isinstance(evidence, str) else evidence
    return [kind for kind in kinds if kind != "neighbors"] or None
