"""Rows of any container as one table, and the kind of each of its columns."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from skhet._exceptions import warn
from skhet.data._rows import frame_as_pandas, frame_of_cells, is_frame
from skhet.preparation._cells import (
    TRUTH,
    as_numbers,
    as_vector,
    category_key,
    category_name,
    distinct_cells,
    is_date,
    read_texts,
    sample_positions,
    shared_unit,
    unit_of,
)
from skhet.preparation._text import UNSPACED_LETTER

# The name of the one column of a plain list of texts.
TEXT_COLUMN = "text"
# More values than this are read as texts, whose matrix is sparse.
MAX_CATEGORIES = 500
# Identifiers have at least this many distinct values for each row.
_DISTINCT = 0.9

_NUMERIC_CELLS = {"integer", "floating", "mixed-integer-float", "boolean", "complex"}
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|key)|index|unnamed: 0)|.*[a-z]I[dD]")
# Under these names, which may also be quantities, codes are ignored with no warning.
_CODE_NAME = re.compile(
    r"(.*[\W_])?(ref(erence)?|[ug]uid|code|number|no|nr|sku|isbn|iban|serial|hash"
    r"|e?mail|phone|ur[il]|link|path|(file|user)(name)?)",
    re.IGNORECASE,
)
_CODE = re.compile(r"\S*[\d@]\S*")
_DIGIT, _LEADING_ZERO = re.compile(r"\d"), re.compile(r"0\d+")


def needs_vectorizer(rows: Any) -> bool:
    """Tell whether `rows` hold anything but numbers, or have gaps or identifiers."""
    if sparse.issparse(rows):
        return False
    if is_frame(rows):
        table = as_table(rows)
        named = [name for name in table.columns if _names_identifier(name)]
        if named and len(table) and "ignored" in infer_kinds(table[named], {}).values():
            return True
        others = table.iloc[:, ~has_numeric_dtype(table, "biufc")]
        return bool(table.isna().to_numpy().any()) or any(
            column.dtype != object or needs_vectorizer(column.to_numpy()[:, None])
            for _, column in others.items()
        )
    cells = _as_array(rows)
    if cells.dtype == object and infer_dtype(cells.ravel()) not in _NUMERIC_CELLS:
        return cells.size > 0 and cells.ndim in (1, 2)
    gaps = cells.dtype.kind in "fO" and pd.isna(cells)
    has_gaps = np.any(gaps) if cells.ndim == 2 else np.all(gaps)
    return cells.dtype.kind in "MmUST" or bool(has_gaps)


def has_numeric_dtype(table: pd.DataFrame, kinds: str = "iuf") -> np.ndarray:
    return np.array([dtype.kind in kinds for dtype in table.dtypes], dtype=bool)


def is_table(rows: Any) -> bool:
    """Tell rows that have columns, or are dicts, from a plain sequence of texts."""
    if is_frame(rows):
        return True
    cells = _as_array(rows)
    return cells.ndim != 1 or (cells.size > 0 and isinstance(cells[0], Mapping))


def as_table(rows: Any) -> pd.DataFrame:
    """Return `rows` as a frame whose columns are all strings, or else positions."""
    table = frame_as_pandas(rows) if is_frame(rows) else _frame_of(_as_array(rows))
    given = table.columns.tolist()
    if not any(isinstance(name, str | tuple) for name in given):
        return table.set_axis(range(len(given)), axis=1)
    names = list(map(str, given))
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise ValueError(f"Several columns are named {repeated[0]!r}. Rename them.")
    return table if names == given else table.set_axis(names, axis=1)


def column_texts(rows: Any, positions: Collection[int]) -> dict[int, list[str]]:
    """Return the strings of these columns. Plain texts are column 0."""
    if not positions or not is_table(rows):
        return {i: read_texts(rows) for i in positions}
    table = as_table(rows)
    return {i: read_texts(table.iloc[:, i]) for i in positions}


def _as_array(rows: Any) -> np.ndarray:
    # NumPy would pad every text to the longest, and turn numbers beside it to strings.
    return np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)


def _frame_of(cells: np.ndarray) -> pd.DataFrame:
    if cells.dtype.kind in "UST":
        cells = cells.astype(object)
    if cells.ndim == 2:
        return frame_of_cells(cells)
    if cells.ndim != 1:
        raise ValueError(f"Expected texts or a table; got {cells.ndim} dimensions.")
    if is_table(cells):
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
    are_useful = _are_measures(values, numeric.columns)
    kinds = dict.fromkeys(numeric.columns, "ignored")
    kinds |= dict.fromkeys(numeric.columns[are_useful], "number")
    return {
        name: given.get(name) or kinds.get(name) or _infer_kind(table[name])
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
            varies[i] &= not (is_whole and len(set(known)) >= _DISTINCT * len(known))
    return varies


def _names_identifier(name: Any) -> bool:
    return isinstance(name, str) and _IDENTIFIER_NAME.fullmatch(name) is not None


def _infer_kind(column: pd.Series) -> str:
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
    if seen and all(str(cell).lower() in TRUTH for cell in seen):
        return "boolean"
    are_distinct = len(cells) > 1 and len(cells) >= _DISTINCT * counts.sum()
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    # Parquet and Stata files give this dtype to any strings, identifiers included.
    if is_categorical and len(cells) <= MAX_CATEGORIES and not are_distinct:
        return "category"
    if not seen:  # "none" and "unknown" may be all that a column says
        return "category" if len(set(map(category_key, cells))) > 1 else "ignored"
    name = column.name if are_distinct else None  # only then may it be an identifier
    kind = None if is_categorical else _kind_of_values(seen, weights, name)
    return kind or _kind_of_strings([category_name(cell) for cell in seen], counts)


def _holds_vectors(column: pd.Series) -> bool:
    """Tell embeddings from lists of words, or of any number of identifiers."""
    known = column[:: len(column) // 100 + 1].dropna()
    vectors = [vector for vector in map(as_vector, known) if vector is not None]
    if 2 * len(vectors) <= len(known):
        return False
    return len(set(map(len, vectors))) == 1 or any((v % 1).any() for v in vectors)


def _kind_of_values(cells: list[Any], counts: np.ndarray, name: Any) -> str | None:
    """Return the kind of distinct cells that are dates or numbers, or else None."""
    # Ignore a few phrases such as "on request", however many rows have them.
    is_phrase = [isinstance(c, str) and not _DIGIT.search(c) for c in cells]
    kept = np.flatnonzero(np.logical_not(is_phrase))
    if len(kept) >= max(5, 3 * (len(cells) - len(kept))):
        cells, counts = [cells[i] for i in kept], counts[kept]

    def are_most(mask: Any) -> bool:
        return np.average(mask, weights=counts) >= 0.9 and np.mean(mask) >= 0.5

    if are_most([is_date(cell) for cell in cells]):
        return "date" if counts.sum() > 1 else "ignored"
    numbers = as_numbers(cells, shared_unit(cells), ".")
    # A postcode is not a quantity.
    is_code = any(isinstance(c, str) and _LEADING_ZERO.fullmatch(c) for c in cells)
    if is_code or not are_most(~np.isnan(numbers)):
        return None
    is_doubtful = name is not None and len(cells) > 1
    if is_doubtful and not _are_measures(numbers[:, None], [name])[0]:
        return "ignored"
    return "number" if counts.sum() > 1 else "ignored"


def _kind_of_strings(strings: list[str], counts: np.ndarray) -> str:
    """Texts are long or seldom repeat; categories repeat; identifiers never do."""
    n_words = np.mean(
        [len(s.split()) + len(UNSPACED_LETTER.findall(s)) / 2 for s in strings]
    )
    distinct_share = len(counts) / counts.sum()
    if n_words >= 5 or (n_words >= 2 and (distinct_share > 0.5 or len(counts) > 100)):
        return "text"
    if distinct_share >= _DISTINCT and len(counts) > 2:
        are_codes = np.mean([_CODE.fullmatch(s) is not None for s in strings]) > 0.5
        return "ignored" if are_codes else "text"
    return "category" if len(counts) <= MAX_CATEGORIES else "text"


def warn_of_lost_columns(table: pd.DataFrame, kinds: Mapping[Any, str]) -> None:
    """Name the columns whose inferred kind may throw information away."""
    for name in table.columns[~has_numeric_dtype(table)].tolist():
        if _names_identifier(name) or _CODE_NAME.fullmatch(str(name)):
            continue
        if kinds[name] == "ignored":
            cells = distinct_cells(table[name])[1]
            if len(sample_positions(cells)) > 1:
                warn(
                    f"Column {name!r} is ignored, as its cells look like identifiers: "
                    f"{cells[:3]}. If they are quantities or dates, convert them, as "
                    "with pandas.to_numeric or to_datetime. If not, drop the column, "
                    "or name its kind in column_kinds."
                )
        elif kinds[name] == "text":
            cells = distinct_cells(table[name].iloc[:: len(table) // 1000 + 1])[1]
            have_units = [unit_of(cells[i]) != "" for i in sample_positions(cells)]
            if have_units and np.mean(have_units) >= 0.9:
                warn(
                    f"Column {name!r} is read as text, as its numbers have different "
                    f"units: {cells[:3]}. Convert them to one unit."
                )


def dummy_columns(table: pd.DataFrame, kinds: Mapping[Any, str]) -> set[Any]:
    """Return the booleans that together are one category, as from `pd.get_dummies`."""
    names = [c for c in kinds if kinds[c] == "boolean" and table[c].dtype == np.bool_]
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
