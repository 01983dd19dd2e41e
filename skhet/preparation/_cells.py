"""A column's cells as texts, categories or vectors, however they are stored."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from skhet._exceptions import warn
from skhet.data._spelling import is_gap_mark, is_gap_word, spelling, whole_characters

TRUTH = {"true": "True", "yes": "True", "false": "False", "no": "False"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_PADDING = re.compile(r"^0+(?=\d+$)")
_BRACKETS = re.compile(r"\s*[\[({]([-+\d\seE.,;naN]+)[\])}]\s*")


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position among the distinct cells, -1 for a gap, and those."""
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
        cells = map(_plain_cell, column.to_numpy(dtype=object))
        column = pd.Series(list(cells), dtype=object)
    codes, distinct = pd.factorize(column)
    return codes, list(distinct)


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    elif isinstance(cell, list | tuple | set | dict | np.ndarray):
        items = cell.values() if isinstance(cell, dict) else cell
        cell = ", ".join(map(str, items))
    return (whole_characters(cell).strip() or None) if isinstance(cell, str) else cell


def is_gap(cell: Any) -> bool:
    """Tell whether a string among numbers or dates only says that there is none."""
    if not isinstance(cell, str) or len(cell) > 30 or cell[-1:].isdigit():
        return False
    return is_gap_mark(cell) or is_gap_word(cell)


def sample_positions(cells: list[Any]) -> list[int]:
    """Return a bounded sample of the distinct cells, without marks of a gap."""
    spread = range(0, len(cells), len(cells) // 1000 + 1)
    return [i for i in spread if not is_gap(cells[i])]


def read_texts(column: pd.Series) -> list[str]:
    """Return a string for each row, which is empty for a gap."""
    cells = column.to_numpy(dtype=object)
    return [
        whole_characters(cell) if type(cell) is str else str(_plain_cell(cell) or "")
        for cell in np.where(pd.isna(cells), "", cells)
    ]


def read_categories(
    column: pd.Series, *, boolean: bool
) -> tuple[np.ndarray, list[str]]:
    """As `distinct_cells`, with the cells as strings, some of which may be equal."""
    codes, cells = distinct_cells(column)
    names = [category_name(cell) for cell in cells]
    if boolean:
        truth = {**TRUTH, "1": "True", "0": "False"}
        names = [truth.get(name.lower(), name) for name in names]
    return codes, names


def category_name(cell: Any) -> str:
    """Spell 3, 3.0 and "3" alike: one gap turns a column of integers into floats."""
    name = str(cell).strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(name)) else name


def category_key(name: str) -> str:
    """Return what a category's spellings share. A CSV file turns "01067" into 1067."""
    return _PADDING.sub("", spelling(name))


def is_truth_value(cell: Any) -> bool:
    return str(cell).lower() in TRUTH


def as_vector(cell: Any) -> np.ndarray | None:
    """Return the numbers of a list, or of its print such as "[0.1, 0.7]", or None."""
    if isinstance(cell, str) and (match := _BRACKETS.fullmatch(cell)):
        with suppress(ValueError):
            return np.array(re.findall(r"[^\s,;]+", match[1]), dtype=float)
    elif isinstance(cell, list | tuple | np.ndarray) and len(cell):
        with suppress(TypeError, ValueError):
            if not any(isinstance(item, str) for item in cell[:3]):
                return np.asarray(cell, dtype=float).ravel()
    return None


def read_vectors(column: pd.Series, name: Any, size: int | None = None) -> np.ndarray:
    """Return a row of numbers for each cell, with NaN throughout for a gap."""
    vectors = [as_vector(cell) for cell in column]
    size = size or next((len(vector) for vector in vectors if vector is not None), 1)
    values = np.full((len(vectors), size), np.nan)
    for row, (cell, vector) in enumerate(zip(column, vectors, strict=True)):
        if vector is not None and len(vector) == size and not np.isinf(vector).any():
            values[row] = vector
        elif not (
            pd.isna(plain := _plain_cell(cell)) or is_gap(plain) or plain == "[]"
        ):
            raise ValueError(
                f"Column {name!r} holds vectors of {size} finite numbers, but row "
                f"{row} is {str(cell)[:60]!r}. Correct it, or name another kind in "
                "column_kinds."
            )
    return values


def read_values(
    column: pd.Series, convert: Callable[[list[Any]], Any], name: Any, what: str
) -> np.ndarray:
    """Return each row's float, from a function of the distinct cells, or NaN."""
    codes, cells = distinct_cells(column)
    values = np.asarray(convert(cells), dtype=float)
    is_unread = np.isnan(values)
    strays = [cells[i] for i in np.flatnonzero(is_unread) if not is_gap(cells[i])]
    n_read = len(cells) - int(is_unread.sum())
    if len(strays) > (max(3, n_read) if n_read else 1):
        raise ValueError(
            f"Column {name!r} is read as {what}, but most of its values are not, such "
            f"as {strays[:3]}. Convert them, or name another kind in column_kinds."
        )
    if strays:
        warn(
            f"Column {name!r} is read as {what}, so cells such as {strays[:3]} count "
            "as gaps. Correct them, or name another kind in column_kinds."
        )
    return np.append(values, np.nan)[codes]


def without_outliers(values: np.ndarray) -> np.ndarray:
    """Put NaN for cells such as 999999, which lie ten spreads outside their column."""
    ordered = np.sort(values, axis=0)  # gaps come last
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    skipped = np.where(n_known >= 10, np.maximum(n_known // 10, 1), 0)
    low, high = np.take_along_axis(
        ordered, np.array([skipped, np.maximum(n_known - 1 - skipped, 0)]), axis=0
    )
    reach = np.where(high > low, 10 * (high - low), np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)
