"""Held rows, in the container they came in: taking, appending and showing."""

import copy
import os
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from skhet.active._types import HeldRows
from skhet.data._pictures import describe_picture, is_picture, sample_pictures
from skhet.data._rows import (
    BATCH_ROWS,
    check_rows,
    count_rows,
    is_frame,
    take_rows,
    wrap_frame,
)
from skhet.data._table import Form, Table

_MAX_NUMBERS = 30
_MAX_KEYS = 200


@dataclass(frozen=True)
class Selection:
    """Some rows of a container, which are only copied when they are taken."""

    rows: HeldRows
    positions: np.ndarray

    @classmethod
    def all_of(cls, rows: HeldRows) -> "Selection":
        return cls(rows, np.arange(count_rows(rows)))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, subset: np.ndarray | slice) -> "Selection":
        return Selection(self.rows, self.positions[subset])

    def take(self) -> HeldRows:
        return take_rows(self.rows, self.positions)

    def among_all(self, values: np.ndarray) -> np.ndarray:
        """Return these rows' values among all the rows, with NaN for the others."""
        placed = np.full(count_rows(self.rows), np.nan)
        placed[self.positions] = values
        return placed

    def map(self, function: Callable[["Selection"], np.ndarray]) -> np.ndarray:
        """Apply a row-wise function in batches, so as not to expand all rows."""
        batches = gen_batches(len(self), BATCH_ROWS)
        return np.concatenate([function(self[batch]) for batch in batches])


def has_columns(rows: HeldRows) -> bool:
    """Tell whether held rows have columns."""
    return len(getattr(rows, "shape", ())) > 1


def holds_texts(rows: HeldRows) -> bool:
    """Tell whether the rows are plain texts, and no table."""
    table = Table.of(rows)
    if table.form is not Form.TEXTS:
        return False
    return any(isinstance(row, str | bytes) for row in table.given)


def column_names(rows: HeldRows) -> list[Hashable]:
    """Return a frame's column names, which in pandas may repeat. Others have none."""
    return list(wrap_frame(rows).columns) if is_frame(rows) else []


def hold_rows(X: HeldRows, name: str = "X") -> HeldRows:
    """Return `X` in a form that can be indexed by position, and is otherwise alike."""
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


def copy_rows(rows: HeldRows) -> HeldRows:
    """Return rows that the caller can no longer change."""
    if isinstance(rows, np.memmap) and rows.mode == "r":
        return rows
    return rows.copy() if hasattr(rows, "copy") else copy.copy(rows)


def check_alike(held: HeldRows, new: HeldRows, name: str = "X") -> None:
    """Refuse new rows that cannot stand below the held ones."""
    if _are_plain_pictures(held) and not has_columns(new):
        return  # paths, bytes and PIL images may be mixed
    if _shape_in_words(held) != _shape_in_words(new):
        raise ValueError(
            f"{name} has {_shape_in_words(new)}, but the learner holds rows with "
            f"{_shape_in_words(held)}. Pass rows like those given to fit, even for "
            "one row."
        )
    if is_frame(held) and is_frame(new) and column_names(held) != column_names(new):
        raise ValueError(
            f"{name} has the columns {column_names(new)}, but the learner holds "
            f"{column_names(held)}. Pass the same columns in the same order."
        )


def _are_plain_pictures(rows: HeldRows) -> bool:
    return not has_columns(rows) and bool(sample_pictures(Table.of(rows).given))


def _shape_in_words(rows: HeldRows) -> str:
    if has_columns(rows):
        return " x ".join(map(str, rows.shape[1:])) + " features"
    return "texts" if holds_texts(rows) else "one dimension"


def append_rows(held: HeldRows, new: HeldRows) -> HeldRows:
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
    columns = [
        [None if pd.isna(cell) is True else cell for cell in column.tolist()]
        for column in cell_columns(new)
    ]
    if isinstance(held, pd.DataFrame):
        index = pd.RangeIndex(len(held), len(held) + len(new))
        below = pd.DataFrame(dict(enumerate(columns)), index)
        return pd.concat([held, below.set_axis(held.columns, axis=1)])
    above = nw.from_native(held)
    by_name = dict(zip(above.columns, columns, strict=True))
    below = nw.from_dict(by_name, backend=nw.get_native_namespace(above))
    casts = []
    for name in above.columns:
        old = above[name].dtype
        added = below[name].dtype
        widens = old == nw.Unknown or (old.is_integer() and added.is_float())
        if old != added:
            casts.append(nw.col(name).cast(added if widens else old))
    return nw.concat([part.with_columns(casts) for part in (above, below)]).to_native()


def in_columns(rows: HeldRows) -> HeldRows:
    """Return a list of dicts as a frame, unless they have many keys, or else `rows`."""
    are_dicts = isinstance(rows, list) and all(isinstance(r, Mapping) for r in rows)
    if are_dicts and 0 < len(set().union(*rows)) <= _MAX_KEYS:
        return pd.DataFrame(rows)
    return rows


def cell_columns(rows: HeldRows) -> list[np.ndarray]:
    """Return the columns of dense rows, as arrays of numbers or else of objects."""
    if isinstance(rows, pd.DataFrame):
        columns = [column for _, column in rows.items()]
    elif is_frame(rows):
        columns = [
            column.to_numpy() if column.dtype.is_float() else column.to_list()
            for column in nw.from_native(rows).iter_columns()
        ]
    elif has_columns(rows):
        columns = list(rows.reshape(len(rows), int(np.prod(rows.shape[1:]))).T)
    else:
        columns = [rows]
    return list(map(_numbers_or_objects, columns))


def _numbers_or_objects(column: Collection[object]) -> np.ndarray:
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return np.asarray(column)
    return np.fromiter(column, dtype=object, count=len(column))


def row_text(rows: HeldRows, position: int, hidden: Sequence[int] = ()) -> str:
    """Return a text itself, and a table's row as one "column: value" a line."""
    row = take_rows(rows, np.array([position]))
    if sparse.issparse(row):
        cells = list(zip(row.indices.tolist(), row.data.tolist(), strict=True))
    elif is_frame(row):
        values = [column.item() for column in cell_columns(row)]
        cells = list(zip(column_names(row), values, strict=True))
    elif has_columns(row):
        cells = list(enumerate(row.ravel().tolist()))
    elif isinstance(only := next(iter(row)), Mapping):
        cells = list(only.items())
    else:
        return _cell_text(only)
    cells = [cell for column, cell in enumerate(cells) if column not in hidden]
    shown = [
        f"{name}: {_cell_text(value)}"
        for count, (name, value) in enumerate(cells)
        if count < _MAX_NUMBERS or isinstance(value, str) or is_picture(value)
    ]
    n_more = len(cells) - len(shown)
    if n_more:
        shown.append(f"({n_more} more columns)")
    return "\n".join(shown)


def _cell_text(value: object) -> str:
    if is_picture(value) and not isinstance(value, os.PathLike):
        return describe_picture(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if pd.isna(value) is True:
        return ""
    return f"{value:.10g}" if isinstance(value, float) else str(value)
