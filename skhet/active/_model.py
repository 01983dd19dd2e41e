"""The model: the classifier as fitted on one task, and its predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skhet._pipelines import last_step, unwrap
from skhet.active._estimators import (
    class_probabilities,
    class_scores,
    classifier_of,
    ends_in_embedding,
    has_enough_rows,
    is_semi_supervised,
    tag_probabilities,
)
from skhet.active._features import PoolFeatures
from skhet.active._log import as_positions, indicators
from skhet.active._rows import Selection
from skhet.active._task import Task
from skhet.active._training import may_lack_labels, train
from skhet.data._guesses import guess_codes, guesses_for
from skhet.data._rows import BATCH_ROWS, count_rows
from skhet.embedding._guesses import with_own_guesses


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted classifier, whose output has a column for each of the task's classes.

    Attributes
    ----------
    space : PoolFeatures
    task : Task
        What it was fitted on.
    fitted : classifier or None
        None while there is nothing to learn from.
    columns : ndarray
        Where each of the fitted classifier's classes stands in `classes`.
    failure : Exception or None
        Why there is no `fitted`, if more labels may cure it.
    is_pooled : bool
        Whether it was fitted through `space.pool`, and so can read that.
    """

    space: PoolFeatures
    task: Task
    fitted: Any = None
    columns: Any = None
    failure: Exception | None = None
    is_pooled: bool = False

    @classmethod
    def blank(cls, space: PoolFeatures, classes: Any, has_tags: bool) -> "Model":
        return cls(space, Task(classes, None, has_tags, {}))

    @property
    def classes(self) -> np.ndarray:
        return self.task.classes

    @property
    def has_tags(self) -> bool:
        return self.task.has_tags

    @property
    def is_informed(self) -> bool:
        """Whether it has had labels enough to tell classes apart."""
        if self.fitted is None or len(self.columns) < 2:
            return False
        return has_enough_rows(self.fitted)

    def refitted(self, learner: Any, task: Task) -> "Model":
        """Return the model of `task`, with the learner's present parameters."""
        space = self.space.with_estimator(classifier_of(learner))
        if task.ties:
            judge = _trained(space, task.without(task.ties))
            task = task._replace(labels=task.labels | judge._likeliest(task.ties))
        return _trained(space, task, self.fitted)

    def _likeliest(self, options: Any) -> dict[int, Any]:
        """Choose among the answers for each of some held rows."""
        if not self.is_informed:
            return {}
        chances = self.probabilities(Selection(self.space.rows, as_positions(options)))
        # With tags, this ranks sets by the expected number of tags that are right.
        return {
            row: labels[(indicators(labels, self.classes) @ (own - 0.5)).argmax()]
            for (row, labels), own in zip(options.items(), chances, strict=True)
        }

    def without(self, hidden: Any) -> "Model":
        """Return the model that would be, had these rows never been labelled."""
        return _trained(self.space, self.task.without(hidden))

    def with_rows(self, rows: Any) -> "Model":
        """Return the model of more rows, which is current if they change nothing."""
        space = self.space.with_rows(rows)
        if space.n_fitted and not is_semi_supervised(space.estimator):
            return replace(self, space=space)
        task = self.task._replace(version=None)
        return replace(self, space=space, task=task, is_pooled=False)

    def checked(self) -> "Model":
        """Return the model, or raise the error that its fit ended in."""
        if self.failure is not None:
            raise self.failure
        return self

    def predict(self, X: Any) -> np.ndarray:
        if self.has_tags:
            return self._widen_tags(self.fitted.predict, X).astype(int)
        with np.errstate(invalid="ignore"):
            predicted = self.fitted.predict(X)
        order = np.argsort(self.fitted.classes_)
        codes = order[np.searchsorted(self.fitted.classes_, predicted, sorter=order)]
        return self.classes[self.columns[codes]]

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.has_tags:
            return self._widen_tags(lambda X: tag_probabilities(self.fitted, X), X)
        return self._widen(class_probabilities(self.fitted, X), 0)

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
        """Return `predict_proba` of held or outside rows, with any guesses of them."""
        final, is_held = last_step(self.fitted), selection.rows is self.space.rows
        if self.is_pooled and is_held:
            chances = self.space.read(selection).call(final, "predict_proba")
        else:
            chances = in_batches(
                lambda part: self.predict_proba(part.take()), selection
            )
        if not (is_held and self._uses_guesses):
            return chances
        classes = self.classes.tolist()
        guesses = guesses_for(self.task.guesses, selection.positions, classes)
        codes = guess_codes(guesses, classes, self.has_tags)
        return with_own_guesses(final, chances, codes)

    @property
    def _uses_guesses(self) -> bool:
        return bool(self.task.guesses) and ends_in_embedding(self.fitted)

    def decisions(self, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
        """Return indicators of what `predict` gives, and `probabilities`."""
        chances = self.probabilities(selection)
        if self._uses_guesses and self.has_tags:
            return chances > 0.5, chances
        if (self.is_pooled or self._uses_guesses) and not self.has_tags:
            return chances.argmax(axis=1)[:, None] == range(chances.shape[1]), chances
        predicted = in_batches(lambda part: self.predict(part.take()), selection)
        is_chosen = (
            predicted > 0 if self.has_tags else predicted[:, None] == self.classes
        )
        return is_chosen, chances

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
        known = indicators(self.task.labels.values(), self.classes)
        usual = np.where(2 * known.sum(axis=0) > len(known), ends[1], ends[0])
        widened = np.tile(usual.astype(float), (count_rows(X), 1))
        if len(self.columns):
            values = method(X)
            widened[:, self.columns] = (
                values.toarray() if sparse.issparse(values) else values
            )
        return widened


def _trained(space: PoolFeatures, task: Task, previous: Any = None) -> Model:
    try:
        fitted, columns = train(space, task, previous)
    except Exception as error:
        if not may_lack_labels(error, space, task.labels):
            raise
        error.add_note(f"The classifier was given {len(task.labels)} labelled rows.")
        return Model(space, task, None, np.empty(0, dtype=int), error)
    is_ours = fitted is not None and ends_in_embedding(fitted)
    return Model(space, task, fitted, columns, None, is_ours and space.trains_on_pool)


def in_batches(function: Any, selection: Selection) -> np.ndarray:
    """Apply a row-wise function without expanding all rows at once."""
    batches = gen_batches(len(selection), BATCH_ROWS)
    return np.concatenate([function(selection[batch]) for batch in batches])
