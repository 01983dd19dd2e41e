"""Keeping rows in the container they came in: taking, comparing and appending."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skhet.data._rows import check_rows, count_rows, is_texts, take_rows

_MAX_NUMBERS = 30
_MAX_KEYS = 200


@dataclass(frozen=True)
class Selection:
    """Some rows of a container, which are only copied when they are taken."""

    rows: Any
    positions: np.ndarray

    @classmethod
    def all_of(cls, rows: Any) -> "Selection":
        return cls(rows, np.arange(count_rows(rows)))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, subset: Any) -> "Selection":
        return Selection(self.rows, self.positions[subset])

    def take(self) -> Any:
        return take_rows(self.rows, self.positions)


def is_frame(rows: Any) -> bool:
    """Tell whether the rows are a pandas, polars or Arrow table."""
    return nw.dependencies.is_into_dataframe(rows)


def is_table(rows: Any) -> bool:
    """Tell whether held rows have columns."""
    return len(getattr(rows, "shape", ())) > 1


def column_names(frame: Any) -> list[Any]:
    """Return a frame's column names, which in pandas may repeat."""
    is_pandas = isinstance(frame, pd.DataFrame)
    return list((frame if is_pandas else nw.from_native(frame)).columns)


def hold_rows(X: Any, name: str = "X") -> Any:
    """Return `X` in a form that can be indexed by position, and is otherwise alike."""
    if is_frame(X):
        return X
    rows = check_rows(X, name)
    if sparse.issparse(rows):
        return rows.tocsr()
    if not rows.shape:
        raise TypeError(
            f"{name} must hold rows; got {X!r}. To ask for a number of rows, write "
            "query(n_instances=...)."
        )
    if isinstance(X, pd.Series):
        return X
    is_list = isinstance(X, list | tuple) and rows.ndim == 1 and rows.dtype == object
    return list(X) if is_list else rows


def own_copy(rows: Any) -> Any:
    """Return rows that their owner cannot reorder or overwrite later."""
    if isinstance(rows, np.memmap) and rows.mode == "r":
        return rows
    return rows.copy() if hasattr(rows, "copy") else copy.copy(rows)


def check_alike(held: Any, new: Any, name: str = "X") -> None:
    """Refuse new rows that cannot stand below the held ones."""
    if _describe(held) != _describe(new):
        raise ValueError(
            f"{name} has {_describe(new)}, but the learner holds rows with "
            f"{_describe(held)}. Pass rows like those given to fit, even for one row."
        )
    if is_frame(held) and is_frame(new) and column_names(held) != column_names(new):
        raise ValueError(
            f"{name} has the columns {column_names(new)}, but the learner holds "
            f"{column_names(held)}. Pass the same columns in the same order."
        )


def _describe(rows: Any) -> str:
    if is_table(rows):
        return " x ".join(map(str, rows.shape[1:])) + " features"
    return "texts" if is_texts(check_rows(rows)) else "one dimension"


def append_rows(held: Any, new: Any) -> Any:
    """Return all the rows, in the kind of container that `held` is."""
    if sparse.issparse(held):
        return sparse.vstack([held, sparse.csr_matrix(new)], format="csr")
    new = new.toarray() if sparse.issparse(new) else new
    if isinstance(held, np.ndarray):
        return np.concatenate([held, np.asarray(check_rows(new))])
    if isinstance(held, pd.Series | pd.DataFrame) and isinstance(new, type(held)):
        return pd.concat([held, new])
    if not is_frame(held):
        return [*held, *new]
    if isinstance(held, pd.DataFrame):
        index = pd.RangeIndex(len(held), len(held) + len(new))
        below = pd.DataFrame(dict(enumerate(columns_of(new))), index)
        return pd.concat([held, below.set_axis(held.columns, axis=1)])
    above = nw.from_native(held)
    columns = dict(zip(above.columns, columns_of(new), strict=True))
    below = nw.from_dict(columns, backend=nw.get_native_namespace(above))
    types = {name: _common_type(above[name], below[name]) for name in above.columns}
    casts = [nw.col(name).cast(dtype) for name, dtype in types.items() if dtype]
    return nw.concat([part.with_columns(casts) for part in (above, below)]).to_native()


def _common_type(above: Any, below: Any) -> Any:
    """Return the type that holds both columns, or None if they have the same."""
    if above.dtype == below.dtype:
        return None
    if above.dtype == nw.Unknown or (
        above.dtype.is_integer() and below.dtype.is_float()
    ):
        return below.dtype
    return above.dtype


def columns_of(table: Any) -> list[list[Any]]:
    """Return the columns of a frame or an array as lists, with None for a gap."""
    if isinstance(table, pd.DataFrame):
        columns = [column.astype(object) for _, column in table.items()]
        return [column.where(column.notna(), None).tolist() for column in columns]
    if is_frame(table):
        return [column.to_list() for column in nw.from_native(table).iter_columns()]
    return np.asarray(table).T.tolist()


def in_columns(rows: Any) -> Any:
    """Return a list of dicts as a frame, unless they have many keys, or else `rows`."""
    are_dicts = isinstance(rows, list) and all(isinstance(r, Mapping) for r in rows)
    if are_dicts and 0 < len(set().union(*rows)) <= _MAX_KEYS:
        return pd.DataFrame(rows)
    return rows


def cell_columns(rows: Any) -> list[np.ndarray]:
    """Return the columns of dense rows, as arrays of numbers or else of objects."""
    if isinstance(rows, pd.DataFrame):
        columns = [column for _, column in rows.items()]
    elif is_frame(rows):
        columns = [
            column.to_numpy() if column.dtype.is_float() else column.to_list()
            for column in nw.from_native(rows).iter_columns()
        ]
    elif is_table(rows):
        columns = list(rows.reshape(len(rows), int(np.prod(rows.shape[1:]))).T)
    else:
        columns = [rows]
    return [
        np.asarray(column)
        if isinstance(dtype := getattr(column, "dtype", None), np.dtype)
        and dtype.kind in "biuf"
        else np.fromiter(column, dtype=object, count=len(column))
        for column in columns
    ]


def row_text(rows: Any, position: int, hidden: Sequence[int] = ()) -> str:
    """Return a text itself, and a table's row as one "column: value" a line."""
    row = Selection(rows, np.array([position])).take()
    if sparse.issparse(row):
        cells = list(zip(row.indices.tolist(), row.data.tolist(), strict=True))
    elif is_frame(row):
        values = [column[0] for column in columns_of(row)]
        cells = list(zip(column_names(row), values, strict=True))
    elif is_table(row):
        cells = list(enumerate(row.ravel().tolist()))
    elif isinstance(only := next(iter(row)), Mapping):
        cells = list(only.items())
    else:
        return _cell_text(only)
    cells = [cell for column, cell in enumerate(cells) if column not in hidden]
    shown = [
        f"{name}: {_cell_text(value)}"
        for count, (name, value) in enumerate(cells)
        if count < _MAX_NUMBERS or isinstance(value, str)
    ]
    if n_more := len(cells) - len(shown):
        shown.append(f"({n_more} more columns)")
    return "\n".join(shown)


def _cell_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.10g}"
    return "" if value is None else str(value)
