"""The kind "number": quantities, durations and times of day."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from skhet._records import saved_as
from skhet.columns._base import ColumnKind, Content, Output
from skhet.columns._cells import (
    DISTINCT_SHARE,
    Cell,
    Column,
    distinct_cells,
    read_values,
    robust_means,
    with_gaps_filled,
)
from skhet.columns._numerals import NumberFormat, as_numbers, number_format, shared_unit
from skhet.columns._typical import typical_numbers
from skhet.data._rows import Matrix
from skhet.data._table import ColumnName, Table, feature_name, has_numeric_dtype

_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|key)|index|unnamed: 0)|.*[a-z]I[dD]")
_LEADING_ZERO = re.compile(r"0\d+")
_TENTH_SECTION = re.compile(r"\d+\.10")


@saved_as("number columns", "columns", "means", "has_gaps", "formats")
@dataclass(frozen=True)
class Number(ColumnKind):
    """All the numeric columns: their values, and which of them were gaps."""

    name = "number"
    reads_together = True

    means: np.ndarray  # what fills each column's gaps
    has_gaps: np.ndarray  # whether each column had any in `fit`
    # The name, unit and decimal mark of each column that held strings.
    formats: list[tuple[ColumnName, str, str | None]]

    @classmethod
    def recognises(cls, column: Column) -> bool:
        if column.has_categorical_dtype or _are_codes(column):
            return False
        return column.are_most(~np.isnan(_sample_numbers(column)))

    @classmethod
    def is_informative(cls, column: Column) -> bool:
        cells, counts = column.value_sample
        if column.is_constant or counts.sum() < 2:
            return False
        if not column.seldom_repeats or len(cells) < 2:
            return True
        return are_measures(_sample_numbers(column)[:, None], [column.cells.name])[0]

    @classmethod
    def fit(
        cls, table: Table, columns: list[ColumnName], public_texts: Sequence[str]
    ) -> tuple[Self, list[Matrix]]:
        cells = table.cells[columns]
        written = cells.columns[~has_numeric_dtype(cells)].tolist()
        formats = {c: number_format(distinct_cells(cells[c])[1]) for c in written}
        values = read_numbers(cells, formats, np.zeros(len(columns)))
        fitted = cls(
            columns,
            robust_means(values),
            np.isnan(values).any(axis=0),
            [(column, *formats[column]) for column in written],
        )
        return fitted, fitted._imputed(values)

    def outputs(self) -> list[Output]:
        names = [feature_name(column) for column in self.columns]
        gaps = [f"{names[i]}:missing" for i in np.flatnonzero(self.has_gaps)]
        return [
            Output("all:numbers", Content.NUMBERS, names),
            Output("all:missing", Content.CATEGORIES, gaps),
        ]

    def transform(self, table: Table) -> list[Matrix]:
        formats = {name: NumberFormat(unit, mark) for name, unit, mark in self.formats}
        values = read_numbers(table.cells[self.columns], formats, self.means)
        return self._imputed(values)

    @classmethod
    def typical_values(cls, cells: pd.Series) -> list[Cell]:
        codes, distinct = distinct_cells(cells)
        numbers = np.append(as_numbers(distinct, number_format(distinct)), np.nan)
        return typical_numbers(numbers[codes, None])[:, 0].tolist()

    def _imputed(self, values: np.ndarray) -> list[Matrix]:
        indicators = np.isnan(values[:, self.has_gaps]).astype(float)
        return [with_gaps_filled(values, self.means), indicators]


def read_numbers(
    cells: pd.DataFrame,
    formats: Mapping[ColumnName, NumberFormat],
    typical: np.ndarray,
) -> np.ndarray:
    """Return the values of a frame, with NaN for a gap.

    A column's `typical` value decides a cell such as "1.200" if its format does not.
    """
    values = np.empty(cells.shape)
    is_numeric = has_numeric_dtype(cells, "biuf")
    numeric = cells if is_numeric.all() else cells.iloc[:, is_numeric]
    values[:, is_numeric] = numeric.to_numpy(float, na_value=np.nan)
    for i in np.flatnonzero(~is_numeric):
        written = formats.get(cells.columns[i], NumberFormat())
        convert = partial(as_numbers, written=written, typical=typical[i])
        values[:, i] = read_values(cells.iloc[:, i], convert, "numbers")
    is_infinite = np.isinf(values).any(axis=0)
    if is_infinite.any():
        name = cells.columns.tolist()[is_infinite.argmax()]
        raise ValueError(
            f"Column {name!r} contains infinity. Replace it with a number, or with NaN "
            "for a gap."
        )
    return values


def are_measures(values: np.ndarray, names: Sequence[ColumnName]) -> np.ndarray:
    """Tell which numeric columns are neither constant, nor empty, nor identifiers."""
    # One filled cell teaches nothing, and the model would keep it as the mean.
    n_needed = 2 if len(values) > 2 else 1
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    is_measure = (values != values[0]).any(axis=0) & (n_known >= n_needed)
    for i, name in enumerate(names):
        # Only the name tells a row number from a year or a rank.
        if names_identifier(name):
            known = values[~np.isnan(values[:, i]), i]
            are_whole = (known == known.round()).all()
            are_distinct = len(set(known)) >= DISTINCT_SHARE * len(known)
            is_measure[i] &= not (are_whole and are_distinct)
    return is_measure


def names_identifier(name: ColumnName) -> bool:
    """Tell whether a column's name is one such as "id", "user_id" or "orderID"."""
    return isinstance(name, str) and _IDENTIFIER_NAME.fullmatch(name) is not None


def _sample_numbers(column: Column) -> np.ndarray:
    cells = column.value_sample[0]
    return as_numbers(cells, NumberFormat(shared_unit(cells), "."))


def _are_codes(column: Column) -> bool:
    """Tell whether the strings are codes that reading as numbers would damage.

    "01067" would lose its zero, and section "4.10" would become section "4.1".
    """
    strings = {cell for cell in column.value_sample[0] if isinstance(cell, str)}
    if any(_LEADING_ZERO.fullmatch(cell) for cell in strings):
        return True
    # Untidy prices have such pairs too, but most of their values do not repeat.
    values_repeat = 2 * len(column.distinct) <= column.counts.sum()
    tenths = filter(_TENTH_SECTION.fullmatch, strings)
    return values_repeat and any(cell[:-1] in strings for cell in tenths)
