"""The kind "date": the time, and its place in the day, the week and the year."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from skhet._records import saved_as
from skhet.columns._base import ColumnKind, Content, Output
from skhet.columns._calendar import (
    DAYS_A_YEAR,
    SECONDS_A_DAY,
    DateFormat,
    fit_dates,
    is_date,
    read_days,
)
from skhet.columns._cells import (
    Cell,
    Column,
    robust_means,
    with_gaps_filled,
    without_outliers,
)
from skhet.columns._typical import typical_numbers
from skhet.data._rows import Matrix
from skhet.data._table import ColumnName, Table, feature_name

_DAYS_IN = {"day": 1.0, "week": 7.0, "year": DAYS_A_YEAR}


@saved_as("date column", "columns", "written", "cycles", "means")
@dataclass(frozen=True)
class Date(ColumnKind):
    """The time in years, and its phase in each cycle that the dates span."""

    name = "date"

    written: DateFormat
    cycles: list[str]
    means: np.ndarray  # what fills a gap

    @classmethod
    def recognises(cls, column: Column) -> bool:
        if column.cells.dtype.kind == "M":
            return True
        if column.has_categorical_dtype:
            return False
        return column.are_most([is_date(cell) for cell in column.value_sample[0]])

    @classmethod
    def is_informative(cls, column: Column) -> bool:
        if column.cells.dtype.kind == "M":
            return column.cells.nunique() > 1
        return not column.is_constant and column.value_sample[1].sum() > 1

    @classmethod
    def fit(
        cls, table: Table, columns: list[ColumnName], public_texts: Sequence[str]
    ) -> tuple[Self, list[Matrix]]:
        written, days = fit_dates(table.cells[columns[0]])
        known = days[~np.isnan(without_outliers(days[:, None])[:, 0])]
        cycles = [
            name for name, period in _DAYS_IN.items() if _span_cycle(known, period)
        ]
        features = _time_and_phases(days, cycles)
        means = robust_means(features)
        return cls(columns, written, cycles, means), [with_gaps_filled(features, means)]

    def outputs(self) -> list[Output]:
        phases = [f"{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        names = [f"{feature_name(self.column)}:{name}" for name in ["time", *phases]]
        return [Output(f"{self.column}:date", Content.DATE, names)]

    def transform(self, table: Table) -> list[Matrix]:
        days = read_days(table.cells[self.column], self.written)
        return [with_gaps_filled(_time_and_phases(days, self.cycles), self.means)]

    @classmethod
    def typical_values(cls, cells: pd.Series) -> list[Cell]:
        written, days = fit_dates(cells)
        offset = ""
        if written.zone is not None:
            days = read_days(cells, replace(written, zone="UTC"))
            offset = "+00:00"
        seconds = typical_numbers(days[:, None] * SECONDS_A_DAY)[:, 0]
        return [f"{time}{offset}" for time in seconds.round().astype("M8[s]")]


def _span_cycle(days: np.ndarray, period: float) -> bool:
    """Tell whether the dates span a cycle, and differ in their phase.

    Dates with no time of day, or all on a Monday, differ by no more than the hour by
    which summer time moves them.
    """
    if not days.size or np.ptp(days) < 0.75 * period:
        return False
    return bool(np.abs(np.exp(2j * np.pi * days / period).mean()) < 0.98)


def _time_and_phases(days: np.ndarray, cycles: list[str]) -> np.ndarray:
    angles = [2 * np.pi * days / _DAYS_IN[cycle] for cycle in cycles]
    phases = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    return np.column_stack([days / DAYS_A_YEAR, *phases])
