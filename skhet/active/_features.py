"""The work on the held rows that no label changes, kept from round to round."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhet._pipelines import last_step, unwrap
from skhet.active._estimators import ends_in_embedding, label_free_steps, seeded_clone
from skhet.active._rows import Selection, append_rows
from skhet.data._rows import Matrix, check_rows, count_rows
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import prepare
from skhet.preparation._cache import PreparationCache
from skhet.preparation._table import needs_vectorizer
from skhet.preparation._vectorizer import DefaultVectorizer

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
        self._cache: PreparationCache | None = None
        self._prepared: Any = None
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
            space._cache = self._cache
        return space

    def with_rows(self, rows: Any) -> "PoolFeatures":
        """Return the space of `rows`, which begin with the present ones."""
        n_held = count_rows(self.rows)
        n_fitted = self.n_fitted or n_held
        is_slight = count_rows(rows) <= (1 + _MAX_GROWTH) * n_fitted
        is_kept = is_slight and n_fitted >= _MIN_ROWS_TO_KEEP
        space = copy.copy(self)
        space.rows, space.n_fitted = rows, n_fitted if is_kept else None
        space._prepared, space._output = None, rows
        if self._cache is None or (self.n_steps and not is_kept):
            space._steps = space._cache = None
            return space
        new = Selection.all_of(rows)[n_held:].take()
        if self._steps is not None:
            new = self._steps.transform(new)
            space._output = append_rows(self._output, new)
        space._cache = self._cache.extended(space._output, new, n_fitted=space.n_fitted)
        return space

    @property
    def feeds_embedding(self) -> bool:
        """Whether a HeteroEmbeddingClassifier comes right after the steps."""
        return ends_in_embedding(self.estimator) and not unwrap(self.rest).steps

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
    def cache(self) -> PreparationCache:
        """The cache that is tied to the output of the steps."""
        if self._cache is None:
            if self.n_steps:
                self._steps, self._output = self._fit_steps()
            self._cache = PreparationCache(self._output, n_fitted=self.n_fitted)
        return self._cache

    @property
    def output(self) -> Any:
        """The rows after the steps."""
        _ = self.cache
        return self._output

    def _fit_steps(self) -> tuple[Pipeline, Any]:
        steps, rows = clone(self.estimator[: self.n_steps]), Selection.all_of(self.rows)
        if self.n_fitted is None:
            return steps, steps.fit_transform(self.rows)
        first = steps.fit_transform(rows[: self.n_fitted].take())
        return steps, append_rows(first, steps.transform(rows[self.n_fitted :].take()))

    def prepared(self) -> Any:
        """Return the `PreparedData`, which also checks the parameters and the rows."""
        if self._prepared is None and self.feeds_embedding:
            self._prepared = prepare(last_step(self.estimator), self.cache)
        elif self._prepared is None:
            vectorizer = _default_vectorizer(check_rows(self.output))
            classifier = HeteroEmbeddingClassifier(vectorizer=vectorizer)
            with config_context(transform_output="default"):
                self._prepared = prepare(classifier, self.cache)
        return self._prepared

    def read(self, selection: Selection) -> Any:
        """Return prepared rows, without vectorizing a held row again."""
        prepared = self.prepared()
        if selection.rows is self.rows:
            return prepared.take(selection.positions)
        rows = selection.take()
        return prepared.read(
            rows if self._steps is None else self._steps.transform(rows)
        )

    def features(self, selection: Selection) -> Matrix:
        """Return the input features, which are the x of Eq. 1."""
        return self.prepared().features(self.read(selection))

    def diffused(self, selection: Selection) -> np.ndarray:
        """Return unit-length features, smoothed over the neighbour graph."""
        return self.prepared().diffused(self.read(selection))

    def in_graph(self, selection: Selection) -> np.ndarray:
        """Return the mask of the rows whose diffused features are already known."""
        if selection.rows is not self.rows:
            return np.zeros(len(selection), dtype=bool)
        return np.isin(selection.positions, self.prepared().sample)


def _settings(steps: list[tuple[str, Any]]) -> list[Any]:
    """Return the objects that define the steps; `set_params` replaces some of them."""
    return [
        value
        for _, step in steps
        for value in (step, *getattr(step, "get_params", dict)().values())
    ]


def _default_vectorizer(rows: Any) -> Any:
    """Return what makes finite numbers of rows that the classifier reads by itself."""
    if len(rows.shape) > 2:
        return make_pipeline(FunctionTransformer(_flattened), SimpleImputer())
    return DefaultVectorizer() if needs_vectorizer(rows) else None


def _flattened(rows: Any) -> np.ndarray:
    return np.asarray(rows, dtype=float).reshape(len(rows), -1)
