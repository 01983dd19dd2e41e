"""Typical values of each column, which fill gaps and serve explanations."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from skhet.data._rows import MATRIX_FORMAT, as_matrix, check_numeric
from skhet.preparation._cells import distinct_cells, is_date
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


def reference_rows(rows: Any, kinds: Mapping[Any, str] | None = None) -> Any:
    """Return rows whose cells are spread over each column's real values.

    A mean would not do, as it may be no valid code or category. Columns of texts or
    identifiers give None, so that a saved model holds none of them.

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
    is_numeric = has_numeric_dtype(table, "biuf")
    numbers = _typical_numbers(
        table.iloc[:, is_numeric].to_numpy(dtype=float, na_value=np.nan)
    )
    if is_numeric.all():
        return numbers
    others = table.iloc[:, ~is_numeric]
    kinds = infer_kinds(others, kinds or {})
    reference = np.full((N_REFERENCE_ROWS, table.shape[1]), None)
    reference[:, is_numeric] = numbers
    for position, name in zip(np.flatnonzero(~is_numeric), others, strict=True):
        if kinds[name] not in ("text", "ignored"):
            reference[:, position] = _typical_cells(others[name])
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
    medians = reference_rows(as_matrix(seen))[N_REFERENCE_ROWS // 2]
    return np.where(gaps, medians.astype(matrix.dtype), matrix)


def _typical_numbers(values: np.ndarray) -> np.ndarray:
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    positions = np.outer(_QUANTILES, n_known).astype(int)
    # Gaps sort last.
    return np.take_along_axis(np.sort(values, axis=0), positions, axis=0)


def _typical_cells(column: pd.Series) -> list[Any]:
    codes, cells = distinct_cells(column)
    known = np.flatnonzero(codes >= 0)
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
