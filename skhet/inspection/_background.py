"""Which columns of a table are texts, and what is typical of the others."""

from typing import Any

import numpy as np
import pandas as pd

from skhet._exceptions import warn
from skhet._pipelines import unwrap
from skhet.data._rows import frame_columns, plain_frame, reads_texts
from skhet.preparation._cells import as_number, is_date, read_texts
from skhet.preparation._input import N_REFERENCE_ROWS, reference_rows
from skhet.preparation._table import as_table, infer_kinds, is_table
from skhet.preparation._vectorizer import first_steps, is_dropped


def describe_columns(
    estimator: Any, X: Any, background: Any
) -> tuple[np.ndarray, list[int]]:
    """Return reference rows for the columns of `X`, and the positions of its texts.

    The reference comes from the `background`, or else from what the estimator kept of
    its training rows, or else from `X` itself.
    """
    if not is_table(X):
        return np.full((1, 1), None), [0]
    table = as_table(X)
    names = table.columns.tolist()
    first = _first_step(estimator)
    steps = first_steps(getattr(first, "vectorizer_", None) or first, names)
    kinds = _column_kinds(first, steps, table)
    texts = [i for i, name in enumerate(names) if kinds[name] == "text"]

    if background is not None:
        rows = _with_columns(as_table(columns_as_read(estimator, background)), names)
        return np.array(
            reference_rows(rows, kinds, is_saved=False), dtype=object
        ), texts
    if (kept := getattr(first, "_reference_rows", None)) is not None:
        columns = getattr(first, "feature_names_in_", None)
        rows = as_table(
            pd.DataFrame(np.array(kept, object), columns=columns, dtype=object)
        )
        return _with_columns(rows, names).to_numpy(dtype=object), texts

    reference = np.array(reference_rows(table, kinds, is_saved=False), dtype=object)
    unknown = []
    for position, name in enumerate(names):
        if kinds[name] in ("text", "ignored"):
            continue
        if (values := _learnt_values(*steps[name])) is not None:
            reference[:, position] = values
        elif len(table) < N_REFERENCE_ROWS:
            unknown.append(name)
    if unknown:
        warn(
            f"The estimator keeps no typical value of the columns {unknown[:5]}, and X "
            "has too few rows to show one, so their contributions are missing or "
            "unreliable. Pass some training rows as background=.",
        )
    return reference, texts


def columns_as_read(estimator: Any, X: Any) -> Any:
    """Return a frame with the columns that an estimator of skhet reads from it."""
    first = _first_step(estimator)
    names = list(getattr(first, "column_kinds_", ()))
    if not (names and isinstance(names[0], str) and frame_columns(X) is not None):
        return X
    table = plain_frame(X, names)
    return table[shared] if (shared := [c for c in names if c in table.columns]) else X


def _first_step(estimator: Any) -> Any:
    parts = unwrap(estimator)
    return parts.steps[0] if parts.steps else parts.last_step


def _with_columns(rows: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    if isinstance(names[0], str) and isinstance(rows.columns[0], str):
        if absent := [name for name in names if name not in rows.columns]:
            raise ValueError(f"The background lacks these columns of X: {absent[:10]}.")
        return rows[names]
    if rows.shape[1] != len(names):
        raise ValueError(
            f"The background has {rows.shape[1]} columns, but X has {len(names)}."
        )
    return rows.set_axis(names, axis=1)


def _column_kinds(
    first: Any, steps: dict[Any, tuple[Any, int]], table: pd.DataFrame
) -> dict[Any, str]:
    """Ask the estimator where it can tell, since a few rows of `X` say little."""
    names = table.columns.tolist()
    if known := getattr(first, "column_kinds_", None):
        if not known.keys() & set(names):
            known = dict(zip(names, known.values(), strict=False))
        return {name: known.get(name, "ignored") for name in names}
    inferred = infer_kinds(table, {})
    kinds = {}
    for name in names:
        step = steps[name][0]
        if is_dropped(step):
            kinds[name] = "ignored"
        elif reads_texts(step) or (
            not hasattr(step, "categories_")
            and table[name].dtype.kind == "O"
            and _looks_like_text(table[name], inferred[name])
        ):
            kinds[name] = "text"
        else:
            kinds[name] = "category"
    return kinds


def _looks_like_text(column: pd.Series, inferred: str) -> bool:
    if inferred == "ignored":  # as every column of a single row is
        cell = column.iloc[0]
        is_value = is_date(cell) or not np.isnan(as_number(cell))
        return not is_value and len(read_texts(column[:1])[0].split()) >= 3
    return inferred == "text"


def _learnt_values(step: Any, position: int) -> Any:
    """Return what a scaler, an imputer or a category encoder knows of a column."""
    for attribute in ("mean_", "center_", "statistics_"):
        if (values := getattr(step, attribute, None)) is not None:
            return values[position]
    if hasattr(step, "data_range_"):
        return step.data_min_[position] + step.data_range_[position] / 2
    if hasattr(step, "categories_"):
        known = pd.Series(step.categories_[position]).dropna().to_numpy()
        shares = (np.arange(N_REFERENCE_ROWS) + 0.5) / N_REFERENCE_ROWS
        return known[(shares * len(known)).astype(int)] if len(known) else None
    return None
