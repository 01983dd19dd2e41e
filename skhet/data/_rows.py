"""Reading `X`: texts, frames and matrices, and the names of their columns."""

from collections.abc import Iterator, Mapping, Set
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_array

from skhet.data._frames import frame_as_pandas, is_frame, wrap_frame

# A 2-d ndarray, or a CSR matrix.
Matrix: TypeAlias = Any

# Rows to process at a time, which bounds the size of temporary arrays.
BATCH_ROWS = 10_000

MATRIX_FORMAT: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
}


def count_rows(X: Any) -> int:
    """Return the number of rows of any container that `check_rows` returns."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, positions: np.ndarray | slice) -> Any:
    """Return the rows at these positions, in the same kind of container."""
    # Older scikit-learn cannot index an Arrow table.
    if isinstance(frame := wrap_frame(X), nw.DataFrame):
        return frame[np.arange(len(frame))[positions].tolist(), :].to_native()
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, positions)


def is_texts(X: Any) -> bool:
    """Tell whether `X`, as `check_rows` returns it, is a collection of texts."""
    return (
        isinstance(X, np.ndarray)
        and X.ndim == 1
        and X.dtype == object
        and (any(isinstance(row, str | bytes) for row in X))
    )


def check_rows(X: Any, name: str = "X") -> Any:
    """Return texts as a 1-d object array with "" for a gap, frames and sparse matrices
    as they are, and any other rows as an ndarray.
    """
    if isinstance(wrap_frame(X), nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame, whose rows are yet to be computed. Call its "
            "collect(), or in Dask its compute(), and pass the result."
        )
    if sparse.issparse(X) or isinstance(X, pd.DataFrame):
        return X
    if is_frame(X):
        return nw.to_native(wrap_frame(X), pass_through=True)
    if isinstance(X, str | bytes):
        raise ValueError(
            f"{name} is one string, but a list of texts is expected. Pass [text]."
        )
    if X is None or isinstance(X, Iterator | Mapping | Set):
        raise TypeError(
            f"{name} must be a list, an array, a sparse matrix or a DataFrame; "
            f"got {type(X).__name__}."
        )
    if isinstance(X, list | tuple) and not all(np.ndim(row) == 1 for row in X[:1]):
        # A string array would pad every text to the longest.
        return _fill_texts(np.fromiter(X, dtype=object, count=len(X)), name)
    if isinstance(X, list | tuple) and X and np.asarray(X[0]).dtype.kind == "U":
        return np.array(X, dtype=object)
    rows = np.asarray(X)
    if rows.dtype.names:
        return pd.DataFrame(rows)
    if rows.dtype == object and rows.ndim == 1 and _are_vectors(rows):
        return np.stack(list(rows))
    if rows.ndim == 1 and rows.dtype.kind in "OUST":
        return _fill_texts(rows.astype(object, copy=False), name)
    return rows


def _are_vectors(rows: np.ndarray) -> bool:
    """Tell a Series of embeddings, with one array or list a row."""
    if not all(isinstance(row, np.ndarray | list) for row in rows):
        return False
    return len(set(map(len, rows))) == 1 and np.asarray(rows[0]).dtype.kind in "iuf"


def _fill_texts(rows: np.ndarray, name: str) -> np.ndarray:
    gaps = pd.isna(rows)
    if is_texts(rows) or gaps.all():
        rows = np.where(gaps, "", rows) if gaps.any() else rows
        _check_texts(rows, name)
    return rows


def _check_texts(rows: np.ndarray, name: str) -> None:
    for position, row in enumerate(rows):
        if isinstance(row, str | bytes):
            continue
        if pd.isna(row) is True:
            raise ValueError(
                f"{name} has a missing text: row {position} is {row!r}. Drop the "
                "row, or replace it with a string, which may be empty."
            )
        raise ValueError(
            f"{name} mixes texts with other values: row {position} is {row!r}, of "
            f"type {type(row).__name__}. Convert it to a string, or drop the row."
        )


def check_numeric(rows: Any, name: str) -> None:
    """Refuse texts where there is no vectorizer, as after a fit on numbers."""
    if is_texts(rows):
        raise ValueError(
            f"{name} holds texts where numbers are expected, and there is no "
            "vectorizer to turn them into columns."
        )
    if is_frame(rows):
        for column, values in frame_as_pandas(rows[:1]).items():
            if any(isinstance(value, str) for value in values):
                raise ValueError(
                    f"{name}'s column {column!r} holds texts where numbers are "
                    "expected, and there is no vectorizer to turn them into columns."
                )


def as_matrix(rows: Any, name: str = "X") -> Matrix:
    """Return numeric rows as a finite float ndarray or CSR matrix."""
    check_numeric(rows, name)
    matrix = check_array(rows, ensure_all_finite=False, **MATRIX_FORMAT)
    values = matrix.data if sparse.issparse(matrix) else matrix
    if not np.isfinite(values).all():
        found = "NaN" if np.isnan(values).any() else "infinity"
        raise ValueError(f"{name} contains {found}. Replace it with a number.")
    return matrix


def fit_vectorizer(vectorizer: Any, rows: Any, name: str = "X") -> tuple[Any, Matrix]:
    """Return a fitted clone of `vectorizer`, and its output for `rows`."""
    check_vectorizer_input(vectorizer, rows, name)
    fitted = clone(vectorizer)
    if hasattr(fitted, "fit_transform"):
        return fitted, as_matrix(fitted.fit_transform(rows), name)
    return fitted, as_matrix(fitted.fit(rows, None).transform(rows), name)


def apply_vectorizer(vectorizer: Any, rows: Any, name: str = "X") -> Matrix:
    """Return the `Matrix` for `rows`, through a fitted vectorizer or through None."""
    if vectorizer is None:
        return as_matrix(rows, name)
    check_vectorizer_input(vectorizer, rows, name)
    return as_matrix(vectorizer.transform(rows), name)


def reads_texts(vectorizer: Any) -> bool:
    """Tell whether `vectorizer` is, starts with, or only joins text vectorizers."""
    if hasattr(vectorizer, "steps"):
        return reads_texts(vectorizer.steps[0][1])
    if hasattr(vectorizer, "transformer_list"):
        return all(reads_texts(step) for _, step in vectorizer.transformer_list)
    return hasattr(vectorizer, "build_analyzer")


def check_vectorizer_input(vectorizer: Any, rows: Any, name: str) -> None:
    """Refuse rows that `vectorizer` would misread."""
    if rows.shape[0] == 0:
        raise ValueError(f"{name} has no rows, and at least one is required.")
    # A text vectorizer would silently read a frame's column names as its documents.
    if reads_texts(vectorizer) and len(rows.shape) == 2:
        raise ValueError(
            f"The vectorizer reads a list of texts, but {name} is a table "
            f"of shape {rows.shape}. Pass the column of texts, use a "
            "ColumnTransformer, or give this data set a vectorizer that suits it."
        )
    for _, step, column in getattr(vectorizer, "transformers", []):
        is_present = isinstance(column, str) and column in getattr(rows, "columns", [])
        if is_present and reads_texts(step):
            _check_texts(np.asarray(rows[column]), f"{name}'s column {column!r}")


def frame_columns(X: Any) -> np.ndarray | None:
    """Return a frame's column names, or None unless all of them are strings."""
    columns = list(wrap_frame(X).columns) if is_frame(X) else []
    if columns and all(isinstance(column, str) for column in columns):
        return np.array(columns, dtype=object)
    return None


def output_names(vectorizer: Any) -> np.ndarray | None:
    """Return the names of a fitted vectorizer's columns, or None if it has none."""
    try:
        names = vectorizer.get_feature_names_out()
    except AttributeError:
        return None
    return np.array(names, dtype=object)
