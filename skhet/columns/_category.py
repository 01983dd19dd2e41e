"""The kinds "category" and "boolean": one-hot columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from skhet._records import saved_as
from skhet.columns._base import ColumnKind, Content, Output
from skhet.columns._cells import TRUTH, Cell, Column, distinct_cells
from skhet.data._rows import Matrix
from skhet.data._spelling import spelling, told_apart_by_case, usual_spellings
from skhet.data._table import ColumnName, Table, feature_name

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_PADDING = re.compile(r"^0+(?=\d+$)")
# The categories that `pandas.read_csv` turns into gaps.
_READ_AS_GAPS = ("None", "NA", "N/A", "n/a", "null", "NULL")


@saved_as("category column", "columns", "categories", "gap")
@dataclass(frozen=True)
class Category(ColumnKind):
    """Values that repeat. One that only a single row has counts as unseen."""

    name = "category"

    categories: list[str]
    gap: str | None  # the category that a gap stands for, such as "None"

    @classmethod
    def recognises(cls, column: Column) -> bool:
        return True

    @classmethod
    def is_informative(cls, column: Column) -> bool:
        if column.is_constant:
            return False
        if column.sample or column.has_categorical_dtype:
            return True
        # "none" and "unknown" may be all that a column says.
        return len({category_key(cell) for cell in column.distinct}) > 1

    @classmethod
    def fit(
        cls, table: Table, columns: list[ColumnName], public_texts: Sequence[str]
    ) -> tuple[Self, list[Matrix]]:
        codes, names = cls._read_names(table.cells[columns[0]])
        counts = Counter(np.array(names, dtype=object)[codes[codes >= 0]])
        categories = cls._choose_categories(counts)
        gap = None
        if codes.min() >= 0:
            gap = next((name for name in _READ_AS_GAPS if name in categories), None)
        fitted = cls(columns, categories, gap)
        return fitted, [fitted._one_hot(codes, names)]

    def outputs(self) -> list[Output]:
        names = [f"{feature_name(self.column)}={name}" for name in self.categories]
        return [Output(f"{self.column}:category", Content.CATEGORIES, names)]

    def transform(self, table: Table) -> list[Matrix]:
        return [self._one_hot(*self._read_names(table.cells[self.column]))]

    def position_of(self, name: str) -> int:
        """Return the column of a value, or -1 if it is unseen."""
        if name in self._positions:
            return self._positions[name]
        return self._positions_by_key.get(category_key(name), -1)

    @classmethod
    def _name_of(cls, cell: Cell) -> str:
        """Spell 3, 3.0 and "3" alike: one gap turns integers into floats."""
        name = str(cell).strip()
        whole = _WHOLE_NUMBER.fullmatch(name)
        return whole[1] if whole else name

    @classmethod
    def _read_names(cls, cells: pd.Series) -> tuple[np.ndarray, list[str]]:
        """As `distinct_cells`, with the cells as names, some of which may be equal."""
        codes, distinct = distinct_cells(cells)
        return codes, [cls._name_of(cell) for cell in distinct]

    @classmethod
    def _choose_categories(cls, counts: Counter[str]) -> list[str]:
        """Return one spelling of each value that more than one row has."""
        totals: Counter[str] = Counter()
        for name, count in counts.items():
            totals[category_key(name)] += count
        usual = {category_key(name): name for name in usual_spellings(counts)}
        chosen = {usual[key] for key, total in totals.items() if total > 1}
        # In a column of "AA", "Aa" and "aa", the spelling is all that differs.
        distinct = list(counts) if len(usual) == 1 else told_apart_by_case(counts)
        chosen.update(name for name in distinct if counts[name] > 1)
        return sorted(chosen, key=lambda name: (category_key(name), name))

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {name: i for i, name in enumerate(self.categories)}

    @cached_property
    def _positions_by_key(self) -> dict[str, int]:
        keys = {category_key(name): i for i, name in enumerate(self.categories)}
        # A CSV file turns the code "1.50" into 1.5.
        shortened = {key.rstrip("0"): i for key, i in keys.items() if "." in key}
        return shortened | keys

    def _one_hot(self, codes: np.ndarray, names: list[str]) -> sparse.csr_matrix:
        # The last entry is for the gaps' code, -1.
        of_distinct = [*map(self.position_of, names), self._positions.get(self.gap, -1)]
        positions = np.array(of_distinct)[codes]
        ends = np.append(0, np.cumsum(positions >= 0))
        entries = np.ones(ends[-1]), positions[positions >= 0], ends
        return sparse.csr_matrix(entries, (len(codes), len(self.categories)))


@saved_as("boolean column", "columns", "categories", "gap")
@dataclass(frozen=True)
class Boolean(Category):
    """True and false, or yes and no. Later rows may also say 1 and 0."""

    name = "boolean"

    @classmethod
    def recognises(cls, column: Column) -> bool:
        sample = column.sample
        return bool(sample) and all(str(cell).lower() in TRUTH for cell in sample)

    @classmethod
    def _name_of(cls, cell: Cell) -> str:
        name = super()._name_of(cell)
        return (TRUTH | {"1": "True", "0": "False"}).get(name.lower(), name)

    @classmethod
    def _choose_categories(cls, counts: Counter[str]) -> list[str]:
        """Keep "True" and "False" even if only one row has them: they reveal nobody."""
        return super()._choose_categories(
            counts + Counter(counts.keys() & TRUTH.values())
        )


def category_key(name: str) -> str:
    """Return what a category's spellings share. A CSV file turns "01067" into 1067."""
    return _PADDING.sub("", spelling(name))


def one_hot_runs(indicators: sparse.csc_matrix) -> list[slice]:
    """Return the runs of columns that look like one one-hot encoded category.

    In such a run no row has two entries, and most rows have one.
    """
    n_rows, n_columns = indicators.shape
    indicators.eliminate_zeros()
    ends = indicators.indptr
    starts = [0]
    run_of_row = np.full(n_rows, -1)
    for column in range(n_columns):
        rows = indicators.indices[ends[column] : ends[column + 1]]
        if (run_of_row[rows] == starts[-1]).any():
            starts.append(column)
        run_of_row[rows] = starts[-1]

    def n_covered(run: slice) -> int:
        return ends[run.stop] - ends[run.start]

    runs = map(slice, starts, [*starts[1:], n_columns])
    wide = [run for run in runs if run.stop - run.start > 1]
    covering = [run for run in wide if 2 * n_covered(run) > n_rows]
    if n_rows >= 50:
        return covering
    # In a few texts, some words exclude each other by chance, but most do not.
    if 2 * sum(map(n_covered, covering)) <= ends[-1]:
        return []
    return [run for run in covering if n_covered(run) == n_rows]
