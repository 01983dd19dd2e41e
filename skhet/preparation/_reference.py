"""Typical values of each column, which fill gaps and serve explanations."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from skhet.data._rows import MATRIX_FORMAT, as_matrix, check_numeric
from skhet.preparation._cells import distinct_cells, read_vectors
from skhet.preparation._dates import fit_dates, is_date, read_days
from skhet.preparation._numbers import as_numbers, decimal_mark, shared_unit
from skhet.preparation._table import (
    as_table,
    has_numeric_dtype,
    infer_kinds,
    is_table,
)

N_REFERENCE_ROWS = 5
# The middle of each fifth of a column.
_QUANTILES = (np.arange(N_REFERENCE_ROWS) + 0.5) / N_REFERENCE_ROWS
_MAX_ROWS = 2000


def reference_rows(
    rows: Any, kinds: Mapping[Any, str] | None = None, *, is_saved: bool = True
) -> Any:
    """Return rows whose cells are spread over each column's values.

    A mean would not do, as it may be no valid code or category. Texts and
    identifiers give None. If the result `is_saved`, it holds no value of a single row.

    Returns
    -------
    reference : ndarray or list of lists, of shape (N_REFERENCE_ROWS, n_columns)
        An array if all columns are numeric. None for texts and sparse matrices.
    """
    if sparse.issparse(rows) or not is_table(rows):
        return None
    table = as_table(rows)
    if len(table) > _MAX_ROWS:
        table = table.sample(_MAX_ROWS, random_state=0)
    are_dates = [(kinds or {}).get(name) == "date" for name in table.columns]
    is_numeric = has_numeric_dtype(table, "biuf") & ~np.array(are_dates, dtype=bool)
    numbers = _typical_numbers(
        table.iloc[:, is_numeric].to_numpy(dtype=float, na_value=np.nan)
    )
    numbers[
        :, [(kinds or {}).get(c) == "ignored" for c in table.columns[is_numeric]]
    ] = 0
    if is_numeric.all():
        return numbers
    others = table.iloc[:, ~is_numeric]
    is_read_by_us, kinds = bool(kinds), infer_kinds(others, kinds or {})
    reference = np.full((N_REFERENCE_ROWS, table.shape[1]), None)
    reference[:, is_numeric] = numbers
    for position, name in zip(np.flatnonzero(~is_numeric), others, strict=True):
        column, kind = others[name], kinds[name]
        # Another vectorizer may need strings in their own format.
        can_convert = is_read_by_us or not any(isinstance(cell, str) for cell in column)
        if kind == "vector" or (
            kind in ("number", "date") and is_saved and can_convert
        ):
            reference[:, position] = _typical_values(column, kind)
        elif kind not in ("text", "ignored"):
            reference[:, position] = _typical_cells(column, 2 if is_saved else 1)
    return reference.tolist()


def fill_gaps(rows: Any, vectorizer: Any, seen: Any) -> Any:
    """Return new `rows` of a domain, with a column's median where it has a gap.

    Only a domain with no `vectorizer` needs this. `seen` holds the rows that it was
    fitted on, or their reference rows, and is None if neither was kept.
    """
    is_sparse = sparse.issparse(rows) or sparse.issparse(seen)
    if vectorizer is not None or seen is None or is_sparse:
        return rows
    check_numeric(rows, "X")
    matrix = check_array(rows, ensure_all_finite=False, **MATRIX_FORMAT)
    if not (gaps := np.isnan(matrix)).any():
        return matrix
    medians = np.median(as_matrix(seen), axis=0)
    return np.where(gaps, medians.astype(matrix.dtype), matrix)


def _typical_numbers(values: np.ndarray) -> np.ndarray:
    """Return each quantile if its value recurs, and else the mean of its neighbours."""
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    ordered = np.sort(values, axis=0)  # gaps come last

    def at(ranks: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, np.clip(ranks, 0, last).astype(int), axis=0)

    ranks = np.clip(np.outer(_QUANTILES, last + 1).round(6) - 0.5, 0, last)
    own = np.floor(ranks + 0.5)
    recurs = (at(own) == at(own - 1)) & (own > 0)
    recurs |= (at(own) == at(own + 1)) & (own < last)
    between = at(np.ceil(ranks - 1)) / 2 + at(np.floor(ranks + 1)) / 2
    return np.where(recurs, at(own), between)


def _typical_values(column: pd.Series, kind: str) -> list[Any]:
    if kind == "vector":
        return [
            str(np.nanmean(read_vectors(column, column.name), axis=0).tolist())
        ] * N_REFERENCE_ROWS
    codes, cells = distinct_cells(column)
    if kind == "number":
        unit = shared_unit(cells)
        numbers = as_numbers(cells, unit, decimal_mark(cells, unit))
        return _typical_numbers(np.append(numbers, np.nan)[codes, None])[:, 0].tolist()
    form, days = fit_dates(column, column.name)
    if form.zone is not None:
        days = read_days(column, column.name, form._replace(zone="UTC"))
    times = _typical_numbers(days[:, None] * 86_400)[:, 0].round().astype("M8[s]")
    return [f"{time}{'' if form.zone is None else '+00:00'}" for time in times]


def _typical_cells(column: pd.Series, min_rows: int) -> list[Any]:
    codes, cells = distinct_cells(column)
    known = np.flatnonzero(
        (codes >= 0) & (np.bincount(codes + 1)[codes + 1] >= min_rows)
    )
    if known.size == 0:
        return [None] * N_REFERENCE_ROWS
    ranks = np.argsort(np.argsort([str(cell) for cell in cells]))
    ordered = known[np.argsort(ranks[codes[known]], kind="stable")]
    chosen = column.iloc[ordered[(_QUANTILES * known.size).astype(int)]]
    return [_as_builtin(cell) for cell in chosen]


def _as_builtin(cell: Any) -> Any:
    """Return what any saving format takes, and a vectorizer reads as the same."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, pd.Period):
        cell = cell.to_timestamp()
    if isinstance(cell, np.generic) and not is_date(cell):
        cell = cell.item()
    return cell if isinstance(cell, str | int | float) else str(cell)
