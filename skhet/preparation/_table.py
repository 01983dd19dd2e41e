"""Rows of any container as one table, and the kind of each of its columns."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skhet._exceptions import warn
from skhet.data._rows import frame_as_pandas, frame_of_cells, is_frame
from skhet.preparation._cells import (
    as_numbers,
    as_vector,
    category_key,
    category_name,
    distinct_cells,
    is_date,
    is_truth_value,
    sample_positions,
    shared_unit,
    unit_of,
)
from skhet.preparation._text import UNSPACED_LETTER

# The name of the one column of a plain list of texts.
TEXT_COLUMN = "text"
# More values than this are read as texts, whose matrix is sparse.
MAX_CATEGORIES = 500

_NUMERIC_CELLS = {"integer", "floating", "mixed-integer-float", "boolean", "complex"}
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|key)|index|unnamed: 0)|.*[a-z]I[dD]")
# These may also name a quantity, so they only spare a column of codes its warning.
_CODE_NAME = re.compile(
    r"(.*[\W_])?(ref(erence)?|[ug]uid|code|number|no|nr|sku|isbn|iban|serial|hash"
    r"|e?mail|phone|ur[il]|link|path|(file|user)(name)?)",
    re.IGNORECASE,
)
_CODE = re.compile(r"\S*[\d@]\S*")
_LEADING_ZERO = re.compile(r"0\d+")


def needs_vectorizer(rows: Any) -> bool:
    """Tell whether `rows` hold anything but numbers, or have gaps or identifiers."""
    if sparse.issparse(rows):
        return False
    if not is_frame(rows):
        cells = _as_array(rows)
        if cells.dtype.kind == "O":
            is_numeric = pd.api.types.infer_dtype(cells.ravel()) in _NUMERIC_CELLS
            if not is_numeric:
                return cells.size > 0 and cells.ndim in (1, 2)
        elif cells.dtype.kind in "MmUST":
            return True
        has_gaps = cells.dtype.kind in "fO" and pd.isna(cells)
        return bool(np.any(has_gaps) if cells.ndim == 2 else np.all(has_gaps))
    table = as_table(rows)
    named = [name for name in table.columns if _names_identifier(name)]
    if named and len(table) and "ignored" in infer_kinds(table[named], {}).values():
        return True
    others = table.iloc[:, ~has_numeric_dtype(table, "biufc")]
    return bool(table.isna().to_numpy().any()) or any(
        column.dtype != object or needs_vectorizer(column.to_numpy()[:, None])
        for _, column in others.items()
    )


def has_numeric_dtype(table: pd.DataFrame, kinds: str = "iuf") -> np.ndarray:
    return np.array([dtype.kind in kinds for dtype in table.dtypes], dtype=bool)


def is_table(rows: Any) -> bool:
    """Tell rows that have columns from a plain sequence of texts."""
    if is_frame(rows):
        return True
    cells = _as_array(rows)
    return cells.ndim != 1 or _holds_records(cells)


def as_table(rows: Any) -> pd.DataFrame:
    """Return `rows` as a frame whose columns are all strings, or else positions."""
    table = (
        frame_as_pandas(rows) if is_frame(rows) else _array_as_table(_as_array(rows))
    )
    if not any(isinstance(name, str | tuple) for name in table.columns):
        return table.set_axis(range(table.shape[1]), axis=1)
    names = [str(name) for name in table.columns]
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise ValueError(f"Several columns are named {repeated[0]!r}. Rename them.")
    return table if names == list(table.columns) else table.set_axis(names, axis=1)


def _holds_records(cells: np.ndarray) -> bool:
    return cells.size > 0 and isinstance(cells[0], Mapping)


def _as_array(rows: Any) -> np.ndarray:
    # NumPy would pad every text to the longest, and turn numbers beside it to strings.
    return np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)


def _array_as_table(cells: np.ndarray) -> pd.DataFrame:
    if cells.dtype.kind in "UST":
        cells = cells.astype(object)
    if cells.ndim == 2:
        return frame_of_cells(cells)
    if cells.ndim != 1:
        raise ValueError(f"Expected texts or a table; got {cells.ndim} dimensions.")
    if _holds_records(cells):
        return pd.DataFrame(list(cells))
    if any(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        raise ValueError(
            "The rows are lists of unequal lengths. Give each row the same columns, or "
            "join each row's words into one text."
        )
    return pd.DataFrame({TEXT_COLUMN: pd.Series(cells, dtype=object)})


def infer_kinds(table: pd.DataFrame, given: Mapping[Any, str]) -> dict[Any, str]:
    """Return how to read each column, unless `given` says so."""
    numeric = table.iloc[:, has_numeric_dtype(table)]
    # Together, as there may be tens of thousands.
    values = numeric.to_numpy(dtype=float, na_value=np.nan)
    kinds = {
        name: "number" if is_useful else "ignored"
        for name, is_useful in zip(
            numeric.columns, _are_measures(values, numeric.columns), strict=True
        )
    }
    return {
        name: given.get(name) or kinds.get(name) or _infer_kind(table[name], name)
        for name in table.columns.tolist()
    }


def _are_measures(values: np.ndarray, names: Any) -> np.ndarray:
    """Tell which numeric columns are neither constant, nor empty, nor identifiers."""
    # One filled cell teaches nothing, and the model would keep it as the mean.
    n_needed = 2 if len(values) > 2 else 1
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    varies = (values != values[0]).any(axis=0) & (n_known >= n_needed)
    for i, name in enumerate(names):
        # Only the name tells a row number from a year or a rank.
        if _names_identifier(name):
            known = values[~np.isnan(values[:, i]), i]
            is_whole = (known == known.round()).all()
            varies[i] &= not (is_whole and _seldom_repeat(len(set(known)), len(known)))
    return varies


def _names_identifier(name: Any) -> bool:
    return isinstance(name, str) and _IDENTIFIER_NAME.fullmatch(name) is not None


def _seldom_repeat(n_distinct: int, n_known: int) -> bool:
    return n_distinct >= 0.9 * n_known


def _infer_kind(column: pd.Series, name: Any) -> str:
    if column.dtype.kind == "M":
        return "date" if column.nunique() > 1 else "ignored"
    if _holds_vectors(column):
        return "vector"
    codes, cells = distinct_cells(column)
    if (codes == codes[0]).all():
        return "ignored"
    counts = np.bincount(codes[codes >= 0], minlength=len(cells))
    # A sample of the distinct cells decides, weighted by their rows.
    sample = sample_positions(cells)
    seen, weights = [cells[i] for i in sample], counts[sample]
    if seen and all(map(is_truth_value, seen)):
        return "boolean"
    are_distinct = len(cells) > 1 and _seldom_repeat(len(cells), counts.sum())
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    # Parquet and Stata files give this dtype to any strings, identifiers included.
    if is_categorical and len(cells) <= MAX_CATEGORIES and not are_distinct:
        return "category"
    if not seen:  # "none" and "unknown" may be all that a column says
        return "category" if len(set(map(category_key, cells))) > 1 else "ignored"
    if not is_categorical and (
        kind := _kind_of_values(seen, weights, name, are_distinct)
    ):
        return kind
    return _kind_of_strings([category_name(cell) for cell in seen], counts)


def _holds_vectors(column: pd.Series) -> bool:
    """Tell embeddings from lists of words, or of any number of identifiers."""
    known = column[:: len(column) // 100 + 1].dropna()
    vectors = [vector for vector in map(as_vector, known) if vector is not None]
    if 2 * len(vectors) <= len(known):
        return False
    return len(set(map(len, vectors))) == 1 or any((v % 1).any() for v in vectors)


def _kind_of_values(
    cells: list[Any], counts: np.ndarray, name: Any, are_distinct: bool
) -> str | None:
    """Return the kind of distinct cells that are dates or numbers, or else None."""
    # Ignore a few phrases such as "on request", however many rows have them.
    is_phrase = np.array(
        [isinstance(c, str) and not re.search(r"\d", c) for c in cells]
    )
    if len(cells) - is_phrase.sum() >= max(5, 3 * is_phrase.sum()):
        cells, counts = (
            [cells[i] for i in np.flatnonzero(~is_phrase)],
            counts[~is_phrase],
        )

    def are_most(mask: Any) -> bool:
        return np.average(mask, weights=counts) >= 0.9 and np.mean(mask) >= 0.5

    has_several_rows = counts.sum() > 1
    if are_most([is_date(cell) for cell in cells]):
        return "date" if has_several_rows else "ignored"
    numbers = as_numbers(cells, shared_unit(cells), ".")
    # A postcode is not a quantity.
    is_code = any(isinstance(c, str) and _LEADING_ZERO.fullmatch(c) for c in cells)
    if is_code or not are_most(~np.isnan(numbers)):
        return None
    is_identifier = are_distinct and len(cells) > 1
    if is_identifier and not _are_measures(numbers[:, None], [name])[0]:
        return "ignored"
    return "number" if has_several_rows else "ignored"


def _kind_of_strings(strings: list[str], counts: np.ndarray) -> str:
    """Texts are long or seldom repeat; categories repeat; identifiers never do."""
    n_words = np.mean(
        [len(s.split()) + len(UNSPACED_LETTER.findall(s)) / 2 for s in strings]
    )
    distinct_share = len(counts) / counts.sum()
    if n_words >= 5 or (n_words >= 2 and (distinct_share > 0.5 or len(counts) > 100)):
        return "text"
    if distinct_share >= 0.9 and len(counts) > 2:
        are_codes = np.mean([_CODE.fullmatch(s) is not None for s in strings]) > 0.5
        return "ignored" if are_codes else "text"
    return "category" if len(counts) <= MAX_CATEGORIES else "text"


def warn_of_lost_columns(table: pd.DataFrame, kinds: Mapping[Any, str]) -> None:
    """Name the columns that may say more than their kinds let them."""
    for name in table.columns[~has_numeric_dtype(table)].tolist():
        is_code = _names_identifier(name) or _CODE_NAME.fullmatch(str(name))
        if is_code or kinds[name] not in ("ignored", "text"):
            continue
        column = table[name]
        if kinds[name] == "ignored":
            cells = distinct_cells(column)[1]
            if len(sample_positions(cells)) < 2:
                continue
            fault = "is ignored, as its cells look like identifiers"
            cure = (
                "If they are quantities or dates, convert them, as with "
                "pandas.to_numeric or to_datetime. If not, drop the column, or name "
                "its kind in column_kinds."
            )
        else:
            cells = distinct_cells(column.iloc[:: len(column) // 1000 + 1])[1]
            units = [unit_of(cells[i]) for i in sample_positions(cells)]
            if not units or np.mean(np.array(units) != "") < 0.9:
                continue
            fault = "is read as text, as its numbers have different units"
            cure = "Convert them to one unit."
        warn(f"Column {name!r} {fault}: {cells[:3]}. {cure}")


def dummy_columns(table: pd.DataFrame, kinds: Mapping[Any, str]) -> set[Any]:
    """Return the booleans that together are one category, as from `pd.get_dummies`."""
    names = [
        name
        for name, dtype in table.dtypes.items()
        if dtype == np.bool_ and kinds[name] == "boolean"
    ]
    runs = one_hot_runs(sparse.csc_matrix(table[names].to_numpy(dtype=bool)))
    return {name for run in runs if run.stop - run.start > 2 for name in names[run]}


def one_hot_runs(indicators: Any) -> list[slice]:
    """Return the runs of CSC columns that exclude each other and cover most rows."""
    n_rows, n_columns = indicators.shape
    indicators.eliminate_zeros()
    ends, starts = indicators.indptr, [0]
    run_of_row = np.full(n_rows, -1)
    for column in range(n_columns):
        rows = indicators.indices[ends[column] : ends[column + 1]]
        if (run_of_row[rows] == starts[-1]).any():
            starts.append(column)
        run_of_row[rows] = starts[-1]
    runs = [
        slice(start, stop)
        for start, stop in zip(starts, [*starts[1:], n_columns], strict=True)
        if stop - start > 1 and 2 * (ends[stop] - ends[start]) > n_rows
    ]
    if n_rows >= 50:
        return runs
    # In a few texts, some words exclude each other by chance, but most do not.
    covered = sum(ends[run.stop] - ends[run.start] for run in runs)
    complete = [run for run in runs if ends[run.stop] - ends[run.start] == n_rows]
    return complete if 2 * covered > ends[-1] else []
