"""The kind "vector": a list of numbers in each cell, such as an embedding."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skhet._exceptions import InputError
from skhet._records import saved_as
from skhet.columns._base import ColumnKind, Content, Output
from skhet.columns._cells import (
    NAME_ANOTHER_KIND,
    Cell,
    Column,
    is_gap,
    plain_cell,
    robust_means,
    with_gaps_filled,
)
from skhet.columns._typical import N_TYPICAL_ROWS
from skhet.data._rows import Matrix
from skhet.data._table import ColumnName, Table, feature_name

_BRACKETS = re.compile(r"\s*[\[({]([-+\d\seE.,;naN]+)[\])}]\s*")


@saved_as("vector column", "columns", "means")
@dataclass(frozen=True)
class Vector(ColumnKind):
    """Lists of numbers of one length. A gap gets their mean."""

    name = "vector"

    means: np.ndarray

    @classmethod
    def recognises(cls, column: Column) -> bool:
        """Accept lists of numbers, but not lists of ids: whole, and of any length."""
        known = column.cells[:: len(column.cells) // 100 + 1].dropna()
        vectors = [vector for vector in map(_as_vector, known) if vector is not None]
        if 2 * len(vectors) <= len(known):
            return False
        have_one_length = len({len(vector) for vector in vectors}) == 1
        return have_one_length or any((vector % 1).any() for vector in vectors)

    @classmethod
    def is_informative(cls, column: Column) -> bool:
        return True

    @classmethod
    def fit(
        cls, table: Table, columns: list[ColumnName], public_texts: Sequence[str]
    ) -> tuple[Self, list[Matrix]]:
        values = _read_vectors(table.cells[columns[0]])
        means = robust_means(values)
        return cls(columns, means), [with_gaps_filled(values, means)]

    def outputs(self) -> list[Output]:
        names = [f"{feature_name(self.column)}[{i}]" for i in range(len(self.means))]
        return [Output(f"{self.column}:vector", Content.NUMBERS, names)]

    def transform(self, table: Table) -> list[Matrix]:
        values = _read_vectors(table.cells[self.column], len(self.means))
        return [with_gaps_filled(values, self.means)]

    @classmethod
    def typical_values(cls, cells: pd.Series) -> list[Cell]:
        mean = np.nanmean(_read_vectors(cells), axis=0)
        return [str(mean.tolist())] * N_TYPICAL_ROWS


def _as_vector(cell: Cell) -> np.ndarray | None:
    """Return the numbers of a list, or of its print such as "[0.1, 0.7]", or None."""
    items: Sequence[object] | np.ndarray | None
    if isinstance(cell, str):
        match = _BRACKETS.fullmatch(cell)
        items = re.findall(r"[^\s,;]+", match[1]) if match else None
    elif isinstance(cell, list | tuple | np.ndarray) and len(cell):
        are_words = any(isinstance(item, str) for item in cell[:3])
        items = None if are_words else cell
    else:
        return None
    if items is not None:
        with suppress(TypeError, ValueError):
            return np.asarray(items, dtype=float).ravel()
    return None


def _read_vectors(cells: pd.Series, size: int | None = None) -> np.ndarray:
    """Return a row of numbers for each cell, with NaN throughout for a gap."""
    vectors = [_as_vector(cell) for cell in cells]
    size = size or next((len(vector) for vector in vectors if vector is not None), 1)
    values = np.full((len(vectors), size), np.nan)
    for row, (cell, vector) in enumerate(zip(cells, vectors, strict=True)):
        if vector is not None and len(vector) == size and not np.isinf(vector).any():
            values[row] = vector
            continue
        text = plain_cell(cell)
        if not (pd.isna(text) or is_gap(text) or text == "[]"):
            raise InputError(
                f"Column {cells.name!r} holds vectors of {size} finite numbers, but "
                f"row {row} is {str(cell)[:60]!r}. Correct it.",
                in_python=NAME_ANOTHER_KIND,
            )
    return values
