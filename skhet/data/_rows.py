"""Reading `X`: texts, frames and matrices, and the names of their columns."""

import re
from collections.abc import Collection, Iterator, Mapping, Set
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_array

from skhet import _constants
from skhet.data._names import (  # noqa: F401
    match_columns,
    name_positions,
    plain_names,
    pooling_matrix,
    shared_names,
)

# A 2-d ndarray, or a CSR matrix.
Matrix: TypeAlias = Any
# An array, a sparse matrix, or a frame of any library. They have no type in common.
Rows: TypeAlias = Any

# Rows to process at a time, which bounds the size of temporary arrays.
BATCH_ROWS = 10_000

_FLOATS = [np.float64, np.float32]
MATRIX_FORMAT: dict[str, Any] = {"accept_sparse": "csr", "dtype": _FLOATS}


def count_rows(X: Any) -> int:
    """Return the number of rows of any container that `check_rows` returns."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, positions: np.ndarray | slice) -> Any:
    """Return the rows at these positions, in the same kind of container."""
    # Older scikit-learn cannot index an Arrow table.
    if isinstance(frame := wrap_frame(X), nw.DataFrame):
        return frame[np.arange(len(frame))[positions].tolist(), :].to_native()
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, positions)


def sample_rows(n_rows: int, n_kept: int | None = None) -> np.ndarray:
    """Return the positions of all rows, or of a fixed random sample of too many."""
    n_kept = n_kept or _constants.MAX_SAMPLE_ROWS
    if n_rows <= n_kept:
        return np.arange(n_rows)
    return np.sort(np.random.RandomState(0).permutation(n_rows)[:n_kept])


def is_texts(X: Any) -> bool:
    """Tell whether `X`, as `check_rows` returns it, is a collection of texts."""
    holds_objects = isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype == object
    return holds_objects and any(isinstance(row, str | bytes) for row in X)


def check_rows(X: Any, name: str = "X") -> Any:
    """Return texts as a 1-d object array with "" for a gap, frames and sparse matrices
    as they are, and any other rows as an ndarray.
    """
    if isinstance(frame := wrap_frame(X), nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame, whose rows are yet to be computed. Call its "
            "collect(), or in Dask its compute(), and pass the result."
        )
    if sparse.issparse(X) or is_frame(X):
        return frame.to_native() if isinstance(frame, nw.DataFrame) else X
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
        check_texts(rows, name)
    return rows


def check_texts(rows: np.ndarray, name: str) -> None:
    """Refuse cells that are not all strings."""
    for position, row in enumerate(rows):
        if not isinstance(row, str | bytes):
            is_gap = pd.isna(row) is True
            fault = "has a missing text" if is_gap else "mixes texts with other values"
            raise ValueError(
                f"{name} {fault}: row {position} is {row!r}, of type "
                f"{type(row).__name__}. Replace it with a string, or drop the row."
            )


def check_numeric(rows: Any, name: str) -> None:
    """Refuse texts where there is no vectorizer, as after a fit on numbers."""
    owners = [name] if is_texts(rows) else []
    if is_frame(rows):
        first = frame_as_pandas(rows[:1])
        cells = zip(first.columns, first.to_numpy().flat, strict=False)
        owners = [f"{name}'s column {c!r}" for c, x in cells if isinstance(x, str)]
    if owners:
        raise ValueError(
            f"{owners[0]} holds texts where numbers are expected, and there is no "
            "vectorizer to turn them into columns."
        )


def as_matrix(rows: Any, name: str = "X", *, allow_gaps: bool = False) -> Matrix:
    """Return numeric rows as a finite float ndarray or CSR matrix."""
    # `check_array` would take much of the time of predicting one row.
    is_matrix = type(rows) in (np.ndarray, sparse.csr_matrix) and rows.ndim == 2
    if not (is_matrix and rows.dtype in _FLOATS and all(rows.shape)):
        check_numeric(rows, name)
        rows = check_array(rows, ensure_all_finite=False, **MATRIX_FORMAT)
    values = rows.data if sparse.issparse(rows) else rows
    if not (allow_gaps or np.isfinite(values).all()):
        found = "NaN" if np.isnan(values).any() else "infinity"
        raise ValueError(f"{name} contains {found}. Replace it with a number.")
    return rows


def fit_vectorizer(vectorizer: Any, rows: Any, name: str = "X") -> tuple[Any, Matrix]:
    """Return a fitted clone of `vectorizer`, or None, and its output for `rows`."""
    if vectorizer is None:
        return None, as_matrix(rows, name)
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
            check_texts(np.asarray(rows[column]), f"{name}'s column {column!r}")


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


# Tables of any library

# What a frame's unnamed index is called in Arrow and Parquet.
_STORED_INDEX = re.compile(r"__index_level_\d+__")


def is_frame(X: Any) -> bool:
    """Tell whether `X` is a pandas, polars or Arrow table, or the like."""
    return hasattr(X, "columns")


def wrap_frame(X: Any) -> Any:
    """Return a narwhals frame, but leave pandas alone: it may repeat a column name."""
    if isinstance(X, pd.DataFrame | np.ndarray | list):
        return X
    if type(X).__name__ == "RecordBatch":
        return nw.from_arrow(X, backend="pyarrow")
    return nw.from_native(X, pass_through=True)


def frame_as_pandas(X: Any) -> Any:
    """Convert another library's frame, and return anything else as it is."""
    frame = wrap_frame(X)
    if not isinstance(frame, nw.DataFrame):
        return X
    # `to_pandas` would need pyarrow for a polars frame.
    return pd.DataFrame({name: _as_series(frame[name]) for name in frame.columns})


def _as_series(column: Any) -> pd.Series:
    dtype = column.dtype
    if dtype == nw.Datetime and dtype.time_zone:
        times = pd.DatetimeIndex(column.to_numpy(), tz="UTC")
        return pd.Series(times.tz_convert(dtype.time_zone))
    is_number = dtype.is_integer() or dtype.is_float()
    if is_number or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return pd.Series(column.to_numpy())
    series = pd.Series(column.to_list(), dtype=object)
    if dtype in (nw.Categorical, nw.Enum):
        return series.astype("category")
    return series.infer_objects() if dtype == nw.Boolean else series


def frame_of_cells(cells: Any, columns: Any = None) -> pd.DataFrame:
    """Return a 2-d array as a frame, in which a column of numbers has their dtype."""
    table = pd.DataFrame(cells, dtype=cells.dtype)
    if cells.dtype == object:
        # Strings stay objects, as pandas' own type cannot hold half an emoji.
        has_strings = [any(isinstance(cell, str) for cell in own) for own in cells.T]
        strings = table.loc[:, has_strings]
        others = table.drop(columns=strings.columns).infer_objects()
        table = pd.concat([strings, others], axis=1).sort_index(axis=1)
    return table if columns is None else table.set_axis(columns, axis=1)


def select_columns(X: Any, names: Any) -> Any:
    """Return these columns of a frame, in its own library."""
    return nw.to_native(wrap_frame(X)[list(names)], pass_through=True)


def plain_frame(X: Any, keep: Collection[Any] = ()) -> Any:
    """Convert a frame, without a stored index, and with a column for each field of a
    struct, such as "address.city". The columns in `keep` stay as they are.
    """
    if not is_frame(X):
        return X
    table, keep, parts = frame_as_pandas(X), set(keep), {}
    schema = None if table is X else getattr(X, "schema", None)
    index = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", [])
    if keep.issuperset(table.columns.tolist()):
        return table
    for position, (name, dtype) in enumerate(table.dtypes.items()):
        if name in keep or not isinstance(name, str):
            continue
        if name in index or _STORED_INDEX.fullmatch(name):
            parts[position] = table.iloc[:, :0]
        elif dtype.kind == "O" and _holds_records(column := table.iloc[:, position]):
            records = [cell if isinstance(cell, Mapping) else {} for cell in column]
            fields = pd.json_normalize(records).add_prefix(f"{name}.")
            parts[position] = fields.set_axis(table.index)
    if not parts:
        return table
    columns = [parts.get(i, table.iloc[:, i : i + 1]) for i in range(table.shape[1])]
    return pd.concat(columns, axis=1)


def _holds_records(column: pd.Series) -> bool:
    known = column.dropna()
    return len(known) > 0 and all(isinstance(cell, Mapping) for cell in known)
