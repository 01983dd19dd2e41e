"""A vectorizer of the user's own: what its steps read, and fitting them."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from skhet.data._rows import Rows, count_rows, take_rows
from skhet.data._table import TEXT_COLUMN, ColumnName

# Any object with `fit` and `transform`. scikit-learn has no type for that.
Transformer: TypeAlias = Any

# The attributes in which scikit-learn's composite transformers list their steps.
_STEP_LISTS = {"steps", "transformer_list", "transformers", "transformers_"}


@runtime_checkable
class TakesUnlabelledRows(Protocol):
    """A step that is told which rows lack a label, as skhet's own are."""

    missing_label: object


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
    if not hasattr(step, "fit"):
        return False
    if isinstance(step, FrozenEstimator | VarianceThreshold):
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
    """Return a fitted clone of `vectorizer`, and its output for all the rows.

    Only the steps that read labels are restricted to the labelled rows.
    """
    fitted = clone(vectorizer)
    if labels is None:
        if hasattr(fitted, "fit_transform"):
            return fitted, fitted.fit_transform(rows)
        return fitted, fitted.fit(rows, None).transform(rows)

    def wrap(step: Transformer) -> Transformer:
        return _WithLabels(step, labels) if reads_labels(step) else step

    def unwrap(step: Transformer) -> Transformer:
        return step.step if isinstance(step, _WithLabels) else step

    fitted = _replace_steps(fitted, wrap)
    output = fitted.fit_transform(rows)
    return _replace_steps(fitted, unwrap), output


def _replace_steps(
    transformer: Transformer, replace: Callable[[Transformer], Transformer]
) -> Transformer:
    """Replace, in place, each innermost step of Pipelines, unions and column splits."""
    if not isinstance(transformer, Pipeline | FeatureUnion | ColumnTransformer):
        return replace(transformer)
    for name in vars(transformer).keys() & _STEP_LISTS:
        steps = [
            (step_name, _replace_steps(step, replace), *columns)
            for step_name, step, *columns in getattr(transformer, name)
        ]
        setattr(transformer, name, steps)
    if isinstance(transformer, ColumnTransformer):
        transformer.remainder = _replace_steps(transformer.remainder, replace)
    return transformer


class _WithLabels(BaseEstimator):
    """Stands in for a step during `fit`, and gives it labels for rows that have one."""

    def __init__(self, step: Transformer, labels: StepLabels) -> None:
        self.step = step
        self.labels = labels

    def fit(self, X: Rows, y: None = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Rows, y: None = None) -> Rows:
        rows, y_labelled = self.labels
        if isinstance(self.step, TakesUnlabelledRows):
            return self._fit_on_all_rows(X)
        if not hasattr(self.step, "fit_transform"):
            return self.step.fit(take_rows(X, rows), y_labelled).transform(X)
        of_labelled = self.step.fit_transform(take_rows(X, rows), y_labelled)
        output = self.step.transform(X)
        # TargetEncoder keeps a row's own label out of it only in `fit_transform`.
        if isinstance(output, pd.DataFrame):
            output.iloc[rows] = of_labelled.to_numpy()
        elif isinstance(output, np.ndarray):
            output = output.copy()
            output[rows] = of_labelled
        return output

    def _fit_on_all_rows(self, X: Rows) -> Rows:
        if self.labels.y.ndim > 1:
            raise ValueError(
                f"The vectorizer's {type(self.step).__name__} needs one class a row, "
                "but y holds tags. Leave that step out."
            )
        codes = np.full(count_rows(X), np.nan)
        codes[self.labels.rows] = self.labels.y
        # Its own mark is meant for the user's labels, and could be one of the codes.
        self.step.set_params(missing_label=np.nan)
        return self.step.fit(X, codes).transform(X)

    def transform(self, X: Rows) -> Rows:
        return self.step.transform(X)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return self.step.get_feature_names_out(input_features)

    def set_output(self, *, transform: str | None = None) -> Self:
        self.step.set_output(transform=transform)
        return self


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


def weighs_its_columns(vectorizer: Transformer) -> bool:
    """Tell whether it is a fitted RBMFeatureAugmenter, perhaps with selectors after.

    It has weighed its features against the raw columns, which scaling apart would undo.
    """
    steps = getattr(vectorizer, "steps", [("only", vectorizer)])
    first, *later = (step for _, step in steps)
    return hasattr(first, "rbm_") and all(isinstance(s, SelectorMixin) for s in later)


def first_steps(
    transformer: Transformer, columns: list[ColumnName]
) -> dict[ColumnName, FirstStep]:
    """Map each column to the step of a fitted transformer that first reads it."""
    readers = dict(_walk(transformer, columns))
    return {column: readers.get(column, FirstStep("drop", 0)) for column in columns}


def _walk(
    transformer: Transformer, columns: list[ColumnName]
) -> Iterator[tuple[ColumnName, FirstStep]]:
    """Yield each column with the step that first reads it, at any depth."""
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
