"""Copies of a row from which some features are taken away."""

from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from skhet.columns._base import Pieces
from skhet.columns._kinds import IGNORED, kind_named
from skhet.data._rows import Matrix, Rows
from skhet.data._table import Form, Table, feature_name, has_numeric_dtype
from skhet.inspection._columns import DescribedTable, describe_table

# The name of a piece of a cell, such as a word, or the position of a column.
Feature: TypeAlias = str | int
# One row, in a form that only the `stack` of the same object reads.
Variant: TypeAlias = Any
# The columns and the values of a sparse row.
_Entries: TypeAlias = tuple[np.ndarray, np.ndarray]


class Variants(Protocol):
    """The rows to explain, and what can be taken from them."""

    width: int  # the most cells that a row holds

    def features(self, row: int) -> list[Feature]:
        """Return what can be taken from a row."""

    def without(self, row: int, features: list[Feature]) -> list[Variant]:
        """Return the variants of a row whose mean score stands for their absence."""

    def stack(self, variants: list[Variant]) -> Rows:
        """Return variants as rows that the estimator takes."""

    def name(self, feature: Feature) -> str:
        """Return what the user calls a feature."""


def variants_of(
    estimator: BaseEstimator, table: Table, background: Rows | None
) -> Variants:
    """Return the variants that suit the rows, as this estimator reads them."""
    if table.form is Form.SPARSE:
        return SparseVariants(table.given)
    return CellVariants(describe_table(estimator, table, background))


class SparseVariants:
    """Variants of the rows of a sparse matrix, with entries set to zero."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = sparse.csr_matrix(matrix, copy=True)
        self._matrix.sum_duplicates()
        self._matrix.eliminate_zeros()
        self.width = int(np.diff(self._matrix.indptr).max(initial=1))

    def features(self, row: int) -> list[Feature]:
        columns, _ = self._entries(row)
        return columns.tolist()

    def without(self, row: int, features: list[Feature]) -> list[_Entries]:
        columns, values = self._entries(row)
        is_kept = ~np.isin(columns, features)
        return [(columns[is_kept], values[is_kept])]

    def stack(self, variants: list[_Entries]) -> Matrix:
        columns, values = zip(*variants, strict=True)
        ends = np.cumsum([0, *map(len, columns)])
        entries = np.concatenate(values), np.concatenate(columns), ends
        return sparse.csr_matrix(entries, (len(variants), self._matrix.shape[1]))

    def name(self, feature: Feature) -> str:
        return feature_name(feature)

    def _entries(self, row: int) -> _Entries:
        span = slice(*self._matrix.indptr[row : row + 2])
        return self._matrix.indices[span], self._matrix.data[span]


class CellVariants:
    """Variants of the rows of a Table.

    If a column's kind splits its cells into pieces, these are deleted. Any other column
    is given each of its typical values in turn.
    """

    def __init__(self, described: DescribedTable) -> None:
        table, kind_names, typical = described
        self._table = table
        self.width = len(table.columns)
        self._splitting_kinds = {
            position: kind_named(kind_names[column])
            for position, column in enumerate(table.columns)
            if kind_names[column] != IGNORED
            and kind_named(kind_names[column]).has_pieces
        }
        is_numeric = (
            has_numeric_dtype(table.cells, "biuf").all()
            and not self._splitting_kinds
            and not any(isinstance(cell, str) for cell in typical[0])
        )
        dtype = float if is_numeric else object
        cells = table.cells.astype(object).to_numpy()
        self._cells = np.where(pd.isna(cells), np.nan, cells).astype(dtype)
        self._typical = typical.astype(dtype)
        self._is_replaceable = pd.notna(self._typical).all(axis=0)
        self._is_replaceable[list(self._splitting_kinds)] = False
        # A row's variants are made one after another.
        self._pieces = lru_cache(maxsize=1)(self._split_row)

    def features(self, row: int) -> list[Feature]:
        names = [name for pieces in self._pieces(row).values() for name in pieces.names]
        comparable = np.fromiter(
            map(_as_one_value, self._cells[row]), self._cells.dtype
        )
        is_untypical = (self._typical != comparable).any(axis=0)
        columns = np.flatnonzero(is_untypical & self._is_replaceable).tolist()
        return [*dict.fromkeys(names), *columns]

    def without(self, row: int, features: list[Feature]) -> list[np.ndarray]:
        names = {feature for feature in features if isinstance(feature, str)}
        columns = [feature for feature in features if isinstance(feature, int)]
        cells = self._cells[row].copy()
        for position, pieces in self._pieces(row).items():
            cells[position] = pieces.without(names)
        if not columns:
            return [cells]
        variants = np.tile(cells, (len(self._typical), 1))
        variants[:, columns] = self._typical[:, columns]
        return list(variants)

    def stack(self, variants: list[np.ndarray]) -> Rows:
        return self._table.with_cells(np.array(variants, dtype=self._cells.dtype))

    def name(self, feature: Feature) -> str:
        if isinstance(feature, int):
            if not self._table.has_columns:
                return "picture"  # the only plain cell that is replaced whole
            return feature_name(self._table.columns[feature])
        # Quotes tell the word "price" from a column of that name.
        if self._table.has_columns and feature in self._table.columns:
            return f'"{feature}"'
        return feature

    def _split_row(self, row: int) -> dict[int, Pieces]:
        return {
            position: kind.pieces(self._cells[row, position])
            for position, kind in self._splitting_kinds.items()
        }


def _as_one_value(cell: object) -> object:
    """Return an array as a list, which compares as one value, and else the cell."""
    return cell.tolist() if isinstance(cell, np.ndarray) else cell
