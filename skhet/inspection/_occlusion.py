"""Rows with some of their words or columns taken away."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any, Protocol

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skhet.data._rows import frame_of_cells, is_frame
from skhet.preparation._cells import read_texts
from skhet.preparation._table import as_table, has_numeric_dtype, is_table
from skhet.preparation._text import normal_form, word_pattern
from skhet.preparation._vectorizer import feature_name

# A word, or the position of a column.
Feature = str | int


class Occluder(Protocol):
    """Variants of the rows of one `X`."""

    cells_per_variant: int

    def features(self, row: int) -> list[Feature]:
        """Return what can be taken from a row."""

    def without(self, row: int, features: Sequence[Feature]) -> list[Any]:
        """Return the variants of a row whose mean score stands for their absence."""

    def stack(self, variants: list[Any]) -> Any:
        """Return the variants as an `X`."""

    def name(self, feature: Feature) -> str:
        """Return what the user calls a feature."""


@cache
def _whole_word() -> re.Pattern[str]:
    """To a reader "hasn't" is one word, whatever a vectorizer makes of it."""
    word = f"(?:{word_pattern().pattern})"
    return re.compile(f"({word}(?:['\u2019]{word})*)")


class TableOccluder:
    """Deletes words from texts, and gives other columns their reference values."""

    def __init__(self, X: Any, reference: Any, text_columns: Sequence[int]) -> None:
        self.X, self.table = X, as_table(X)
        self.is_table = is_table(X)
        self.text_columns = list(text_columns)
        self.cells_per_variant = self.table.shape[1]
        has_strings = text_columns or any(isinstance(c, str) for c in reference[0])
        is_numeric = has_numeric_dtype(self.table, "biuf").all() and not has_strings
        dtype = float if is_numeric else object
        cells = self.table.astype(object).to_numpy()
        self.cells = np.where(pd.isna(cells), np.nan, cells).astype(dtype)
        for column in text_columns:
            self.cells[:, column] = read_texts(self.table.iloc[:, column])
        self.reference = np.array(reference, dtype=dtype)
        self.is_replaceable = pd.notna(self.reference).all(axis=0)
        self.is_replaceable[self.text_columns] = False
        self._split_row = -1
        self._pieces: dict[int, tuple[list[str], list[str]]] = {}

    def features(self, row: int) -> list[Feature]:
        words = [word for _, words in self._split(row).values() for word in words]
        # A list, unlike an array, compares as one value.
        cells = (
            c.tolist() if isinstance(c, np.ndarray) else c for c in self.cells[row]
        )
        differs = (self.reference != np.fromiter(cells, self.cells.dtype)).any(axis=0)
        columns = np.flatnonzero(differs & self.is_replaceable).tolist()
        return [*dict.fromkeys(words), *columns]

    def without(self, row: int, features: Sequence[Feature]) -> list[Any]:
        cells, gone = self.cells[row].copy(), set(features)
        for column, (pieces, words) in self._split(row).items():
            if not gone.isdisjoint(words):
                kept = list(pieces)
                for i, word in enumerate(words):
                    if word in gone:
                        # A space, so that its neighbours do not join into a new word.
                        kept[2 * i + 1] = " "
                cells[column] = re.sub(" +", " ", "".join(kept)).strip()
        columns = [feature for feature in features if isinstance(feature, int)]
        if not columns:
            return [cells]
        variants = np.tile(cells, (len(self.reference), 1))
        variants[:, columns] = self.reference[:, columns]
        return list(variants)

    def stack(self, variants: list[Any]) -> Any:
        cells = np.array(variants, dtype=self.cells.dtype)
        if not self.is_table:
            return cells[:, 0].tolist()
        has_names = isinstance(self.table.columns[0], str)
        if not (has_names or isinstance(self.X, pd.DataFrame)):
            return cells
        if is_frame(self.X) and not isinstance(self.X, pd.DataFrame):
            return _like_frame(cells, self.X)
        columns = self.X.columns if isinstance(self.X, pd.DataFrame) else None
        frame = frame_of_cells(cells, self.table.columns)
        for name, dtype in self.table.dtypes.items():
            if dtype.kind != "f":
                frame[name] = _with_dtype(frame[name], dtype)
        return frame if columns is None else frame.set_axis(columns, axis=1)

    def name(self, feature: Feature) -> str:
        if isinstance(feature, int):
            return feature_name(self.table.columns[feature])
        # Quotes tell the word "price" from a column of that name.
        is_column = self.is_table and feature in self.table.columns
        return f'"{feature}"' if is_column else feature

    def _split(self, row: int) -> dict[int, tuple[list[str], list[str]]]:
        """Return each text's pieces, of which every second is a word, and its words."""
        if row != self._split_row:
            texts = {c: self.cells[row, c] for c in self.text_columns}
            split = {c: _whole_word().split(text) for c, text in texts.items()}
            self._split_row = row
            self._pieces = {
                column: (pieces, [normal_form(word) for word in pieces[1::2]])
                for column, pieces in split.items()
            }
        return self._pieces


def _with_dtype(column: pd.Series, dtype: Any) -> pd.Series:
    """Undo the way through an array, where that changes no value."""
    if isinstance(dtype, pd.CategoricalDtype):
        return column.astype("category")
    with suppress(TypeError, ValueError):
        if isinstance(dtype, pd.StringDtype):
            return column.astype(dtype)
        if dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
            dates = pd.to_datetime(column, format="mixed", utc=True)
            return dates.dt.tz_convert(getattr(dtype, "tz", None))
        if dtype.kind in "biu" and (converted := column.astype(dtype)).eq(column).all():
            return converted
    return column


class SparseOccluder:
    """Sets entries of a sparse matrix to zero."""

    def __init__(self, X: Any) -> None:
        self.matrix = sparse.csr_matrix(X, copy=True)
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        self.cells_per_variant = int(np.diff(self.matrix.indptr).max(initial=1))

    def _entries(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(*self.matrix.indptr[row : row + 2])
        return self.matrix.indices[span], self.matrix.data[span]

    def features(self, row: int) -> list[Feature]:
        return self._entries(row)[0].tolist()

    def without(self, row: int, features: Sequence[Feature]) -> list[Any]:
        columns, values = self._entries(row)
        kept = ~np.isin(columns, features)
        return [(columns[kept], values[kept])]

    def stack(self, variants: list[Any]) -> Any:
        columns, values = zip(*variants, strict=True)
        ends = np.cumsum([0, *map(len, columns)])
        return sparse.csr_matrix(
            (np.concatenate(values), np.concatenate(columns), ends),
            shape=(len(variants), self.matrix.shape[1]),
        )

    def name(self, feature: Feature) -> str:
        return feature_name(feature)


def _like_frame(cells: np.ndarray, X: Any) -> Any:
    """Return `cells` with the library, the names and if possible the dtypes of `X`."""
    original = nw.from_native(X, eager_only=True)
    columns = {
        name: _values(cells[:, i], original[name])
        for i, name in enumerate(original.columns)
    }
    frame = nw.from_dict(columns, backend=nw.get_native_namespace(original))
    for name, dtype in original.schema.items():
        is_rounded = dtype.is_integer() and any(
            isinstance(value, float) for value in columns[name]
        )
        if frame[name].dtype != dtype and not is_rounded and not dtype.is_nested():
            # Each library has its own errors for a value that a dtype cannot hold.
            with suppress(Exception):
                frame = frame.with_columns(frame[name].cast(dtype))
    return frame.to_native()


def _values(cells: np.ndarray, original: Any) -> list[Any]:
    """Return values of one type, from the row's own cells and reference values."""
    dtype, gaps = original.dtype, pd.isna(cells)
    known = _of_one_type(cells[~gaps].tolist(), dtype)
    # These libraries tell NaN from null.
    is_nan = dtype.is_float() and original.null_count() == 0
    values = np.full(len(cells), np.nan if is_nan else None, dtype=object)
    values[~gaps] = np.fromiter(known, dtype=object, count=len(known))
    return values.tolist()


def _of_one_type(cells: list[Any], dtype: Any) -> list[Any]:
    """Reference values are floats and strings, whatever the column holds."""
    if dtype == nw.Boolean:
        return [bool(cell) for cell in cells]
    if dtype == nw.Decimal:
        return [Decimal(str(cell)) for cell in cells]
    if dtype.is_numeric():
        are_whole = dtype.is_integer() and all(cell % 1 == 0 for cell in cells)
        return [int(cell) if are_whole else float(cell) for cell in cells]
    if dtype == nw.Duration:
        spans = (pd.Timedelta(c, "s" if isinstance(c, Real) else None) for c in cells)
        return [span.to_pytimedelta() for span in spans]
    if not dtype.is_temporal():
        if len(set(map(type, cells))) > 1:
            return [str(cell) for cell in cells]
        return cells
    times = pd.to_datetime([str(cell) for cell in cells], format="mixed", utc=True)
    if dtype == nw.Datetime:
        return list(times.tz_convert(dtype.time_zone).to_pydatetime())
    return list(times.date if dtype == nw.Date else times.time)
