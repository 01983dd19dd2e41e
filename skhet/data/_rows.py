"""The containers that rows come in: lists, arrays, sparse matrices and frames.

These are the operations that keep a container as it is. `Table` reads its cells.
"""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from skhet import _constants
from skhet.data._pictures import is_pil_image, sample_pictures

# A 2-d ndarray, or a CSR matrix. SciPy's classes have no type information.
Matrix: TypeAlias = Any
# An array, a sparse matrix, or a frame of any library. They have no type in common.
Rows: TypeAlias = Any

# Rows to process at a time, which bounds the size of temporary arrays.
BATCH_ROWS = 10_000


def count_rows(X: Rows) -> int:
    """Return the number of rows of any container."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Rows, positions: np.ndarray | slice) -> Rows:
    """Return the rows at these positions, in the same kind of container."""
    frame = wrap_frame(X)
    # Older scikit-learn cannot index an Arrow table.
    if isinstance(frame, nw.DataFrame):
        return frame[np.arange(len(frame))[positions].tolist(), :].to_native()
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, positions)


def sample_rows(n_rows: int, n_kept: int | None = None) -> np.ndarray:
    """Return the positions of all rows, or of a fixed random sample of too many."""
    n_kept = n_kept or _constants.MAX_SAMPLE_ROWS
    if n_rows <= n_kept:
        return np.arange(n_rows)
    return np.sort(np.random.RandomState(0).permutation(n_rows)[:n_kept])


def check_rows(X: Rows, name: str = "X") -> Rows:
    """Return frames and sparse matrices as they are, and any other rows as an ndarray.

    Texts become a 1-d array of objects, with "" for a gap.
    """
    frame = wrap_frame(X)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame, whose rows are yet to be computed. Call its "
            "collect(), or in Dask its compute(), and pass the result."
        )
    if isinstance(frame, nw.DataFrame):
        return frame.to_native()
    if sparse.issparse(X) or is_frame(X):
        return X
    if isinstance(X, str | bytes):
        raise ValueError(
            f"{name} is one string, but a list of texts is expected. Pass [text]."
        )
    if X is None or isinstance(X, Iterator | Mapping | Set):
        raise TypeError(
            f"{name} must be a list, an array, a sparse matrix or a DataFrame; "
            f"got {type(X).__name__}."
        )
    if isinstance(X, list | tuple) and X:
        # NumPy would decode a PIL image to count its dimensions.
        if is_pil_image(X[0]) or np.ndim(X[0]) != 1:
            # A string array would pad every text to the longest.
            return _with_blank_gaps(np.fromiter(X, dtype=object, count=len(X)), name)
        if np.asarray(X[0]).dtype.kind == "U":
            return np.array(X, dtype=object)
    return _checked_array(np.asarray(X), name)


def _checked_array(rows: np.ndarray, name: str) -> Rows:
    if rows.dtype.names:
        return pd.DataFrame(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "OUST":
        return rows
    if rows.dtype == object and _are_vectors(rows):
        return np.stack(list(rows))
    return _with_blank_gaps(rows.astype(object, copy=False), name)


def _are_vectors(rows: np.ndarray) -> bool:
    """Tell whether each cell is an array or list of numbers, all of one length."""
    if not all(isinstance(row, np.ndarray | list) for row in rows):
        return False
    return len(set(map(len, rows))) == 1 and np.asarray(rows[0]).dtype.kind in "iuf"


def _with_blank_gaps(rows: np.ndarray, name: str) -> np.ndarray:
    """Put "" for the gaps among texts. Other objects stay as they are."""
    gaps = pd.isna(rows)
    if not (gaps.all() or any(isinstance(row, str | bytes) for row in rows)):
        return rows
    if gaps.any():
        rows = np.where(gaps, "", rows)
    if not sample_pictures(rows):  # which may mix strings, paths and PIL images
        check_texts(rows, name)
    return rows


def check_texts(rows: np.ndarray, name: str) -> None:
    """Refuse cells that are not all strings."""
    for position, row in enumerate(rows):
        if not isinstance(row, str | bytes):
            is_gap = pd.isna(row) is True
            fault = "has a missing text" if is_gap else "mixes texts with other values"
            raise ValueError(
                f"{name} {fault}: row {position} is {reprlib.repr(row)}, of type "
                f"{type(row).__name__}. Replace it with a string, or drop the row."
            )


def is_frame(X: object) -> bool:
    """Tell whether `X` is a pandas, polars or Arrow table, or the like."""
    return hasattr(X, "columns")


def wrap_frame(X: Rows) -> Rows:
    """Return a narwhals frame, but leave pandas alone: it may repeat a column name."""
    if isinstance(X, pd.DataFrame | np.ndarray | list):
        return X
    if type(X).__name__ == "RecordBatch":
        return nw.from_arrow(X, backend="pyarrow")
    return nw.from_native(X, pass_through=True)


def frame_columns(X: Rows) -> np.ndarray | None:
    """Return a frame's column names, or None unless all of them are strings."""
    columns = list(wrap_frame(X).columns) if is_frame(X) else []
    if columns and all(isinstance(column, str) for column in columns):
        return np.array(columns, dtype=object)
    return None


def select_columns(X: Rows, names: Iterable[object]) -> Rows:
    """Return these columns of a frame, in its own library."""
    return nw.to_native(wrap_frame(X)[list(names)], pass_through=True)


def frame_as_pandas(X: Rows) -> Rows:
    """Convert another library's frame, and return anything else as it is."""
    frame = wrap_frame(X)
    if not isinstance(frame, nw.DataFrame):
        return X
    # `to_pandas` would need pyarrow for a polars frame.
    return pd.DataFrame({name: _as_series(frame[name]) for name in frame.columns})


def _as_series(column: nw.Series[Any]) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        times = pd.DatetimeIndex(column.to_numpy(), tz="UTC")
        return pd.Series(times.tz_convert(dtype.time_zone))
    is_number = dtype.is_integer() or dtype.is_float()
    if is_number or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return pd.Series(column.to_numpy())
    series = pd.Series(column.to_list(), dtype=object)
    if dtype in (nw.Categorical, nw.Enum):
        return series.astype("category")
    return series.infer_objects() if dtype == nw.Boolean else series


def frame_of_cells(
    cells: np.ndarray, columns: Sequence[object] | np.ndarray | None = None
) -> pd.DataFrame:
    """Return a 2-d array as a frame, in which a column of numbers has their dtype."""
    frame = pd.DataFrame(cells, dtype=cells.dtype)
    if cells.dtype == object:
        # Strings stay objects, as pandas' own type cannot hold half an emoji.
        has_strings = [any(isinstance(c, str) for c in column) for column in cells.T]
        strings = frame.loc[:, has_strings]
        others = frame.drop(columns=strings.columns).infer_objects()
        frame = pd.concat([strings, others], axis=1).sort_index(axis=1)
    return frame if columns is None else frame.set_axis(columns, axis=1)
