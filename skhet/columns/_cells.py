"""What all kinds of column need of their cells: distinct values, gaps and outliers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype

from skhet._exceptions import InputError, warn
from skhet.data._spelling import is_gap_mark, is_gap_word, whole_characters

# Whatever users have put into their table.
Cell: TypeAlias = Any

# The words of a boolean column, and the name of each one's category.
TRUTH = {"true": "True", "yes": "True", "false": "False", "no": "False"}
# A column with more values than this is read as text, whose matrix is sparse.
MAX_CATEGORIES = 500
# Identifiers have at least this many distinct values for each row.
DISTINCT_SHARE = 0.9
NAME_ANOTHER_KIND = "Or name another kind in column_kinds."

_MAX_SAMPLE_CELLS = 1000
_MAX_GAP_MARK_LENGTH = 30


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, and the facts about them by which its kind is recognised."""

    cells: pd.Series

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, list[Cell]]:
        return distinct_cells(self.cells)

    @property
    def distinct(self) -> list[Cell]:
        """Each different cell, without the gaps."""
        return self._factorized[1]

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows of each distinct cell."""
        codes = self._factorized[0]
        return np.bincount(codes[codes >= 0], minlength=len(self.distinct))

    @cached_property
    def _sample_positions(self) -> list[int]:
        return sample_positions(self.distinct)

    @property
    def sample(self) -> list[Cell]:
        """A bounded sample of the distinct cells, without marks such as "n/a"."""
        return [self.distinct[i] for i in self._sample_positions]

    @property
    def sample_counts(self) -> np.ndarray:
        """The number of rows of each cell of the sample."""
        return self.counts[self._sample_positions]

    @property
    def is_constant(self) -> bool:
        """Whether all rows hold the same. A gap differs from any value."""
        codes = self._factorized[0]
        return bool((codes == codes[0]).all())

    @property
    def seldom_repeats(self) -> bool:
        """Whether nearly every row has a value of its own, as identifiers do."""
        n_distinct = len(self.distinct)
        return n_distinct > 1 and n_distinct >= DISTINCT_SHARE * self.counts.sum()

    @property
    def has_categorical_dtype(self) -> bool:
        return isinstance(self.cells.dtype, pd.CategoricalDtype)

    @cached_property
    def value_sample(self) -> tuple[list[Cell], np.ndarray]:
        """The sample and its counts, less a few phrases such as "on request"."""
        sample = self.sample
        kept = [i for i, cell in enumerate(sample) if not _is_phrase(cell)]
        n_phrases = len(sample) - len(kept)
        if len(kept) < max(5, 3 * n_phrases):
            return sample, self.sample_counts
        return [sample[i] for i in kept], self.sample_counts[kept]

    def are_most(self, is_so: ArrayLike) -> bool:
        """Tell whether a mask of `value_sample` covers most rows and most values."""
        is_so = np.asarray(is_so)
        counts = self.value_sample[1]
        if not is_so.size:
            return False
        return bool(np.average(is_so, weights=counts) >= 0.9 and is_so.mean() >= 0.5)


def _is_phrase(cell: Cell) -> bool:
    return isinstance(cell, str) and not any(map(str.isdecimal, cell))


def distinct_cells(cells: pd.Series) -> tuple[np.ndarray, list[Cell]]:
    """Return each row's position among the distinct cells, and those cells.

    A gap has the position -1.
    """
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(cells)
        return codes, list(distinct)
    objects = cells.to_numpy(dtype=object)
    make_plain: Callable[[Cell], Cell] = plain_cell
    if infer_dtype(objects) == "string":
        # A column of categories has few values, so each is made plain only once. pandas
        # cannot find them first, as it takes all strings with half an emoji for one.
        make_plain = cache(plain_cell)
    codes, distinct = pd.factorize(np.fromiter(map(make_plain, objects), dtype=object))
    return codes, list(distinct)


def plain_cell(cell: Cell) -> Cell:
    """Return bytes and collections as a string, and a blank string as None."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    elif isinstance(cell, dict):
        cell = ", ".join(map(str, cell.values()))
    elif isinstance(cell, list | tuple | set | np.ndarray):
        cell = ", ".join(map(str, cell))
    if not isinstance(cell, str):
        return cell
    return whole_characters(cell).strip() or None


def is_gap(cell: Cell) -> bool:
    """Tell whether a string among numbers or dates only says that there is none."""
    if not isinstance(cell, str):
        return False
    if len(cell) > _MAX_GAP_MARK_LENGTH or cell[-1:].isdigit():
        return False
    return is_gap_mark(cell) or is_gap_word(cell)


def sample_positions(cells: list[Cell]) -> list[int]:
    """Return the positions of an even sample of the cells, without marks of a gap."""
    step = len(cells) // _MAX_SAMPLE_CELLS + 1
    return [i for i in range(0, len(cells), step) if not is_gap(cells[i])]


def read_texts(cells: ArrayLike) -> list[str]:
    """Return a string for each cell. A gap is an empty one."""
    objects = np.asarray(cells, dtype=object)
    return [
        whole_characters(cell) if type(cell) is str else str(plain_cell(cell) or "")
        for cell in np.where(pd.isna(objects), "", objects)
    ]


def read_values(
    cells: pd.Series, convert: Callable[[list[Cell]], np.ndarray], what: str
) -> np.ndarray:
    """Return each row's float, or NaN, and report the cells that cannot be read.

    `convert` takes the distinct cells. `what` they are read as is for messages.
    """
    codes, distinct = distinct_cells(cells)
    values = np.asarray(convert(distinct), dtype=float)
    unread = np.flatnonzero(np.isnan(values))
    strays = [distinct[i] for i in unread if not is_gap(distinct[i])]
    if strays:
        n_read = len(distinct) - len(unread)
        # A few strays are typing errors. More mean that the column is of another kind.
        n_allowed = max(3, n_read) if n_read else 1
        fact = f"Column {cells.name!r} is read as {what}"
        if len(strays) > n_allowed:
            raise InputError(
                f"{fact}, but most are not, such as {strays[:3]}. Correct them.",
                in_python=NAME_ANOTHER_KIND,
            )
        warn(
            f"{fact}, so cells such as {strays[:3]} count as gaps. Correct them.",
            in_python=NAME_ANOTHER_KIND,
        )
    # The last entry is for the gaps' code, -1.
    return np.append(values, np.nan)[codes]


def without_outliers(values: np.ndarray) -> np.ndarray:
    """Put NaN for cells such as 999999, which lie ten spreads outside their column."""
    ordered = np.sort(values, axis=0)  # gaps come last
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    n_skipped = np.where(n_known >= 10, np.maximum(n_known // 10, 1), 0)
    ranks = np.array([n_skipped, np.maximum(n_known - 1 - n_skipped, 0)])
    low, high = np.take_along_axis(ordered, ranks, axis=0)
    reach = np.where(high > low, 10 * (high - low), np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)


def robust_means(values: np.ndarray) -> np.ndarray:
    """Return each column's mean without its gaps and outliers, or 0 if it is empty."""
    values = without_outliers(values)
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.maximum(n_known, 1)


def with_gaps_filled(values: np.ndarray, fillers: np.ndarray) -> np.ndarray:
    """Put each column's filler in place of its NaN."""
    return np.where(np.isnan(values), fillers, values)
