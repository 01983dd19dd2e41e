"""The work on the held rows that no label changes, kept from round to round."""

import copy
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhet.active._estimators import label_free_steps, seeded_clone
from skhet.active._rows import Selection, append_rows
from skhet.data._rows import count_rows
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import Pool

# Rows that are added to this many, up to this share of them, are read with the steps
# and the graph as they stand. Preparing all rows anew would cost many rounds.
_MIN_ROWS_TO_KEEP = 1_000
_MAX_GROWTH = 0.1


class PoolFeatures:
    """A Pipeline's label-free steps, then the classifier's preparation, on demand.

    A HeteroEmbeddingClassifier trains on this work. With any other classifier it only
    serves the strategies, which need to know how the rows lie. It is never saved.

    Parameters
    ----------
    estimator : classifier
        The learner's.
    rows : rows
    seed : int
    n_fitted : int, default=None
        The steps are fitted on this many rows, and only applied to the later ones.
    """

    def __init__(
        self, estimator: Any, rows: Any, seed: int, n_fitted: int | None = None
    ) -> None:
        self._given = estimator
        self.rows, self.seed, self.n_fitted = rows, seed, n_fitted
        self.n_steps = len(label_free_steps(estimator))
        self._steps: Pipeline | None = None
        self._pool: Pool | None = None
        self._earlier_pool: Pool | None = None  # of other parameters, or fewer rows
        self._output = rows

    @cached_property
    def _snapshot(self) -> tuple[Any, list[Any]]:
        """The estimator's clone and its steps' settings, as of their first use.

        Not before, or a saved learner would fail to open, answers and all, once a new
        scikit-learn cannot clone the old one's estimator.
        """
        settings = _settings(label_free_steps(self._given))
        return seeded_clone(self._given, self.seed), settings

    @property
    def estimator(self) -> Any:
        return self._snapshot[0]

    def with_estimator(self, estimator: Any) -> "PoolFeatures":
        """Follow the learner's parameter, and keep the work that it leaves valid."""
        space = PoolFeatures(estimator, self.rows, self.seed, self.n_fitted)
        ours = [] if self._steps is None else self._snapshot[1]
        if list(map(id, ours)) == list(map(id, space._snapshot[1])):
            space._steps, space._output = self._steps, self._output
            space._earlier_pool = self._pool or self._earlier_pool
        return space

    def with_rows(self, rows: Any) -> "PoolFeatures":
        """Return the space of `rows`, which begin with the present ones."""
        n_held = count_rows(self.rows)
        n_fitted = self.n_fitted or n_held
        is_slight = count_rows(rows) <= (1 + _MAX_GROWTH) * n_fitted
        is_kept = is_slight and n_fitted >= _MIN_ROWS_TO_KEEP
        space = copy.copy(self)
        space.rows, space.n_fitted = rows, n_fitted if is_kept else None
        space._pool, space._output = None, rows
        space._earlier_pool = self._pool or self._earlier_pool
        if self.n_steps and not (is_kept and self._steps):
            space._steps = space._earlier_pool = None
            return space
        new = Selection.all_of(rows)[n_held:].take()
        if self._steps is not None:
            new = self._steps.transform(new)
            space._output = append_rows(self._output, new)
        if is_kept and self._pool is not None:
            space._pool = self._pool.with_rows(new)
        return space

    @property
    def feeds_embedding(self) -> bool:
        """Whether a HeteroEmbeddingClassifier comes right after the steps."""
        return isinstance(self.rest, HeteroEmbeddingClassifier)

    @property
    def trains_on_pool(self) -> bool:
        """A subclass gets the rows themselves, as its own methods may expect them."""
        return type(self.rest) is HeteroEmbeddingClassifier

    @property
    def rest(self) -> Any:
        """The part of the estimator that follows the label-free steps."""
        if not self.n_steps:
            return self.estimator
        rest = self.estimator[self.n_steps :]
        return rest[0] if len(rest) == 1 else rest

    def around(self, fitted_rest: Any) -> Any:
        """Return the whole fitted estimator, given its fitted `rest`."""
        if self._steps is None:
            return fitted_rest
        whole = copy.copy(self.estimator)
        names = [name for name, _ in whole.steps[self.n_steps :]]
        rest = fitted_rest.steps if len(names) > 1 else [(names[0], fitted_rest)]
        whole.steps = [*self._steps.steps, *rest]
        return whole

    @property
    def output(self) -> Any:
        """The rows after the steps."""
        if self.n_steps and self._steps is None:
            self._steps, self._output = self._fit_steps()
        return self._output

    def _fit_steps(self) -> tuple[Pipeline, Any]:
        steps, rows = clone(self.estimator[: self.n_steps]), Selection.all_of(self.rows)
        if self.n_fitted is None:
            return steps, steps.fit_transform(self.rows)
        first = steps.fit_transform(rows[: self.n_fitted].take())
        return steps, append_rows(first, steps.transform(rows[self.n_fitted :].take()))

    @property
    def pool(self) -> Pool:
        """The prepared rows. Making them checks the parameters and the rows."""
        if self._pool is None:
            classifier = self.rest
            context: Any = nullcontext()
            if not self.feeds_embedding:
                classifier = _reader_of(self.output)
                context = config_context(transform_output="default")
            with context:
                self._pool = Pool.prepare(
                    classifier, self.output, self._earlier_pool, self.n_fitted
                )
            self._earlier_pool = None
        return self._pool

    def check_rows(self) -> None:
        """Refuse what is wrong with the rows, before anyone labels them."""
        _ = self.pool if self.feeds_embedding else self.output

    def read(self, selection: Selection) -> Pool:
        """Return prepared rows, without vectorizing a held row again."""
        pool = self.pool
        if selection.rows is self.rows:
            return pool[selection.positions]
        rows = selection.take()
        return pool.read(rows if self._steps is None else self._steps.transform(rows))

    def features(self, selection: Selection) -> Any:
        """Return the input features, which are the x of Eq. 1."""
        return self.read(selection).features()

    def diffused(self, selection: Selection) -> np.ndarray:
        """Return unit-length features, smoothed over the neighbour graph."""
        return self.read(selection).diffused()

    def in_graph(self, selection: Selection) -> np.ndarray:
        """Return the mask of the rows whose diffused features are already known."""
        if selection.rows is not self.rows:
            return np.zeros(len(selection), dtype=bool)
        return self.read(selection).in_graph


def _settings(steps: list[tuple[str, Any]]) -> list[Any]:
    """Return the objects that define the steps; `set_params` replaces some of them."""
    return [
        value
        for _, step in steps
        for value in (step, *getattr(step, "get_params", dict)().values())
    ]


def _reader_of(rows: Any) -> HeteroEmbeddingClassifier:
    """Return a classifier that can prepare any rows, images included."""
    if len(getattr(rows, "shape", ())) <= 2:
        return HeteroEmbeddingClassifier()
    flatten = make_pipeline(FunctionTransformer(_flattened), SimpleImputer())
    return HeteroEmbeddingClassifier(vectorizer=flatten)


def _flattened(rows: Any) -> np.ndarray:
    return np.asarray(rows, dtype=float).reshape(len(rows), -1)
