"""Checking an estimator's `X`, and choosing what turns it into a matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from skhet.data._frames import (
    frame_as_pandas,
    is_frame,
    plain_frame,
    select_columns,
)
from skhet.data._rows import (
    MATRIX_FORMAT,
    check_numeric,
    check_rows,
    check_vectorizer_input,
    frame_columns,
)
from skhet.preparation._readers import NumberReader
from skhet.preparation._reference import N_REFERENCE_ROWS, fill_gaps
from skhet.preparation._table import as_table, has_numeric_dtype, is_table
from skhet.preparation._vectorizer import DefaultVectorizer, choose_vectorizer


def read_fit_input(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Validate `X`, and record `n_features_in_` and `feature_names_in_` if it has any.

    Returns
    -------
    rows : what the vectorizer takes, or with none a `Matrix`
        A frame is pandas' own, unless the user's vectorizer is to read it.
    vectorizer : transformer or None
        The estimator's parameter, or else an unfitted `DefaultVectorizer` unless `X`
        holds only numbers, with no gap and no identifier.
    """
    rows, kinds = check_rows(X), getattr(estimator, "column_kinds", None)
    if estimator.vectorizer is None:
        rows = plain_frame(
            _records_as_frame(rows), kinds if isinstance(kinds, Mapping) else ()
        )
    vectorizer = choose_vectorizer(estimator.vectorizer, rows, kinds)
    return _validate(estimator, rows, vectorizer, reset=True), vectorizer


def read_input(estimator: Any, X: Any, vectorizer: Any) -> Any:
    """Validate `X` for a fitted estimator, whose fitted `vectorizer` may be None.

    Named columns are taken by name. Where `fit` saw no gap, a gap takes the median of
    `estimator._reference_rows`.
    """
    rows, reference = check_rows(X), getattr(estimator, "_reference_rows", None)
    names = getattr(estimator, "feature_names_in_", None)
    if isinstance(vectorizer, DefaultVectorizer):
        rows = _records_as_frame(rows)
        are_named = all(isinstance(name, str) for name in vectorizer.column_kinds_)
        if are_named and frame_columns(rows) is not None:
            return vectorizer.table(rows)
    elif vectorizer is None:
        rows = plain_frame(rows, () if names is None else names)
    given = frame_columns(rows)
    if names is not None and given is not None and set(names) <= set(given):
        # scikit-learn's checks demand an error for reordered columns of numbers.
        order = names if vectorizer is not None else given[np.isin(given, names)]
        rows = rows if list(given) == list(order) else select_columns(rows, order)
    if vectorizer is None and reference is not None and is_frame(rows):
        rows = _with_numbers(rows, reference)
    rows = _validate(estimator, rows, vectorizer, reset=False)
    return fill_gaps(rows, vectorizer, reference)


def column_kinds(estimator: Any, vectorizer: Any) -> dict[Any, str]:
    """Return how a fitted estimator reads each column; {} for a user's `vectorizer`."""
    if vectorizer is not None:
        return dict(getattr(vectorizer, "column_kinds_", {}))
    names = getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))
    return dict.fromkeys(names, "number")


def _records_as_frame(rows: Any) -> Any:
    return as_table(rows) if len(rows.shape) == 1 and is_table(rows) else rows


def _with_numbers(rows: Any, reference: np.ndarray) -> Any:
    """Read cells such as "1,200" and "tbd" in a table of which `fit` saw numbers."""
    if rows.shape[1] != len(reference[0]) or has_numeric_dtype(rows, "biufc").all():
        return rows
    table, medians = as_table(rows), reference[N_REFERENCE_ROWS // 2]
    reader = NumberReader(list(table), [], medians, np.empty(0), decimal_points=[])
    return pd.DataFrame(reader.numbers(table), columns=rows.columns)


def _validate(estimator: Any, rows: Any, vectorizer: Any, *, reset: bool) -> Any:
    if vectorizer is None:
        check_numeric(rows, "X")
        # The caller's `as_matrix` refuses any gap that cannot be filled.
        finite = True if reset else "allow-nan"
        return validate_data(
            estimator, rows, reset=reset, ensure_all_finite=finite, **MATRIX_FORMAT
        )
    check_vectorizer_input(vectorizer, rows, "X")
    if len(rows.shape) == 2:
        validate_data(
            estimator, frame_as_pandas(rows), reset=reset, skip_check_array=True
        )
    elif reset:
        vars(estimator).pop("n_features_in_", None)
        vars(estimator).pop("feature_names_in_", None)
    return rows
