"""Checking an estimator's `X`, and the typical values that fill its gaps."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import validate_data

from skhet.data._rows import (
    MATRIX_FORMAT,
    as_matrix,
    check_numeric,
    check_rows,
    check_vectorizer_input,
    frame_as_pandas,
    frame_columns,
    is_frame,
    plain_frame,
    select_columns,
)
from skhet.preparation._cells import (
    as_numbers,
    distinct_cells,
    fit_dates,
    is_date,
    number_format,
    read_days,
    read_vectors,
)
from skhet.preparation._table import (
    as_table,
    has_numeric_dtype,
    infer_kinds,
    is_table,
)
from skhet.preparation._vectorizer import (
    DefaultVectorizer,
    NumberReader,
    choose_vectorizer,
)

N_REFERENCE_ROWS = 5
# The middle of each fifth of a column.
_QUANTILES = (np.arange(N_REFERENCE_ROWS) + 0.5) / N_REFERENCE_ROWS
_MAX_ROWS = 2000


def read_fit_input(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Validate `X`, and record `n_features_in_` and `feature_names_in_` if it has any.

    Returns
    -------
    rows : what the vectorizer takes, or with none a `Matrix`
        A frame is pandas' own, unless the user's vectorizer is to read it.
    vectorizer : transformer or None
        The estimator's parameter, or else an unfitted `DefaultVectorizer` unless `X`
        holds only numbers, with no gap and no identifier.
    """
    rows, kinds = check_rows(X), getattr(estimator, "column_kinds", None)
    if estimator.vectorizer is None:
        kept = kinds if isinstance(kinds, Mapping) else ()
        rows = plain_frame(_records_as_frame(rows), kept)
    vectorizer = choose_vectorizer(estimator.vectorizer, rows, kinds)
    return _validate(estimator, rows, vectorizer, reset=True), vectorizer


def read_input(estimator: Any, X: Any, vectorizer: Any) -> Any:
    """Validate `X` for a fitted estimator, whose fitted `vectorizer` may be None.

    Named columns are taken by name. Where `fit` saw no gap, a gap takes the median of
    `estimator._reference_rows`.
    """
    rows, reference = check_rows(X), getattr(estimator, "_reference_rows", None)
    names = getattr(estimator, "feature_names_in_", None)
    if isinstance(vectorizer, DefaultVectorizer):
        rows = _records_as_frame(rows)
        are_named = all(isinstance(name, str) for name in vectorizer.column_kinds_)
        if are_named and frame_columns(rows) is not None:
            return vectorizer.table(rows)
    elif vectorizer is None:
        rows = plain_frame(rows, () if names is None else names)
    given = frame_columns(rows)
    if names is not None and given is not None and set(names) <= set(given):
        # scikit-learn's checks demand an error for reordered columns of numbers.
        order = names if vectorizer is not None else given[np.isin(given, names)]
        rows = rows if list(given) == list(order) else select_columns(rows, order)
    if vectorizer is None and reference is not None and is_frame(rows):
        rows = _with_numbers(rows, reference[N_REFERENCE_ROWS // 2])
    rows = _validate(estimator, rows, vectorizer, reset=False)
    return fill_gaps(rows, vectorizer, reference)


def column_kinds(estimator: Any, vectorizer: Any) -> dict[Any, str]:
    """Return how a fitted estimator reads each column; {} for a user's `vectorizer`."""
    if vectorizer is not None:
        return dict(getattr(vectorizer, "column_kinds_", {}))
    names = getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))
    return dict.fromkeys(names, "number")


def _records_as_frame(rows: Any) -> Any:
    return as_table(rows) if len(rows.shape) == 1 and is_table(rows) else rows


def _with_numbers(rows: Any, medians: np.ndarray) -> Any:
    """Read cells such as "1,200" and "tbd" in a table of which `fit` saw numbers."""
    if rows.shape[1] != len(medians) or has_numeric_dtype(rows, "biufc").all():
        return rows
    reader = NumberReader(list(table := as_table(rows)), medians, decimal_points=[])
    return pd.DataFrame(reader.numbers(table), columns=rows.columns)


def _validate(estimator: Any, rows: Any, vectorizer: Any, *, reset: bool) -> Any:
    if vectorizer is None:
        check_numeric(rows, "X")
        # The caller's `as_matrix` refuses any gap that cannot be filled.
        finite = True if reset else "allow-nan"
        return validate_data(
            estimator, rows, reset=reset, ensure_all_finite=finite, **MATRIX_FORMAT
        )
    check_vectorizer_input(vectorizer, rows, "X")
    if len(rows.shape) == 2:
        table = frame_as_pandas(rows)
        validate_data(estimator, table, reset=reset, skip_check_array=True)
    elif reset:
        vars(estimator).pop("n_features_in_", None)
        vars(estimator).pop("feature_names_in_", None)
    return rows


def reference_rows(
    rows: Any, kinds: Mapping[Any, str] | None = None, *, is_saved: bool = True
) -> Any:
    """Return rows whose cells are spread over each column's values.

    A mean would not do, as it may be no valid code or category. The result is an array
    if all columns are numeric, None for texts and sparse matrices, and otherwise a list
    of lists, with None for texts and identifiers. If it `is_saved`, it holds no value
    of a single row.
    """
    if sparse.issparse(rows) or not is_table(rows):
        return None
    table, given = as_table(rows), kinds or {}
    if len(table) > _MAX_ROWS:
        table = table.sample(_MAX_ROWS, random_state=0)
    stated = np.array([given.get(name) for name in table.columns.tolist()])
    is_numeric = has_numeric_dtype(table, "biuf") & (stated != "date")
    numeric, others = table.iloc[:, is_numeric], table.iloc[:, ~is_numeric]
    numbers = _typical_numbers(numeric.to_numpy(dtype=float, na_value=np.nan))
    numbers[:, stated[is_numeric] == "ignored"] = 0
    if is_numeric.all():
        return numbers
    reference = np.full((N_REFERENCE_ROWS, table.shape[1]), None)
    reference[:, is_numeric] = numbers
    for name, kind in infer_kinds(others, given).items():
        column, position = others[name], table.columns.get_loc(name)
        # Another vectorizer may need strings in their own format.
        converts = is_saved and (given or not any(isinstance(c, str) for c in column))
        if kind == "vector":
            mean = np.nanmean(read_vectors(column), axis=0)
            reference[:, position] = str(mean.tolist())
        elif kind in ("number", "date") and converts:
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
    matrix = as_matrix(rows, allow_gaps=True)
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
    if kind == "number":
        codes, cells = distinct_cells(column)
        numbers = np.append(as_numbers(cells, *number_format(cells)), np.nan)
        return _typical_numbers(numbers[codes, None])[:, 0].tolist()
    form, days = fit_dates(column)
    if form.zone is not None:
        days = read_days(column, form._replace(zone="UTC"))
    times = _typical_numbers(days[:, None] * 86_400)[:, 0].round().astype("M8[s]")
    return [f"{time}{'' if form.zone is None else '+00:00'}" for time in times]


def _typical_cells(column: pd.Series, min_rows: int) -> list[Any]:
    codes, cells = distinct_cells(column)
    counts = np.bincount(codes + 1)[codes + 1]
    known = np.flatnonzero((codes >= 0) & (counts >= min_rows))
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
