"""One reader for each kind of column: fitted on a table, it gives named blocks.

`fit` returns the reader and its matrices for that table, one for each of `blocks()`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skhet.data._spelling import told_apart_by_case, usual_spellings
from skhet.preparation import _cells
from skhet.preparation._dates import DAYS_A_YEAR, DateFormat, fit_dates, read_days
from skhet.preparation._numbers import as_numbers, decimal_mark, shared_unit
from skhet.preparation._table import has_numeric_dtype
from skhet.preparation._text import (
    Vocabulary,
    digest,
    fit_vocabularies,
    vectorize_texts,
)

_DIGEST_DIGITS = 6
_DAYS_IN = {"day": 1.0, "week": 7.0, "year": DAYS_A_YEAR}
# The categories that `pandas.read_csv` turns into gaps.
_READ_AS_GAPS = ("None", "NA", "N/A", "n/a", "null", "NULL")


class BlockNames(NamedTuple):
    name: str
    kind: str
    features: list[str]


def feature_name(column: Any) -> str:
    """Name a column that has only a position as scikit-learn does."""
    return column if isinstance(column, str) else f"x{column}"


class Reader:
    """The fields of a reader are plain values, so they are its saved state.

    A field's default reads cells as the files that were saved without it expect.
    """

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
    """One-hot columns. A category of a single row is known only by a short digest."""

    column: Any
    boolean: bool
    categories: list[str]
    gap: str | None = None  # the category that a gap stands for, such as "None"

    @classmethod
    def fit(
        cls, table: pd.DataFrame, column: Any, boolean: bool
    ) -> tuple[Self, list[Any]]:
        codes, names = _cells.read_categories(table[column], boolean=boolean)
        counts = Counter(np.array(names, dtype=object)[codes[codes >= 0]])
        totals: Counter[str] = Counter()
        for name, count in counts.items():
            totals[_cells.category_key(name)] += count
        usual = {_cells.category_key(name): name for name in usual_spellings(counts)}
        categories = {
            usual[key] if total > 1 or boolean else digest(key, _DIGEST_DIGITS)
            for key, total in totals.items()
        }
        categories.update(
            name for name in told_apart_by_case(counts) if counts[name] > 1
        )
        if len(usual) == 1:  # as in "AA", "Aa" and "aa", the spelling is all there is
            categories |= {name for name, count in counts.items() if count > 1}
        gaps = [name for name in _READ_AS_GAPS if name in categories]
        gap = gaps[0] if gaps and codes.min() >= 0 else None
        order = sorted(categories, key=lambda name: (_cells.category_key(name), name))
        reader = cls(column, boolean, order, gap)
        return reader, [reader._one_hot(codes, names)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        features = [f"{name}={category}" for category in self.categories]
        return [BlockNames(f"{name}:category", "category", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        cells = _cells.read_categories(table[self.column], boolean=self.boolean)
        return [self._one_hot(*cells)]

    def _one_hot(self, codes: np.ndarray, names: list[str]) -> sparse.csr_matrix:
        exact: dict[Any, int] = {name: i for i, name in enumerate(self.categories)}
        alike = {_cells.category_key(name): i for name, i in exact.items()}
        # A CSV file turns the code "1.50" into 1.5.
        alike = {k.rstrip("0"): i for k, i in alike.items() if "." in k} | alike

        def find(name: str) -> int:
            key = _cells.category_key(name)
            return exact.get(
                name, alike.get(key, exact.get(digest(key, _DIGEST_DIGITS), -1))
            )

        columns = np.array([*map(find, names), exact.get(self.gap, -1)])[codes]
        rows = np.flatnonzero(columns >= 0)
        shape = len(codes), len(self.categories)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, columns[rows])), shape)


@dataclass
class NumberReader(Reader):
    """All the numeric columns: their values, and which of them were gaps."""

    columns: list[Any]
    decimal_commas: list[Any]  # the columns that write a half as "0,5"
    means: np.ndarray
    has_gaps: np.ndarray
    units: Sequence[tuple[Any, str]] = ()  # the columns that write one, as in "3kg"
    decimal_points: list[Any] | None = None  # those that write "0.5"; None is the rest

    @classmethod
    def fit(cls, table: pd.DataFrame, columns: list[Any]) -> tuple[Self, list[Any]]:
        table = table[columns]
        marks: dict[str | None, list[Any]] = {",": [], ".": [], None: []}
        units = []
        for name in table.columns[~has_numeric_dtype(table)].tolist():
            cells = _cells.distinct_cells(table[name])[1]
            if unit := shared_unit(cells):
                units.append((name, unit))
            marks[decimal_mark(cells, unit)].append(name)
        zeros = np.zeros(len(columns))
        reader = cls(columns, marks[","], zeros, zeros, units, marks["."])
        values = reader.numbers(table)
        reader.means, reader.has_gaps = _means(values), np.isnan(values).any(axis=0)
        return reader, reader._impute(values)

    def blocks(self) -> list[BlockNames]:
        names = [feature_name(column) for column in self.columns]
        gaps = [f"{names[i]}:missing" for i in np.flatnonzero(self.has_gaps)]
        return [
            BlockNames("numbers", "numbers", names),
            BlockNames("missing", "missing", gaps),
        ]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        return self._impute(self.numbers(table))

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        """Return the columns' values, with NaN for a gap."""
        table, names = table[self.columns], self.columns
        values = np.empty(table.shape)
        is_numeric = has_numeric_dtype(table, "biuf")
        values[:, is_numeric] = table.iloc[:, is_numeric].to_numpy(
            float, na_value=np.nan
        )
        points = names if self.decimal_points is None else self.decimal_points
        marks = dict.fromkeys(points, ".") | dict.fromkeys(self.decimal_commas, ",")
        for i in np.flatnonzero(~is_numeric):
            convert = partial(
                as_numbers,
                unit=dict(self.units).get(names[i], ""),
                decimal=marks.get(names[i]),
                typical=self.means[i],
            )
            values[:, i] = _cells.read_values(
                table.iloc[:, i], convert, names[i], "numbers"
            )
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise ValueError(
                f"Column {names[infinite.argmax()]!r} contains infinity. Replace it "
                "with a number, or with NaN for a gap."
            )
        return values

    def _impute(self, values: np.ndarray) -> list[Any]:
        gaps = np.isnan(values)
        return [np.where(gaps, self.means, values), gaps[:, self.has_gaps] * 1.0]


@dataclass
class DateReader(Reader):
    """The time in years, and its phase in each cycle that the dates go round."""

    column: Any
    day_first: dict[str, bool] | bool  # one value holds for every separator
    cycles: list[str]
    means: np.ndarray
    zone: str | None = "UTC"
    first_year: int | None = None

    @classmethod
    def fit(cls, table: pd.DataFrame, column: Any) -> tuple[Self, list[Any]]:
        form, days = fit_dates(table[column], column)
        known = days[~np.isnan(_cells.without_outliers(days[:, None])[:, 0])]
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
        reader = cls(column, form.day_first, cycles, _means(features), *form[1:])
        return reader, [np.where(np.isnan(features), reader.means, features)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        phases = [f"{cycle}_{part}" for cycle in self.cycles for part in ("sin", "cos")]
        features = [f"{name}:{feature}" for feature in ["time", *phases]]
        return [BlockNames(f"{name}:date", "date", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        orders = self.day_first
        orders = orders if isinstance(orders, dict) else dict.fromkeys("-/.", orders)
        form = DateFormat(orders, self.zone, self.first_year)
        days = read_days(table[self.column], self.column, form)
        features = _date_features(days, self.cycles)
        return [np.where(np.isnan(features), self.means, features)]


@dataclass
class VectorReader(Reader):
    """A column with a list of numbers in each cell, such as an embedding."""

    column: Any
    means: np.ndarray

    @classmethod
    def fit(cls, table: pd.DataFrame, column: Any) -> tuple[Self, list[Any]]:
        values = _cells.read_vectors(table[column], column)
        reader = cls(column, _means(values))
        return reader, [np.where(np.isnan(values), reader.means, values)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        features = [f"{name}[{i}]" for i in range(len(self.means))]
        return [BlockNames(f"{name}:vector", "vector", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        values = _cells.read_vectors(table[self.column], self.column, len(self.means))
        return [np.where(np.isnan(values), self.means, values)]


READERS: dict[str, type[Reader]] = {
    "text": TextReader,
    "category": CategoryReader,
    "number": NumberReader,
    "date": DateReader,
    "vector": VectorReader,
}


def _means(values: np.ndarray) -> np.ndarray:
    """As `np.nanmean` without the outliers, and with 0 for an empty column."""
    values = _cells.without_outliers(values)
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.maximum(n_known, 1)


def _date_features(days: np.ndarray, cycles: list[str]) -> np.ndarray:
    angles = [2 * np.pi * days / _DAYS_IN[cycle] for cycle in cycles]
    phases = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    return np.column_stack([days / _DAYS_IN["year"], *phases])
