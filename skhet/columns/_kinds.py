"""The list of the kinds of column, and choosing among them."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from skhet._exceptions import warn
from skhet._validation import check_option
from skhet.columns._base import ColumnKind
from skhet.columns._category import Boolean, Category, one_hot_runs
from skhet.columns._cells import Cell, Column
from skhet.columns._date import Date
from skhet.columns._image import Image
from skhet.columns._number import Number, are_measures, names_identifier
from skhet.columns._numerals import unit_of
from skhet.columns._text import Text
from skhet.columns._typical import N_TYPICAL_ROWS, typical_cells, typical_numbers
from skhet.columns._vector import Vector
from skhet.data._table import ColumnName, has_numeric_dtype

# A column has the first kind that recognises it. The last recognises any.
KINDS: list[type[ColumnKind]] = [Image, Vector, Boolean, Date, Number, Text, Category]
# In place of a kind's name, for a column that is not read.
IGNORED = "ignored"

# The name of each column's kind.
KindNames: TypeAlias = dict[ColumnName, str]
# An array if every column is numeric, and else lists, which any saving format takes.
TypicalRows: TypeAlias = np.ndarray | list[list[Cell]]

_MAX_TYPICAL_SAMPLE = 2000
# Under these names, which may also be quantities, codes are ignored with no warning.
_CODE_NAME = re.compile(
    r"(.*[\W_])?(ref(erence)?|[ug]uid|code|number|no|nr|sku|isbn|iban|serial|hash"
    r"|e?mail|phone|ur[il]|link|path|(file|user)(name)?)",
    re.IGNORECASE,
)


def kind_named(name: str) -> type[ColumnKind]:
    """Return the kind of column that has this name in `column_kinds`."""
    return next(kind for kind in KINDS if kind.name == name)


def check_column_kinds(column_kinds: object) -> KindNames:
    """Return the parameter `column_kinds` as a dict."""
    if not isinstance(column_kinds, Mapping | None):
        raise TypeError(
            "column_kinds must be None or a dict such as {'postcode': 'category'}; "
            f"got {column_kinds!r}."
        )
    options = [*(kind.name for kind in KINDS), IGNORED]
    stated = dict(column_kinds or {})
    for column, kind in stated.items():
        check_option(kind, f"column_kinds[{column!r}]", options)
    return stated


def infer_kinds(cells: pd.DataFrame, stated: Mapping[ColumnName, str]) -> KindNames:
    """Return each column's kind: the `stated` one, or else the one that it shows."""
    # Numeric dtypes are judged together, as there may be tens of thousands.
    numeric = cells.iloc[:, has_numeric_dtype(cells)]
    values = numeric.to_numpy(dtype=float, na_value=np.nan)
    measures = numeric.columns[are_measures(values, numeric.columns)]
    known = dict.fromkeys(numeric.columns, IGNORED)
    known |= dict.fromkeys(measures, Number.name)
    known |= stated
    return {
        name: known.get(name) or _infer_kind(Column(cells[name]))
        for name in cells.columns.tolist()
    }


def _infer_kind(column: Column) -> str:
    kind = next(kind for kind in KINDS if kind.recognises(column))
    return kind.name if kind.is_informative(column) else IGNORED


def has_identifier(cells: pd.DataFrame) -> bool:
    """Tell whether a column's name and cells show that it only numbers the rows."""
    named = [name for name in cells.columns.tolist() if names_identifier(name)]
    if not named or len(cells) == 0:
        return False
    return IGNORED in infer_kinds(cells[named], {}).values()


def dummy_columns(cells: pd.DataFrame, kinds: KindNames) -> set[ColumnName]:
    """Return the booleans that together are one category, as from `pd.get_dummies`."""
    booleans = [name for name, kind in kinds.items() if kind == Boolean.name]
    names = [name for name in booleans if cells[name].dtype == np.bool_]
    runs = one_hot_runs(sparse.csc_matrix(cells[names].to_numpy(dtype=bool)))
    return {name for run in runs if run.stop - run.start > 2 for name in names[run]}


def warn_of_lost_columns(cells: pd.DataFrame, kinds: KindNames) -> None:
    """Name the columns whose inferred kind may throw information away."""
    for name in cells.columns[~has_numeric_dtype(cells)].tolist():
        if names_identifier(name) or _CODE_NAME.fullmatch(str(name)):
            continue
        if kinds[name] == IGNORED:
            _warn_if_codes(name, Column(cells[name]))
        elif kinds[name] == Text.name:
            sample = cells[name].iloc[:: len(cells) // 1000 + 1]
            _warn_if_mixed_units(name, Column(sample))


def _warn_if_codes(name: ColumnName, column: Column) -> None:
    if len(column.sample) > 1:
        warn(
            f"Column {name!r} is ignored, as its cells look like "
            f"identifiers: {column.distinct[:3]}.",
            in_python="If they are quantities or dates, convert them, as with "
            "pandas.to_numeric or to_datetime. If not, drop the column, or name its "
            "kind in column_kinds.",
        )


def _warn_if_mixed_units(name: ColumnName, column: Column) -> None:
    have_units = [unit_of(cell) != "" for cell in column.sample]
    if have_units and np.mean(have_units) >= 0.9:
        warn(
            f"Column {name!r} is read as text, as its numbers have "
            f"different units: {column.distinct[:3]}. Convert them to one unit."
        )


def typical_rows(
    cells: pd.DataFrame, kinds: Mapping[ColumnName, str], *, is_saved: bool = True
) -> TypicalRows:
    """Return rows whose cells are spread over each column's values.

    A column that is ignored or has pieces gets None, or 0 if it is numeric. Unless the
    rows will be saved, they may hold cells that only one row has.
    """
    if len(cells) > _MAX_TYPICAL_SAMPLE:
        cells = cells.sample(_MAX_TYPICAL_SAMPLE, random_state=0)
    columns = cells.columns.tolist()
    names = np.array([kinds.get(column, Number.name) for column in columns])
    is_numeric = has_numeric_dtype(cells, "biuf") & (names != Date.name)
    numeric = cells.iloc[:, is_numeric].to_numpy(dtype=float, na_value=np.nan)
    numbers = typical_numbers(numeric)
    numbers[:, names[is_numeric] == IGNORED] = 0
    if is_numeric.all():
        return numbers
    rows = np.full((N_TYPICAL_ROWS, len(columns)), None)
    rows[:, is_numeric] = numbers
    for position in np.flatnonzero(~is_numeric & (names != IGNORED)):
        kind = kind_named(names[position])
        column = cells.iloc[:, position]
        if is_saved or kind.has_pieces or kind in (Image, Vector):
            rows[:, position] = kind.typical_values(column)
        else:
            rows[:, position] = typical_cells(column, min_rows=1)
    return rows.tolist()
