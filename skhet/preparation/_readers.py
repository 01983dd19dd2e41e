"""One reader for each kind of column: fitted on a table, it gives named blocks.

`fit` returns the reader and its matrices for that table, one for each of `blocks()`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skhet.preparation import _cells
from skhet.preparation._table import has_numeric_dtype
from skhet.preparation._text import Vocabulary, fit_vocabularies, vectorize_texts

_DAYS_IN = {"day": 1.0, "week": 7.0, "year": 365.2425}


class BlockNames(NamedTuple):
    name: str
    kind: str
    features: list[str]


def feature_name(column: Any) -> str:
    """Name a column that has only a position as scikit-learn does."""
    return column if isinstance(column, str) else f"x{column}"


class Reader:
    """The fields of a reader are plain values, so they are its saved state."""

    def blocks(self) -> list[BlockNames]:
        raise NotImplementedError

    def transform(self, table: pd.DataFrame) -> list[Any]:
        raise NotImplementedError

    def to_state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


@dataclass
class TextReader(Reader):
    column: Any
    vocabularies: list[Vocabulary]

    @classmethod
    def fit(cls, table: pd.DataFrame, column: Any) -> tuple[Self, list[Any]]:
        texts = _cells.read_texts(table[column])
        vocabularies, matrices = fit_vocabularies(texts)
        return cls(column, vocabularies), matrices

    def blocks(self) -> list[BlockNames]:
        return [
            BlockNames(f"{feature_name(self.column)}:{v.kind}", v.kind, v.names())
            for v in self.vocabularies
        ]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        return vectorize_texts(_cells.read_texts(table[self.column]), self.vocabularies)

    def to_state(self) -> dict[str, Any]:
        vocabularies = [vocabulary.to_state() for vocabulary in self.vocabularies]
        return {"column": self.column, "vocabularies": vocabularies}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        vocabularies = [Vocabulary.from_state(v) for v in state["vocabularies"]]
        return cls(state["column"], vocabularies)


@dataclass
class CategoryReader(Reader):
    column: Any
    boolean: bool
    categories: list[str]

    @classmethod
    def fit(
        cls, table: pd.DataFrame, column: Any, boolean: bool
    ) -> tuple[Self, list[Any]]:
        values = _cells.read_categories(table[column], boolean=boolean)
        reader = cls(column, boolean, sorted(set(values) - {None}))
        return reader, [reader._one_hot(values)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        features = [f"{name}={category}" for category in self.categories]
        return [BlockNames(f"{name}:category", "category", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        values = _cells.read_categories(table[self.column], boolean=self.boolean)
        return [self._one_hot(values)]

    def _one_hot(self, values: np.ndarray) -> sparse.csr_matrix:
        codes = pd.Index(self.categories, dtype=object).get_indexer(values)
        rows = np.flatnonzero(codes >= 0)
        shape = len(values), len(self.categories)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), shape)


@dataclass
class NumberReader(Reader):
    """All the numeric columns: their values, and which of them were gaps."""

    columns: list[Any]
    decimal_commas: list[Any]  # the columns that write a half as "0,5"
    means: np.ndarray
    has_gaps: np.ndarray
    units: Sequence[tuple[Any, str]] = ()  # the columns that write one, as in "3kg"

    @classmethod
    def fit(cls, table: pd.DataFrame, columns: list[Any]) -> tuple[Self, list[Any]]:
        table = table[columns]
        commas, units = [], []
        for name in table.columns[~has_numeric_dtype(table)].tolist():
            cells = _cells.distinct_cells(table[name])[1]
            if unit := _cells.shared_unit(cells):
                units.append((name, unit))
            if _cells.decimal_mark(_cells.without_unit(cells, unit)) == ",":
                commas.append(name)
        values = _numbers(table, commas, dict(units))
        has_gaps = np.isnan(values).any(axis=0)
        reader = cls(columns, commas, _means(values), has_gaps, units)
        return reader, reader._impute(values)

    def blocks(self) -> list[BlockNames]:
        names = [feature_name(column) for column in self.columns]
        gaps = [f"{names[i]}:missing" for i in np.flatnonzero(self.has_gaps)]
        return [
            BlockNames("numbers", "numbers", names),
            BlockNames("missing", "missing", gaps),
        ]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        values = _numbers(table[self.columns], self.decimal_commas, dict(self.units))
        return self._impute(values)

    def _impute(self, values: np.ndarray) -> list[Any]:
        gaps = np.isnan(values)
        return [np.where(gaps, self.means, values), gaps[:, self.has_gaps] * 1.0]


@dataclass
class DateReader(Reader):
    """The time in years, and its phase in each cycle that the dates go round."""

    column: Any
    day_first: bool
    cycles: list[str]
    means: np.ndarray

    @classmethod
    def fit(cls, table: pd.DataFrame, column: Any) -> tuple[Self, list[Any]]:
        cells = table[column]
        day_first = cells.dtype.kind != "M" and _cells.is_day_first(
            _cells.distinct_cells(cells)[1], column
        )
        days = _cells.read_days(cells, column, day_first)
        known = days[~np.isnan(days)]
        # Dates with no time of day, or all on a Monday, differ by no more than the
        # hour by which summer time moves them.
        cycles = [
            cycle
            for cycle, period in _DAYS_IN.items()
            if known.size
            and np.ptp(known) >= 0.75 * period
            and np.abs(np.exp(2j * np.pi * known / period).mean()) < 0.98
        ]
        features = _date_features(days, cycles)
        reader = cls(column, day_first, cycles, _means(features))
        return reader, [np.where(np.isnan(features), reader.means, features)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        phases = [f"{cycle}_{part}" for cycle in self.cycles for part in ("sin", "cos")]
        features = [f"{name}:{feature}" for feature in ["time", *phases]]
        return [BlockNames(f"{name}:date", "date", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        days = _cells.read_days(table[self.column], self.column, self.day_first)
        features = _date_features(days, self.cycles)
        return [np.where(np.isnan(features), self.means, features)]


READERS: dict[str, type[Reader]] = {
    "text": TextReader,
    "category": CategoryReader,
    "number": NumberReader,
    "date": DateReader,
}


def _numbers(
    table: pd.DataFrame, decimal_commas: list[Any], units: dict[Any, str]
) -> np.ndarray:
    values = np.empty(table.shape)
    is_numeric = has_numeric_dtype(table, "biuf")
    values[:, is_numeric] = table.iloc[:, is_numeric].to_numpy(float, na_value=np.nan)
    names = table.columns.tolist()
    for i in np.flatnonzero(~is_numeric):
        decimal = "," if names[i] in decimal_commas else "."
        unit = units.get(names[i], "")
        values[:, i] = _cells.read_numbers(table.iloc[:, i], names[i], decimal, unit)
    if (infinite := np.isinf(values).any(axis=0)).any():
        raise ValueError(
            f"Column {names[infinite.argmax()]!r} contains infinity. Replace it with a "
            "number, or with NaN for a gap."
        )
    return values


def _means(values: np.ndarray) -> np.ndarray:
    """As `np.nanmean`, with 0 for an empty column."""
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.maximum(n_known, 1)


def _date_features(days: np.ndarray, cycles: list[str]) -> np.ndarray:
    angles = [2 * np.pi * days / _DAYS_IN[cycle] for cycle in cycles]
    phases = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    return np.column_stack([days / _DAYS_IN["year"], *phases])
