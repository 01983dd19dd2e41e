"""Features of the held rows. They need no label, so a learner computes them once."""

import copy
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cached_property

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skhet.active._estimators import (
    label_free_parameters,
    label_free_steps,
    vectorizer_reads_labels,
    with_label_free_vectorizer,
)
from skhet.active._rows import Selection, append_rows
from skhet.active._types import HeldRows
from skhet.columns._kinds import IGNORED
from skhet.columns._text import Text
from skhet.data._rows import count_rows
from skhet.data._table import Table
from skhet.embedding._protocol import HeteroEmbeddingClassifier, Pool
from skhet.reading._picture_columns import picture_columns

# Once this many rows are prepared, the fitted steps and the graph are kept until the
# rows have grown by this share. Preparing all rows anew takes as long as many rounds.
_MIN_ROWS_TO_KEEP = 1_000
_MAX_GROWTH = 0.1


class PoolFeatures:
    """Features and neighbour graphs of the held rows, made on demand and never saved.

    They come from a Pipeline's label-free steps, and then the preparation of a `Pool`.
    Both are fitted on the first `n_fitted` rows, or on all. A HeteroEmbeddingClassifier
    trains on them, unless its vectorizer reads labels. Otherwise they only serve the
    strategies.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        rows: HeldRows,
        seed: int,
        n_fitted: int | None = None,
    ) -> None:
        self.rows = rows
        self.seed = seed
        self.n_fitted = n_fitted
        self._given = estimator
        self._output = rows
        self._n_steps = len(label_free_steps(estimator))
        self._steps: Pipeline | None = None
        # The steps' parameters, as they were when the steps were fitted.
        self._step_settings: list[object] = []
        self._pool: Pool | None = None
        self._earlier_pool: Pool | None = None  # of other parameters, or fewer rows

    @cached_property
    def estimator(self) -> BaseEstimator:
        """A seeded clone of the learner's estimator.

        It is made on first use, so that a saved learner still opens if a new
        scikit-learn cannot clone its estimator.
        """
        fresh = clone(self._given)
        seeds = {
            name: self.seed
            for name, value in fresh.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        fresh.set_params(**seeds)  # a frozen one returns None
        self._step_settings = label_free_parameters(self._given)
        return fresh

    def with_estimator(self, estimator: BaseEstimator) -> "PoolFeatures":
        """Return the features for a new estimator, reusing those that stay valid."""
        space = PoolFeatures(estimator, self.rows, self.seed, self.n_fitted)
        ours = [] if self._steps is None else self._step_settings
        if list(map(id, ours)) == list(map(id, label_free_parameters(estimator))):
            space._steps = self._steps
            space._output = self._output
            space._earlier_pool = self._pool or self._earlier_pool
        return space

    def with_rows(self, rows: HeldRows) -> "PoolFeatures":
        """Return the space of `rows`, which begin with the present ones."""
        n_held = count_rows(self.rows)
        n_fitted = self.n_fitted or n_held
        is_slight = count_rows(rows) <= (1 + _MAX_GROWTH) * n_fitted
        is_kept = is_slight and n_fitted >= _MIN_ROWS_TO_KEEP
        space = copy.copy(self)
        space.rows = rows
        space.n_fitted = n_fitted if is_kept else None
        space._pool = None
        space._output = rows
        space._earlier_pool = self._pool or self._earlier_pool
        if self._n_steps and not (is_kept and self._steps):
            space._steps = space._earlier_pool = None
            return space
        new = Selection.all_of(rows)[n_held:].take()
        if self._steps is not None:
            new = self._steps.transform(new)
            space._output = append_rows(self._output, new)
        if is_kept and self._pool is not None:
            space._pool = self._pool.with_rows(self._flat(new))
        return space

    @property
    def rest(self) -> BaseEstimator:
        """The part of the estimator that follows the label-free steps."""
        if not self._n_steps:
            return self.estimator
        rest = self.estimator[self._n_steps :]
        return rest[0] if len(rest) == 1 else rest

    @property
    def feeds_embedding(self) -> bool:
        """Whether a HeteroEmbeddingClassifier comes right after the steps."""
        return isinstance(self.rest, HeteroEmbeddingClassifier)

    @property
    def takes_any_labels(self) -> bool:
        """Whether the estimator can be fitted on any number of labels, even none."""
        return self.feeds_embedding and not vectorizer_reads_labels(self.rest)

    @property
    def trains_on_pool(self) -> bool:
        """Whether the classifier is fitted on `pool`, and not on the rows.

        A subclass gets the rows themselves, as its own methods may expect them.
        """
        return type(self.rest) is HeteroEmbeddingClassifier and self.takes_any_labels

    def around(self, fitted_rest: BaseEstimator) -> BaseEstimator:
        """Return the whole fitted estimator, given its fitted `rest`."""
        if self._steps is None:
            return fitted_rest
        whole = copy.copy(self.estimator)
        names = [name for name, _ in whole.steps[self._n_steps :]]
        rest = fitted_rest.steps if len(names) > 1 else [(names[0], fitted_rest)]
        whole.steps = [*self._steps.steps, *rest]
        return whole

    @property
    def output(self) -> HeldRows:
        """The rows after the steps."""
        if self._n_steps and self._steps is None:
            steps = clone(self.estimator[: self._n_steps])
            if self.n_fitted is None:
                self._output = steps.fit_transform(self.rows)
            else:
                rows = Selection.all_of(self.rows)
                first = steps.fit_transform(rows[: self.n_fitted].take())
                later = steps.transform(rows[self.n_fitted :].take())
                self._output = append_rows(first, later)
            self._steps = steps
        return self._output

    @property
    def pool(self) -> Pool:
        """The prepared rows. Making them checks the parameters and the rows."""
        if self._pool is None:
            rows = self._flat(self.output)
            if self.feeds_embedding:
                reader = with_label_free_vectorizer(self.rest)
                output_format = nullcontext()
            else:
                reader = _stand_in_reader(rows)
                output_format = config_context(transform_output="default")
            with output_format:
                pool = Pool.prepare(reader, rows, self._earlier_pool, self.n_fitted)
            self._pool = pool
            self._earlier_pool = None
        return self._pool

    def check_rows(self) -> None:
        """Refuse what is wrong with the rows, before anyone labels them."""
        _ = self.pool if self.feeds_embedding else self.output

    def select(self, positions: Iterable[int]) -> Selection:
        return Selection(self.rows, np.fromiter(positions, dtype=int))

    def read(self, selection: Selection) -> Pool:
        """Return prepared rows, without vectorizing a held row again."""
        pool = self.pool
        if selection.rows is self.rows:
            return pool[selection.positions]
        rows = selection.take()
        rows = rows if self._steps is None else self._steps.transform(rows)
        return pool.read(self._flat(rows))

    def _flat(self, rows: HeldRows) -> HeldRows:
        """Flatten another classifier's images, as the strategies need vectors."""
        are_images = getattr(rows, "ndim", 2) > 2 and not self.feeds_embedding
        return rows.reshape(len(rows), -1) if are_images else rows


def _stand_in_reader(rows: HeldRows) -> HeteroEmbeddingClassifier:
    """Return what reads another classifier's rows for the strategies.

    It has no encoder, so it reads the pictures' names if there is nothing else.
    """
    table = Table.of(rows)
    columns = picture_columns(table)
    if not columns:
        return HeteroEmbeddingClassifier()
    kind = IGNORED if len(columns) < table.n_columns else Text.name
    return HeteroEmbeddingClassifier(column_kinds=dict.fromkeys(columns, kind))
