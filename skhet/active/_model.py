"""The model: the classifier as fitted on one set of labels, and its predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhet._pipelines import last_step, unwrap
from skhet.active._estimators import (
    class_probabilities,
    class_scores,
    has_enough_rows,
    has_projection,
    is_frozen,
    or_default,
    setting,
)
from skhet.active._features import FeatureSpace
from skhet.active._rows import Selection
from skhet.active._store import Labels, LabelStore, label_array
from skhet.active._training import train
from skhet.data._targets import read_classes, read_targets
from skhet.embedding._protocol import prepared_rows


def find_classes(learner: Any, store: LabelStore) -> tuple[np.ndarray, Any]:
    """Return the classes, and the `classes` parameter for the classifier.

    Labels outside the learner's own `classes` are refused, unless that is None.
    """
    named, estimator = setting(learner, "classes"), learner.estimator
    known = [*store.seed_classes, *store.added_classes]
    if is_frozen(estimator):
        known += estimator.classes_.tolist()
    labels = label_array([*known, *store.training.values()])
    if named is not None and store.added_classes:
        named = [*read_classes(named).tolist(), *store.added_classes]
    if not labels.size:
        return labels if named is None else read_classes(named), named
    classes = read_targets(labels, len(labels), classes=named).classes
    return classes, classes if named is None and known else named


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted classifier, whose output has a column for each of the learner's classes.

    Attributes
    ----------
    space : FeatureSpace
    classes : ndarray of shape (n_classes,)
    fitted : classifier or None
        None while there is nothing to learn from.
    columns : ndarray
        Where each of the fitted classifier's classes stands in `classes`.
    labels : dict or None
        What it was fitted on. None once rows or classes have been added.
    """

    space: FeatureSpace
    classes: np.ndarray
    fitted: Any = None
    columns: Any = None
    labels: Labels | None = None

    def refitted(self, learner: Any, store: LabelStore) -> "Model":
        """Return the model of the store's labels, with the learner's parameters."""
        estimator = or_default(learner.estimator)
        classes, named = find_classes(learner, store)
        parameters = {"classes": named}
        if (
            has_projection(estimator)
            and store.events
            and len(store.training) == len(store)
        ):
            parameters["evidence"] = _without_neighbors(last_step(estimator).evidence)
        space = self.space.with_estimator(estimator)
        fitted, columns = train(space, store.training, classes, parameters, self.fitted)
        return Model(space, classes, fitted, columns, store.training)

    def with_rows(self, rows: Any) -> "Model":
        return replace(self, space=self.space.with_rows(rows), labels=None)

    def is_current(self, store: LabelStore) -> bool:
        """Tell whether it has seen all of the store's labels and classes."""
        has_labels = self.labels is store.training or self.labels == store.training
        return has_labels and set(store.added_classes) <= set(self.classes.tolist())

    @property
    def is_informed(self) -> bool:
        """Whether it has had labels enough to tell classes apart."""
        if self.fitted is None or len(self.columns) < 2:
            return False
        return has_enough_rows(self.fitted)

    def predict(self, X: Any) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            predicted = self.fitted.predict(X)
        order = np.argsort(self.fitted.classes_)
        codes = order[np.searchsorted(self.fitted.classes_, predicted, sorter=order)]
        return self.classes[self.columns[codes]]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._widen(class_probabilities(self.fitted, X), 0)

    def decision_function(self, X: Any) -> np.ndarray:
        is_constant = len(self.columns) == 1
        scores = (class_probabilities if is_constant else class_scores)(self.fitted, X)
        scores = self._widen(scores, scores.min(axis=1, keepdims=True) - 1)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def probabilities(self, selection: Selection) -> np.ndarray:
        """Return `predict_proba` of held or outside rows."""
        fitted, rows = self._shortcut(selection)
        return self._widen(class_probabilities(fitted, rows), 0)

    def projection(self, selection: Selection) -> np.ndarray:
        """Return x W_T W_f, of shape (n_rows, n_dimensions)."""
        fitted, rows = self._shortcut(selection)
        parts = unwrap(fitted)
        return np.asarray(parts.last_step.transform(parts.transform(rows)))

    def _shortcut(self, selection: Selection) -> tuple[Any, Any]:
        """Return a classifier and its input, which for held rows is ready made."""
        final = last_step(self.fitted)
        if selection.rows is self.space.rows:
            rows = prepared_rows(final, self.space.cache, selection.positions)
            if rows is not None:
                return final, rows
        return self.fitted, selection.take()

    def _widen(self, values: np.ndarray, fill: Any) -> np.ndarray:
        widened = np.full((len(values), len(self.classes)), fill, dtype=values.dtype)
        widened[:, self.columns] = values
        return widened

    def to_state(self, store: LabelStore) -> dict[str, Any]:
        return {
            "fitted": self.fitted,
            "classes": self.classes,
            "columns": self.columns,
            "is_current": self.is_current(store),
            "seed": self.space.seed,
            "n_fitted": self.space.n_fitted,
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], estimator: Any, store: LabelStore
    ) -> "Model":
        return cls(
            FeatureSpace(estimator, store.rows, state["seed"], state["n_fitted"]),
            state["classes"],
            state["fitted"],
            state["columns"],
            store.training if state["is_current"] else None,
        )


def _without_neighbors(evidence: Any) -> Any:
    """Neighbours need a pool, which is no reason to refuse its last answers."""
    if evidence is None or evidence == "auto":
        return evidence
    kinds = [evidence] if isinstance(evidence, str) else evidence
    return [kind for kind in kinds if kind != "neighbors"] or None
