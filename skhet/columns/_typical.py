"""A few values that are spread over a column, to stand for it in `explain`.

A mean would not do, as it may be no valid code or category. A model is saved with these
values, so none of them is that of a single row.
"""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from skhet.columns._cells import Cell, distinct_cells

N_TYPICAL_ROWS = 5
# The middle of each fifth of a column.
TYPICAL_QUANTILES = (np.arange(N_TYPICAL_ROWS) + 0.5) / N_TYPICAL_ROWS


def typical_numbers(values: np.ndarray) -> np.ndarray:
    """Return each column's quantiles, of shape (N_TYPICAL_ROWS, n_columns).

    A quantile that only one row has is replaced by the mean of its two neighbours.
    """
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    ordered = np.sort(values, axis=0)  # gaps come last

    def at(ranks: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, np.clip(ranks, 0, last).astype(int), axis=0)

    ranks = np.clip(np.outer(TYPICAL_QUANTILES, last + 1).round(6) - 0.5, 0, last)
    nearest = np.floor(ranks + 0.5)
    recurs = (at(nearest) == at(nearest - 1)) & (nearest > 0)
    recurs |= (at(nearest) == at(nearest + 1)) & (nearest < last)
    between = at(np.ceil(ranks - 1)) / 2 + at(np.floor(ranks + 1)) / 2
    return np.where(recurs, at(nearest), between)


def typical_cells(cells: pd.Series, min_rows: int) -> list[Cell]:
    """Return cells that at least `min_rows` rows have, in proportion to their rows."""
    codes, distinct = distinct_cells(cells)
    counts = np.bincount(codes + 1)[codes + 1]
    known = np.flatnonzero((codes >= 0) & (counts >= min_rows))
    if known.size == 0:
        return [None] * N_TYPICAL_ROWS
    ranks = np.argsort(np.argsort([str(cell) for cell in distinct]))
    ordered = known[np.argsort(ranks[codes[known]], kind="stable")]
    chosen = ordered[(TYPICAL_QUANTILES * known.size).astype(int)]
    return [_as_builtin(cell) for cell in cells.iloc[chosen]]


def _as_builtin(cell: Cell) -> str | int | float:
    """Return what any saving format takes, and a vectorizer reads as the same."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, pd.Period):
        cell = cell.to_timestamp()
    if isinstance(cell, np.generic) and not isinstance(cell, date | np.datetime64):
        cell = cell.item()
    return cell if isinstance(cell, str | int | float) else str(cell)
