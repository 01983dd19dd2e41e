"""Tables of any library as pandas frames."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import narwhals as nw
import pandas as pd

# What a frame's unnamed index is called in Arrow and Parquet.
_STORED_INDEX = re.compile(r"__index_level_\d+__")


def is_frame(X: Any) -> bool:
    """Tell whether `X` is a pandas, polars or Arrow table, or the like."""
    return hasattr(X, "columns")


def wrap_frame(X: Any) -> Any:
    """Return a narwhals frame, but leave pandas alone: it may repeat a column name."""
    if isinstance(X, pd.DataFrame):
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
        return pd.Series(pd.DatetimeIndex(column.to_numpy(), tz="UTC")).dt.tz_convert(
            dtype.time_zone
        )
    if (
        dtype.is_integer()
        or dtype.is_float()
        or dtype in (nw.Datetime, nw.Date, nw.Duration)
    ):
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
    metadata = getattr(getattr(X, "schema", None), "pandas_metadata", None) or {}
    index = metadata.get("index_columns", []) if not isinstance(X, pd.DataFrame) else []
    table, keep = frame_as_pandas(X), set(keep)
    parts = {}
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
