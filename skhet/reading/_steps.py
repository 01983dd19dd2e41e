"""A vectorizer of the user's own: what its steps read, and fitting them."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skhet.data._rows import Rows, take_rows
from skhet.data._table import TEXT_COLUMN, ColumnName

# Any object with `fit` and `transform`. scikit-learn has no type for that.
Transformer: TypeAlias = Any


class StepLabels(NamedTuple):
    """The labels for the steps that read them."""

    rows: np.ndarray  # the positions of the labelled rows
    y: np.ndarray  # their class codes, or their indicators of tags


class TextStep(NamedTuple):
    """A text vectorizer inside the user's, and the output columns that it gives."""

    name: str
    outputs: slice


class FirstStep(NamedTuple):
    """The step that first reads a column, and the column's position in its input."""

    step: Transformer
    position: int

    @property
    def drops(self) -> bool:
        """Whether no step reads the column."""
        return isinstance(self.step, str) and self.step == "drop"


def reads_texts(vectorizer: Transformer) -> bool:
    """Tell whether `vectorizer` is, starts with, or only joins text vectorizers."""
    if hasattr(vectorizer, "steps"):
        return reads_texts(vectorizer.steps[0][1])
    if hasattr(vectorizer, "transformer_list"):
        return all(reads_texts(step) for _, step in vectorizer.transformer_list)
    return hasattr(vectorizer, "build_analyzer")


def reads_labels(step: Transformer) -> bool:
    """Tell whether fitting a transformer, or any transformer inside it, needs `y`."""
    if isinstance(step, FrozenEstimator | VarianceThreshold) or not hasattr(
        step, "fit"
    ):
        return False
    # SelectKBest and most hand-written transformers do not set the tag.
    y = inspect.signature(step.fit).parameters.get("y")
    return (
        isinstance(step, SelectorMixin)
        or (y is not None and y.default is y.empty)
        or (hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required)
        or any(map(reads_labels, _inner_steps(step)))
    )


def _inner_steps(step: Transformer) -> Iterator[Transformer]:
    if not hasattr(step, "get_params"):
        return
    for value in step.get_params(deep=False).values():
        if isinstance(value, list):  # of (name, step) or (name, step, columns)
            yield from (
                item[1] for item in value if isinstance(item, tuple) and item[1:]
            )
        elif not isinstance(value, type):
            yield value


def fit_vectorizer(
    vectorizer: Transformer, rows: Rows, labels: StepLabels | None
) -> tuple[Transformer, Rows]:
    """Return a fitted clone of `vectorizer`, and its output for all the rows."""
    fitted = clone(vectorizer)
    return fitted, _fit_transform(fitted, rows, labels)


def _fit_transform(step: Transformer, rows: Rows, labels: StepLabels | None) -> Rows:
    """Fit each step on all the rows that it can take."""
    if labels is None or not reads_labels(step):
        if hasattr(step, "fit_transform"):
            return step.fit_transform(rows)
        return step.fit(rows, None).transform(rows)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            if inner not in (None, "passthrough"):
                rows = _fit_transform(inner, rows, labels)
        return rows
    if hasattr(step, "missing_label"):  # skhet's own steps take unlabelled rows
        y = np.full((rows.shape[0], *labels.y.shape[1:]), np.nan)
        y[labels.rows] = labels.y
        return step.fit(rows, y).transform(rows)
    return step.fit(take_rows(rows, labels.rows), labels.y).transform(rows)


def output_names(vectorizer: Transformer) -> np.ndarray | None:
    """Return the names of a fitted vectorizer's columns, or None if it has none."""
    try:
        names = vectorizer.get_feature_names_out()
    except AttributeError:
        return None
    return np.array(names, dtype=object)


def text_steps(vectorizer: Transformer) -> list[TextStep]:
    """Return the text vectorizers whose output is part of a fitted vectorizer's."""
    if reads_texts(vectorizer):
        return [TextStep(TEXT_COLUMN, slice(None))]
    if len(getattr(vectorizer, "steps", [])) == 1:
        return text_steps(vectorizer.steps[0][1])
    return [
        TextStep(name, vectorizer.output_indices_[name])
        for name, step, _ in getattr(vectorizer, "transformers_", [])
        if reads_texts(step)
    ]


def first_steps(
    transformer: Transformer, columns: list[ColumnName]
) -> dict[ColumnName, FirstStep]:
    """Map each column to the step of a fitted transformer that first reads it."""
    readers = dict(_walk(transformer, columns))
    return {column: readers.get(column, FirstStep("drop", 0)) for column in columns}


def _walk(
    transformer: Transformer, columns: list[ColumnName]
) -> Iterator[tuple[ColumnName, FirstStep]]:
    if hasattr(transformer, "steps"):
        yield from _walk(transformer.steps[0][1], columns)
    elif hasattr(transformer, "transformers_"):
        fitted = pd.Index(getattr(transformer, "feature_names_in_", columns))
        names = fitted if isinstance(columns[0], str) else pd.Index(columns)
        # In reverse, so that the first of two steps with one column has the last word.
        for _, step, key in reversed(transformer.transformers_):
            yield from _walk(step, names[_chosen_positions(fitted, key)].tolist())
    else:
        for position, column in enumerate(columns):
            yield column, FirstStep(transformer, position)


def _chosen_positions(columns: pd.Index, key: object) -> np.ndarray:
    """Return the columns that a ColumnTransformer's key, of any form, stands for."""
    positions = pd.Series(range(len(columns)), index=columns)
    first = (key.start or key.stop) if isinstance(key, slice) else key
    is_by_name = any(isinstance(item, str) for item in np.ravel(np.array(first))[:1])
    return np.ravel(positions.loc[key] if is_by_name else positions.iloc[key])
