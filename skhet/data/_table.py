"""Table: any `X`, converted once. Nothing that takes a Table asks what `X` was."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum, auto
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.utils import check_array

from skhet.data._containers import frame_like
from skhet.data._rows import (
    Matrix,
    Rows,
    check_rows,
    frame_as_pandas,
    frame_columns,
    frame_of_cells,
    is_frame,
    select_columns,
    take_rows,
)

# A column's name, or its position if it has none.
ColumnName: TypeAlias = str | int

_PICTURES_HINT = "Give pictures as a list of paths, or of PIL.Image.fromarray(pixels)."
# The name of the one column of a plain list of texts.
TEXT_COLUMN = "text"
# How deep lists and dicts may lie inside one another in a cell.
MAX_NESTING = 20

_MIN_ROWS_FOR_LONE_KEYS = 3
_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]
_NUMERIC_CELLS = {"integer", "floating", "mixed-integer-float", "boolean", "complex"}
_NESTED = (dict, list, tuple, set, frozenset)
# What a frame's unnamed index is called in Arrow and Parquet.
_STORED_INDEX = re.compile(r"__index_level_\d+__")


class Form(Enum):
    """The shape in which the rows came."""

    TEXTS = auto()  # one cell a row, and no column name
    RECORDS = auto()  # one dict a row
    FRAME = auto()
    ARRAY = auto()
    SPARSE = auto()


@dataclass(frozen=True, eq=False)
class Table:
    """Checked rows, which give their cells as a frame or their numbers as a matrix.

    Attributes
    ----------
    given : array, sparse matrix or frame of any library
        The rows as a user's own transformer or teacher takes them.
    form : Form
    name : str
        What messages call the rows.
    index : pandas.Index or None
        That of `X`, against which the index of `y` is checked.
    kept : tuple
        The columns that stay whole even if they hold structs or a stored index.
    renamed : sequence or None
        The columns' names, in place of their own.
    """

    given: Rows
    form: Form
    name: str = "X"
    index: pd.Index | None = None
    kept: tuple[ColumnName, ...] = ()
    renamed: Sequence[ColumnName] | None = None

    @classmethod
    def of(cls, X: object, name: str = "X") -> Self:
        """Check `X`. A Table is returned as it is."""
        if isinstance(X, cls):
            return X
        given = check_rows(X, name)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return cls(given, _form_of(given), name, index)

    def __len__(self) -> int:
        if not self.given.shape:
            raise TypeError(f"{self.name} must hold rows; got {self.given.item()!r}.")
        return self.given.shape[0]

    def __getstate__(self) -> dict[str, object]:
        # Without the cached frames, so that `memory` knows a Table by its rows alone.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def has_columns(self) -> bool:
        """Whether the rows came with columns, and not as one cell each."""
        return self.form is Form.RECORDS or len(self.given.shape) == 2

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A pandas frame whose column names are all strings, or else all positions.

        A stored index is left out, and each field of a struct is a column, such as
        "address.city".
        """
        if self.renamed is not None:
            return self._unflattened.set_axis(list(self.renamed), axis=1)
        frame = self._unflattened
        if self.form is Form.RECORDS:
            frame = _without_lone_keys(frame, set(self.kept))
        return _flattened(frame, set(self.kept), _stored_index(self.given))

    @cached_property
    def _unflattened(self) -> pd.DataFrame:
        frame = _with_plain_names(_as_frame(self.given, self.form, self.name))
        if self.form is not Form.ARRAY or self.given.dtype == object:
            _check_nesting(frame)
        return frame

    @cached_property
    def columns(self) -> list[ColumnName]:
        """The names of the columns of `cells`."""
        if self.renamed is not None:
            return list(self.renamed)
        if self.form is Form.TEXTS:
            return [TEXT_COLUMN]
        if self.form in (Form.ARRAY, Form.SPARSE) and self.has_columns:
            return list(range(self.given.shape[1]))
        return self.cells.columns.tolist()

    @property
    def n_columns(self) -> int:
        """The number of `columns`."""
        if self.form in (Form.ARRAY, Form.SPARSE) and self.has_columns:
            return self.given.shape[1]
        return len(self.columns)

    @property
    def feature_names(self) -> np.ndarray | None:
        """The columns' names, or None if they have only positions."""
        if self.renamed is None and self.form not in (Form.FRAME, Form.RECORDS):
            return None
        if self.has_columns and self.columns and isinstance(self.columns[0], str):
            return np.array(self.columns, dtype=object)
        return None

    def objects(self, column: ColumnName) -> np.ndarray:
        """Return a column's cells as an array. Plain texts need no frame for that."""
        if self.form is Form.TEXTS and all(type(cell) is str for cell in self.given):
            return self.given
        return self.cells[column].to_numpy(dtype=object)

    @property
    def holds_only_numbers(self) -> bool:
        """Whether every cell is a number, with no gap that must be filled."""
        if self.form is Form.SPARSE:
            return True
        if self.form in (Form.ARRAY, Form.TEXTS):
            return _are_numbers(self.given)
        if self.cells.isna().to_numpy().any():
            return False
        others = self.cells.iloc[:, ~has_numeric_dtype(self.cells, "biufc")]
        return all(
            column.dtype == object and _are_numbers(column.to_numpy()[:, None])
            for _, column in others.items()
        )

    def matrix(self, *, allow_gaps: bool = False) -> Matrix:
        """Return the numbers as a float array or a CSR matrix."""
        is_tabular = self.form in (Form.FRAME, Form.RECORDS)
        rows = self.cells if is_tabular else self.given
        if is_tabular and set(rows.dtypes.tolist()) <= set(_FLOATS):
            rows = rows.to_numpy()
        # `check_array` would take much of the time of predicting one row.
        is_matrix = type(rows) in (np.ndarray, sparse.csr_matrix) and rows.ndim == 2
        if not (is_matrix and rows.dtype in _FLOATS and all(rows.shape)):
            self._refuse_texts()
            rows = check_array(rows, "csr", dtype=_FLOATS, ensure_all_finite=False)
        values = rows.data if sparse.issparse(rows) else rows
        if np.isfinite(values).all():
            return rows
        if not allow_gaps and np.isnan(values).any():
            raise ValueError(f"{self.name} contains NaN. Replace it with a number.")
        if np.isinf(values).any():
            raise ValueError(
                f"{self.name} contains infinity. Replace it with a number."
            )
        return rows

    def _refuse_texts(self) -> None:
        owners = []
        if self.form is Form.TEXTS:
            if any(isinstance(cell, str | bytes) for cell in self.given):
                owners = [self.name]
        elif self.form in (Form.FRAME, Form.RECORDS):
            first_row = zip(self.columns, self.cells[:1].to_numpy().flat, strict=False)
            owners = [
                f"{self.name}'s column {column!r}"
                for column, cell in first_row
                if isinstance(cell, str)
            ]
        if owners:
            raise ValueError(
                f"{owners[0]} holds texts where numbers are expected, and there is no "
                "vectorizer to turn them into columns."
            )

    def take(self, positions: np.ndarray | slice) -> Self:
        """Return the rows at these positions."""
        index = None if self.index is None else self.index[positions]
        return replace(self, given=take_rows(self.given, positions), index=index)

    def keeping(self, columns: Collection[ColumnName]) -> Self:
        """Return the table in which these columns stay whole."""
        if self.form not in (Form.FRAME, Form.RECORDS) or self.kept == tuple(columns):
            return self
        return replace(self, kept=tuple(columns))

    def unflattened(self) -> Self:
        """Return the table whose columns are exactly those of `given`."""
        if self.form not in (Form.FRAME, Form.RECORDS):
            return self
        return self.keeping(self._unflattened.columns.tolist())

    def named(self, columns: Sequence[ColumnName]) -> Self:
        """Return the table with these names for its columns, in their order."""
        table = self
        if self.form in (Form.FRAME, Form.RECORDS):
            table = self.holding(self.cells)
        return replace(table, renamed=list(columns))

    def select(self, columns: Sequence[ColumnName]) -> Self:
        """Return these columns of `given`, in its own library."""
        given = select_columns(self.given, columns)
        return replace(self, given=given, kept=tuple(columns), renamed=None)

    def holding(self, cells: pd.DataFrame) -> Self:
        """Return a table of the same name, whose cells are exactly these."""
        kept = tuple(cells.columns.tolist())
        return type(self)(cells, Form.FRAME, self.name, self.index, kept)

    def with_cells(self, cells: np.ndarray) -> Rows:
        """Return other cells for `columns`, in the container and the dtypes of `X`."""
        if self.form is Form.TEXTS:
            return cells[:, 0].tolist()
        if self.form is Form.ARRAY:
            return cells
        if self.form is Form.RECORDS:
            return [dict(zip(self.columns, row, strict=True)) for row in cells]
        is_flattened = self.cells is not self._unflattened
        return frame_like(cells, self.cells if is_flattened else self.given)


def has_numeric_dtype(frame: pd.DataFrame, kinds: str = "iuf") -> np.ndarray:
    """Tell which columns have a dtype of one of these NumPy kinds."""
    dtypes = frame.dtypes.tolist()
    return np.array([dtype.kind in kinds for dtype in dtypes], dtype=bool)


def feature_name(column: ColumnName) -> str:
    """Name a column that has only a position as scikit-learn does."""
    return column if isinstance(column, str) else f"x{column}"


def _form_of(given: Rows) -> Form:
    if sparse.issparse(given):
        return Form.SPARSE
    if is_frame(given):
        return Form.FRAME
    if given.ndim != 1 or given.dtype != object:
        return Form.ARRAY
    if given.size and isinstance(given[0], Mapping):
        return Form.RECORDS
    return Form.TEXTS


def _are_numbers(cells: np.ndarray) -> bool:
    """Tell whether an array is to be read as plain numbers, and not column by column.

    An empty array, or one of the wrong shape, may count, so that scikit-learn refuses
    it.
    """
    if cells.dtype == object and infer_dtype(cells.ravel()) not in _NUMERIC_CELLS:
        return cells.size == 0 or cells.ndim not in (1, 2)
    if cells.dtype.kind in "MmUST":
        return False
    if cells.dtype.kind not in "fO":
        return True
    gaps = pd.isna(cells)
    return not (gaps.any() if cells.ndim == 2 else gaps.all())


def _as_frame(given: Rows, form: Form, name: str) -> pd.DataFrame:
    if form is Form.SPARSE:
        raise TypeError(
            f"{name} is a sparse matrix, but fit saw texts, a table or gaps. Pass rows "
            "of the same kind."
        )
    if form is Form.FRAME:
        return frame_as_pandas(given)
    if form is Form.RECORDS:
        return pd.DataFrame(list(given))
    if given.ndim == 2:
        are_strings = given.dtype.kind in "UST"
        return frame_of_cells(given.astype(object) if are_strings else given)
    if given.ndim != 1:
        raise ValueError(
            f"Expected texts or a table; got {given.ndim} dimensions. {_PICTURES_HINT}"
        )
    if any(isinstance(cell, list | tuple | np.ndarray) for cell in given):
        raise ValueError(
            "The rows are lists of unequal lengths. Give each row the same columns, or "
            f"join each row's words into one text. {_PICTURES_HINT}"
        )
    return pd.DataFrame({TEXT_COLUMN: pd.Series(given, dtype=object)})


def _with_plain_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with strings as its column names, or else with positions."""
    if frame.columns.inferred_type == "string" and frame.columns.is_unique:
        return frame
    given = frame.columns.tolist()
    if not any(isinstance(name, str | tuple) for name in given):
        if given == list(range(len(given))):
            return frame
        return frame.set_axis(range(len(given)), axis=1)
    names = [str(name) for name in given]
    if len(set(names)) < len(names):
        [(repeated, _)] = Counter(names).most_common(1)
        raise ValueError(f"Several columns are named {repeated!r}. Rename them.")
    return frame.set_axis(names, axis=1)


def _check_nesting(frame: pd.DataFrame) -> None:
    """Refuse cells so deep that printing or flattening them would overflow."""
    # pandas 3 warns of `select_dtypes(object)` if the frame has strings.
    is_object = [dtype == np.object_ for dtype in frame.dtypes.tolist()]
    for name in frame.columns[np.flatnonzero(is_object)]:
        cells = frame[name].to_numpy()
        if infer_dtype(cells) == "string":
            continue
        level: list[Collection[object]] = [c for c in cells if isinstance(c, _NESTED)]
        for _ in range(MAX_NESTING):
            level = _nested_items(level)
        if level:
            raise ValueError(
                f"Column {name!r} has a cell with lists or dicts nested more than "
                f"{MAX_NESTING} deep. Flatten it, or drop the column."
            )


def _nested_items(containers: list[Collection[object]]) -> list[Collection[object]]:
    """Return the containers that lie directly inside these, each of them once."""
    inner = {}
    for container in containers:
        items = container.values() if isinstance(container, dict) else container
        inner.update({id(item): item for item in items if isinstance(item, _NESTED)})
    return list(inner.values())


def _stored_index(given: Rows) -> list[object]:
    """Return the columns in which an Arrow table holds a pandas index."""
    if isinstance(given, pd.DataFrame) or frame_columns(given) is None:
        return []
    schema = getattr(given, "schema", None)
    metadata = getattr(schema, "pandas_metadata", None) or {}
    return metadata.get("index_columns", [])


def _flattened(
    frame: pd.DataFrame, kept: Collection[ColumnName], index: list[object]
) -> pd.DataFrame:
    """Drop a stored index, and give each field of a struct a column."""
    replaced = {}
    for name, dtype in frame.dtypes.items():
        if name in kept or not isinstance(name, str):
            continue
        if name in index or _STORED_INDEX.fullmatch(name):
            replaced[name] = frame.iloc[:, :0]
        elif dtype.kind == "O" and _holds_structs(frame[name]):
            records = [c if isinstance(c, Mapping) else {} for c in frame[name]]
            fields = pd.json_normalize(records).add_prefix(f"{name}.")
            replaced[name] = _without_lone_keys(fields, kept).set_axis(frame.index)
    if not replaced:
        return frame
    parts = [replaced.get(name, frame[[name]]) for name in frame.columns]
    return _with_plain_names(pd.concat(parts, axis=1))


def _without_lone_keys(
    fields: pd.DataFrame, kept: Collection[ColumnName]
) -> pd.DataFrame:
    """Drop the keys of dicts that only one row has, as they may be names of people."""
    if len(fields) < _MIN_ROWS_FOR_LONE_KEYS:
        return fields
    lone = [name for name in fields.columns[fields.count() <= 1] if name not in kept]
    # A struct stays if `fit` saw any of its fields.
    seen = {str(name).partition(".")[0] for name in kept if "." in str(name)}
    return fields.drop(columns=[name for name in lone if name not in seen])


def _holds_structs(column: pd.Series) -> bool:
    known = column.dropna()
    return len(known) > 0 and all(isinstance(cell, Mapping) for cell in known)
