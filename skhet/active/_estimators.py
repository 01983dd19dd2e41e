"""The wrapped classifier before any label: its kind, its columns and its features."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, get_tags

from skhet._pipelines import last_step
from skhet.active._rows import (
    Selection,
    append_rows,
    cell_columns,
    check_alike,
    column_names,
    has_columns,
    hold_rows,
    in_columns,
)
from skhet.data._domain import check_label_terms
from skhet.data._embeddings import embed_labels, resolve_embeddings
from skhet.data._rows import as_matrix, check_rows, count_rows, is_frame, is_texts
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import Pool, column_kinds

# Rows that are added to this many, up to this share of them, are read with the steps
# and the graph as they stand. Preparing all rows anew would cost many rounds.
_MIN_ROWS_TO_KEEP = 1_000
_MAX_GROWTH = 0.1


def classifier_of(learner: Any) -> Any:
    """Return the classifier to fit, which is told to ignore the `id_column`."""
    estimator, id_column = learner.estimator, getattr(learner, "id_column", None)
    estimator = HeteroEmbeddingClassifier() if estimator is None else estimator
    is_ours = isinstance(estimator, HeteroEmbeddingClassifier)
    if id_column is None or not is_ours or estimator.vectorizer is not None:
        return estimator
    kinds = {**(estimator.column_kinds or {}), id_column: "ignored"}
    return copy.copy(estimator).set_params(column_kinds=kinds)


def setting(learner: Any, name: str) -> Any:
    """Return the learner's `classes` or the like, or else its own classifier's."""
    value = getattr(learner, name, "auto" if name == "multilabel" else None)
    if (value is None or name == "multilabel") and ends_in_embedding(learner.estimator):
        return getattr(last_step(learner.estimator), name)
    return value


def draw_seed(learner: Any) -> int:
    """Return the integer that seeds every random choice of a learner."""
    random = check_random_state(getattr(learner, "random_state", None))
    return int(random.randint(np.iinfo(np.int32).max))


def ends_in_embedding(estimator: Any) -> bool:
    """Tell whether `estimator` is, or ends in, a HeteroEmbeddingClassifier."""
    return isinstance(last_step(estimator), HeteroEmbeddingClassifier)


def is_frozen(estimator: Any) -> bool:
    """Tell whether no label can change the classifier."""
    if isinstance(estimator, Pipeline):
        return all(is_frozen(s) for _, s in estimator.steps if hasattr(s, "fit"))
    return isinstance(estimator, FrozenEstimator)


def check_readable(estimator: Any, rows: Any, name: str = "X") -> None:
    """Refuse rows now that the classifier is sure to refuse once they are labelled."""
    tags = get_tags(estimator)
    is_stock = type(estimator).__module__.startswith("sklearn.")
    takes_anything = tags.input_tags.allow_nan or tags.no_validation
    if takes_anything or not is_stock or len(_with_parts(estimator)) != 1:
        return
    if is_texts(rows := check_rows(rows)):
        raise ValueError(
            f"{name} holds texts, but the classifier has no vectorizer. Use "
            "HeteroEmbeddingClassifier, or a Pipeline that starts with a vectorizer, "
            "as the learner's estimator."
        )
    as_matrix(rows, name)


def read_new_rows(learner: Any, held: Any, X: Any, name: str = "X") -> Any:
    """Return `X` as the learner holds rows, if it can stand below the `held` ones."""
    if count_rows(new := hold_rows(X, name)):
        if count_rows(held):
            check_alike(held, new, name)
        check_readable(classifier_of(learner), new, name)
    return new


def check_new_classes(estimator: Any, labels: list[Any]) -> None:
    """Refuse the classes that the classifier's `label_embeddings` cannot place."""
    if labels and ends_in_embedding(estimator) and not is_frozen(estimator):
        classifier = last_step(estimator)
        if (embeddings := resolve_embeddings(classifier.label_embeddings)) is not None:
            terms = check_label_terms(classifier.label_terms) or {}
            embed_labels(embeddings, labels, terms, "target")


def id_position(learner: Any, rows: Any) -> int | None:
    """Return where `id_column` stands among the columns, if there is one."""
    if learner.id_column is None:
        return None
    names = column_names(rows)
    if names.count(learner.id_column) != 1:
        raise ValueError(
            f"id_column must name one column of a frame; got {learner.id_column!r}, "
            f"and the columns of X are {names[:20]}."
        )
    return names.index(learner.id_column)


def column_kinds_of(learner: Any, rows: Any) -> dict[Any, str]:
    """Return how a frame's columns are read, or "used" where that is not known.

    Another classifier or vectorizer may read what looks like an identifier.
    """
    rows = in_columns(rows)
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "OU":
        rows = pd.DataFrame(rows).infer_objects()
    if not is_frame(rows):
        has_texts = not has_columns(rows) and any(isinstance(row, str) for row in rows)
        return {"text": "text"} if has_texts else {}
    estimator, names = classifier_of(learner), column_names(rows)
    if len(set(map(str, names))) < len(names):
        return dict.fromkeys(names, "used")
    is_ours = isinstance(estimator, HeteroEmbeddingClassifier)
    ours = estimator if is_ours else HeteroEmbeddingClassifier()
    kinds = dict(zip(names, column_kinds(ours, rows), strict=True))
    if isinstance(ours.column_kinds, Mapping):
        kinds = {name: ours.column_kinds.get(name, kinds[name]) for name in names}
    if (reader := estimator.vectorizer if is_ours else estimator) is not None:
        kinds = {
            name: kind if kind == "ignored" and _drops(reader, name) else "used"
            for name, kind in kinds.items()
        }
    if id_position(learner, rows) is not None:
        kinds[learner.id_column] = "ignored"
    return kinds


def ignored_columns(learner: Any, rows: Any) -> tuple[int, ...]:
    """Check the ids, and return the columns that make no row differ from another."""
    if (position := id_position(learner, rows)) is not None:
        ids = pd.Series(cell_columns(rows)[position])
        is_gap = ids.isna() | (ids.astype(str).str.strip() == "")
        if (faulty := np.flatnonzero(is_gap | ids.duplicated(keep=False))).size:
            raise ValueError(
                f"The id_column {learner.id_column!r} is empty or repeats a value in "
                f"the rows {faulty[:10].tolist()}. Give each row its own id."
            )
    kinds = column_kinds_of(learner, rows) if count_rows(rows) else {}
    ignored = tuple(i for i, kind in enumerate(kinds.values()) if kind == "ignored")
    # Of a single row, every column is constant.
    return ignored if len(ignored) < len(kinds) else ()


def _drops(reader: Any, name: Any) -> bool:
    """Tell whether `reader` starts with a ColumnTransformer that omits a column."""
    while isinstance(reader, Pipeline):
        reader = reader[0]
    if not (isinstance(reader, ColumnTransformer) and reader.remainder == "drop"):
        return False
    read = [np.ravel(own) for _, step, own in reader.transformers if step != "drop"]
    return all(isinstance(c, str) and c != name for own in read for c in own)


class PoolFeatures:
    """The work on the held rows that no label changes, done on demand and never saved.

    That is a Pipeline's first steps, then the preparation of a `Pool`. Both are fitted
    on the first `n_fitted` rows, or on all. A HeteroEmbeddingClassifier trains on this
    work. With any other classifier it only serves the strategies.
    """

    def __init__(
        self, estimator: Any, rows: Any, seed: int, n_fitted: int | None = None
    ) -> None:
        self.rows, self.seed, self.n_fitted = rows, seed, n_fitted
        self._given, self._output = estimator, rows
        self._n_steps = len(_label_free_steps(estimator))
        self._steps: Pipeline | None = None
        self._step_settings: list[Any] = []  # as they were when the steps were fitted
        self._pool: Pool | None = None
        self._earlier_pool: Pool | None = None  # of other parameters, or fewer rows

    @cached_property
    def estimator(self) -> Any:
        """A seeded clone. It is made on first use, so that a saved learner still opens
        if a new scikit-learn cannot clone the old one's estimator.
        """
        fresh = clone(self._given)
        seeds = {
            name: self.seed
            for name, value in fresh.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        fresh.set_params(**seeds)  # a frozen one returns None
        self._step_settings = _settings(self._given)
        return fresh

    def with_estimator(self, estimator: Any) -> "PoolFeatures":
        """Follow the learner's parameter, and keep the work that it leaves valid."""
        space = PoolFeatures(estimator, self.rows, self.seed, self.n_fitted)
        ours = [] if self._steps is None else self._step_settings
        if list(map(id, ours)) == list(map(id, _settings(estimator))):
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
    def rest(self) -> Any:
        """The part of the estimator that follows the label-free steps."""
        if not self._n_steps:
            return self.estimator
        rest = self.estimator[self._n_steps :]
        return rest[0] if len(rest) == 1 else rest

    @property
    def feeds_embedding(self) -> bool:
        """Whether a HeteroEmbeddingClassifier comes right after the steps."""
        return isinstance(self.rest, HeteroEmbeddingClassifier)

    def around(self, fitted_rest: Any) -> Any:
        """Return the whole fitted estimator, given its fitted `rest`."""
        if self._steps is None:
            return fitted_rest
        whole = copy.copy(self.estimator)
        names = [name for name, _ in whole.steps[self._n_steps :]]
        rest = fitted_rest.steps if len(names) > 1 else [(names[0], fitted_rest)]
        whole.steps = [*self._steps.steps, *rest]
        return whole

    @property
    def output(self) -> Any:
        """The rows after the steps."""
        if self._n_steps and self._steps is None:
            steps, rows = clone(self.estimator[: self._n_steps]), self.rows
            if self.n_fitted is None:
                self._output = steps.fit_transform(rows)
            else:
                rows = Selection.all_of(rows)
                first = steps.fit_transform(rows[: self.n_fitted].take())
                later = steps.transform(rows[self.n_fitted :].take())
                self._output = append_rows(first, later)
            self._steps = steps
        return self._output

    @property
    def pool(self) -> Pool:
        """The prepared rows. Making them checks the parameters and the rows."""
        if self._pool is None:
            rows, is_ours = self._flat(self.output), self.feeds_embedding
            reader = self.rest if is_ours else HeteroEmbeddingClassifier()
            as_arrays = config_context(transform_output="default")
            with nullcontext() if is_ours else as_arrays:
                pool = Pool.prepare(reader, rows, self._earlier_pool, self.n_fitted)
            self._pool, self._earlier_pool = pool, None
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

    def _flat(self, rows: Any) -> Any:
        """Another classifier may take images, which the strategies need as vectors."""
        are_images = getattr(rows, "ndim", 2) > 2 and not self.feeds_embedding
        return rows.reshape(len(rows), -1) if are_images else rows


def _label_free_steps(estimator: Any) -> list[Any]:
    """Return a Pipeline's first steps, up to one that may read the labels."""
    pairs = estimator.steps[:-1] if isinstance(estimator, Pipeline) else []
    steps = [step for _, step in pairs]
    for count, step in enumerate(steps):
        if any(map(_reads_labels, _with_parts(step))):
            return steps[:count]
    return steps


def _settings(estimator: Any) -> list[Any]:
    """Return the objects that define those steps; `set_params` replaces some."""
    return [part for step in _label_free_steps(estimator) for part in _and_params(step)]


def _and_params(step: Any) -> list[Any]:
    return [step, *getattr(step, "get_params", dict)().values()]


def _with_parts(step: Any) -> list[Any]:
    """Return the estimators in `step`, itself included, that a fit would fit."""
    parts = [] if isinstance(step, FrozenEstimator) else _and_params(step)
    return [part for part in parts if hasattr(part, "fit")]


def _reads_labels(step: Any) -> bool:
    # SelectKBest and most hand-written transformers do not set the tag.
    y = inspect.signature(step.fit).parameters.get("y")
    return (
        isinstance(step, SelectorMixin)
        or (y is not None and y.default is y.empty)
        or (hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required)
    )
