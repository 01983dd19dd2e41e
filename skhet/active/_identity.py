"""Codes of cells, and the keys that tell which rows are copies of each other.

A cell's code has 64 bits: those of a number, or a BLAKE2 hash of a text in one case and
spacing. A *key* sums a row's codes. *Portable* codes also outlast a trip through CSV or
a spreadsheet. The journal holds those, so their definition is part of its format.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache, partial
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from skhet.active._rows import cell_columns, column_names, has_columns, in_columns
from skhet.active._types import HeldRows
from skhet.data._pictures import UnreadablePictureError, is_pil_image, picture_digest
from skhet.data._rows import count_rows, is_frame, take_rows

GAP = 0x7FF8000000000000
# A spreadsheet keeps 15 digits.
_LARGEST_EXACT = 10**15
_BLOCK_CELLS = 50_000
# The journal knows a wider matrix by whole rows, and not by their cells.
_MAX_CELLS = 200
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([t ]\d\d:[\d:.]+ ?(z|utc|[+-][\d:]+)?)?")
# What pandas reads as a gap or a truth value.
_WORDS = {"true": 1, "false": 0} | dict.fromkeys(
    ["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"]
)


class RowIndex:
    """The keys of some rows. The columns at the positions `ignored` do not count."""

    def __init__(
        self,
        rows: HeldRows,
        ignored: Sequence[int] = (),
        earlier: "RowIndex | None" = None,
    ) -> None:
        """An `earlier` index of the first rows may spare computing their keys."""
        self.rows = rows
        self.ignored = tuple(ignored)
        self.table = in_columns(rows)
        cells = self.table if ignored else rows
        self.keys: np.ndarray
        if earlier and earlier.ignored == self.ignored and cells is rows:
            added = take_rows(rows, np.arange(len(earlier), count_rows(rows)))
            self.keys = np.concatenate([earlier.keys, row_keys(added, ignored)])
        else:
            self.keys = row_keys(cells, ignored)
        salts = np.delete(column_salts(cells), self.ignored)
        self.is_empty = self.keys == _scramble(np.full_like(salts, GAP), salts).sum()

    def __len__(self) -> int:
        return len(self.keys)

    def keys_with(
        self, codes: Callable[[np.ndarray], np.ndarray], salt_of: Callable[[str], int]
    ) -> np.ndarray:
        """Return each row's key, for other codes of cells and salts of names."""
        salts = column_salts(self.rows)
        for position, name in enumerate(column_names(self.rows)):
            if isinstance(name, str):
                salts[position] = salt_of(name)
        return sum_cells(self.rows, codes, salts)

    def without(
        self, positions: np.ndarray, keys: Sequence[int] | np.ndarray
    ) -> np.ndarray:
        """Return the `positions` whose rows are not empty and have none of the keys."""
        has_key = pd.Series(self.keys[positions]).isin(np.asarray(keys, np.uint64))
        return positions[~(self.is_empty[positions] | has_key.to_numpy())]

    def distinct(self, positions: np.ndarray) -> np.ndarray:
        """Return the first of each row's copies among `positions`."""
        return positions[~pd.Series(self.keys[positions]).duplicated().to_numpy()]

    def copies(self, position: int, among: np.ndarray) -> list[int]:
        """Return those of the positions `among` whose rows equal this one."""
        return among[self.keys[among] == self.keys[position]].tolist()


def row_keys(
    rows: HeldRows, ignored: Sequence[int] = (), portable: bool = False
) -> np.ndarray:
    """Return the keys of rows."""
    return sum_cells(
        rows, partial(_codes, portable=portable), column_salts(rows), ignored
    )


def sum_cells(
    rows: HeldRows,
    codes: Callable[[np.ndarray], np.ndarray],
    salts: np.ndarray,
    ignored: Sequence[int] = (),
) -> np.ndarray:
    """Sum each row's scrambled `codes`. Zeros add nothing, as in a sparse matrix."""
    if sparse.issparse(rows):
        terms = _scramble(codes(rows.data), salts[rows.indices])
        sums = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
        return np.diff(sums[rows.indptr])
    keys = np.zeros(len(rows), np.uint64)
    if isinstance(rows, np.ndarray) and len(rows) and not ignored:
        cells = rows.reshape(len(rows), len(salts))
        for block in gen_batches(len(rows), 1 + _BLOCK_CELLS // (len(salts) + 1)):
            keys[block] = _scramble(codes(cells[block]), salts).sum(axis=1)
        return keys
    for position, column in enumerate(cell_columns(rows)):
        if position not in ignored:
            keys += _scramble(codes(column), salts[position])
    return keys


def portable_codes(rows: HeldRows) -> tuple[list[str | None], np.ndarray]:
    """Return the columns' names, which may be None, and a code for each cell."""
    is_matrix = has_columns(rows) and not is_frame(rows) and rows.dtype.kind in "biuf"
    if is_matrix and len(column_salts(rows)) > _MAX_CELLS:
        return [None], row_keys(rows, portable=True)[:, None]
    columns = cell_columns(rows.toarray() if sparse.issparse(rows) else rows)
    codes = [_codes(column, portable=True) for column in columns]
    given = column_names(rows) or [None] * len(columns)
    names = [
        name.strip().casefold() if isinstance(name, str) else None for name in given
    ]
    if len(set(names)) < len(names):
        names = [None] * len(names)
    return names, np.column_stack(codes)


def id_codes(rows: HeldRows, position: int) -> np.ndarray:
    """Return the portable codes of a column of identifiers, in which case counts."""
    return _codes(cell_columns(rows)[position], portable=True, keeps_case=True)


def _codes(cells: np.ndarray, portable: bool, keeps_case: bool = False) -> np.ndarray:
    """Return the 64-bit code of each cell."""
    kind = cells.dtype.kind
    if kind in "bf" or (kind in "iu" and (abs(cells * 1.0) < _LARGEST_EXACT).all()):
        return _number_codes(cells.astype(np.float64), portable)
    plain = partial(_plain, portable=portable, keeps_case=keeps_case)
    plain_text = cache(plain)
    values = [(plain_text if isinstance(c, str) else plain)(c) for c in cells.flat]
    is_text = np.array([isinstance(value, bytes) for value in values], dtype=bool)
    numbers = np.array([0.0 if isinstance(v, bytes) else v for v in values])
    codes = _number_codes(numbers, portable)
    digests = b"".join(value for value in values if isinstance(value, bytes))
    codes[is_text] = np.frombuffer(digests, "<u8")
    return codes.reshape(cells.shape)


def _number_codes(numbers: np.ndarray, portable: bool) -> np.ndarray:
    if portable:
        is_exact = (numbers == numbers.round()) & (abs(numbers) < _LARGEST_EXACT)
        with np.errstate(over="ignore"):
            numbers = np.where(is_exact, numbers, numbers.astype(np.float32))
    numbers = numbers + 0.0  # which turns -0.0 into 0.0
    return np.where(np.isnan(numbers), np.uint64(GAP), numbers.view(np.uint64))


def _plain(cell: Any, *, portable: bool, keeps_case: bool) -> float | bytes:
    """Return a cell as a number, NaN for a gap, or the digest of its text."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="surrogateescape")
    if isinstance(cell, str):
        # Excel's files spell a carriage return so.
        text = unicodedata.normalize(
            "NFC", " ".join(cell.replace("_x000D_", " ").split())
        )
        cell = _parsed(text) if portable else text
    if isinstance(cell, str):
        if not cell:
            return np.nan
        return _text_digest(cell if keeps_case else cell.casefold())
    if isinstance(cell, list | tuple | dict | np.ndarray):
        return _text_digest(json.dumps(_nested(cell), default=str).casefold())
    if is_pil_image(cell):
        with suppress(UnreadablePictureError):  # the classifier names its row
            return picture_digest(cell)[:8]
    if pd.isna(cell) is True:
        return np.nan
    if isinstance(cell, Integral) and abs(int(cell)) >= _LARGEST_EXACT:
        return _text_digest(str(cell))
    if isinstance(cell, Real | Decimal | np.bool_):
        return float(cell)
    if isinstance(cell, date | np.datetime64):
        moment = pd.Timestamp(cell)
        moment = moment.tz_convert(None) if moment.tz else moment
        return _text_digest((moment.round("s") if portable else moment).isoformat())
    return _text_digest(str(cell).casefold())


def _parsed(text: str) -> Any:
    """Return the number, date or gap that a text spells, or else the text."""
    lower = text.lower()
    with suppress(ValueError):
        if _NUMBER.fullmatch(lower):
            return int(text) if text.lstrip("+-").isdigit() else float(text)
        if _ISO_DATE.fullmatch(lower):
            return pd.Timestamp(text.upper())
    return _WORDS.get(lower, text)


def _nested(value: Any) -> Any:
    """Return a nested cell as plain lists and sorted dicts, for JSON."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(name): _nested(value[name]) for name in sorted(value, key=str)}
    return list(map(_nested, value)) if isinstance(value, list | tuple) else value


def _text_digest(text: str) -> bytes:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()


def short_codes(codes: np.ndarray, n_bits: int) -> np.ndarray:
    """Return a hash of `n_bits` bits of each code."""
    return _scramble(codes, np.uint64(1)) >> np.uint64(64 - n_bits)


def sum_codes(codes: np.ndarray) -> np.ndarray:
    """Return a key for each row of a matrix of codes."""
    return _scramble(codes, column_salts(codes)).sum(axis=1, dtype=np.uint64)


def column_salts(rows: HeldRows) -> np.ndarray:
    """Return a constant for each column, so that a cell's column affects the key."""
    width = int(np.prod(rows.shape[1:])) if has_columns(rows) else 1
    return np.arange(1, width + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def _scramble(codes: np.ndarray, salts: np.ndarray | np.uint64) -> np.ndarray:
    """Apply the finaliser of SplitMix64 to the salted codes that are not zero."""
    mixed = codes ^ salts
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    mixed[codes == 0] = 0
    return mixed
