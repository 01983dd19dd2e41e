"""A 64-bit key for each row's content, whatever its position, index or container.

Journals hold these keys, so their definition is part of that format. A cell's code is
the float64 bits of a number, or a BLAKE2 hash of anything else as text, whatever its
spacing and Unicode form. A row's key is the sum of its cells' codes, each scrambled
with its column. Zeros add nothing, which makes sparse and dense rows agree.
"""

import json
import unicodedata
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skhet.active._rows import column_names, is_frame, is_table

_GAP = 0x7FF8000000000000
_LARGEST_EXACT = 2**53
_BLOCK_CELLS = 50_000


class RowIndex:
    """The keys of some rows, and the way back from a key to a position."""

    def __init__(self, rows: Any, keys: np.ndarray | None = None) -> None:
        self.keys = row_keys(rows) if keys is None else keys
        self.is_empty = self.keys == empty_key(rows)

    @cached_property
    def copies(self) -> np.ndarray:
        return copy_numbers(self.keys)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.keys, kind="stable")
        return order, self.keys[order]

    def find(self, key: int, copy: int) -> int | None:
        """Return the position of that copy of a row, or of its last one, or None."""
        order, keys = self._sorted
        start = keys.searchsorted(np.uint64(key), "left")
        stop = keys.searchsorted(np.uint64(key), "right")
        return int(order[min(start + copy, stop - 1)]) if stop > start else None

    def unlike(self, keys: np.ndarray) -> np.ndarray:
        """Return the mask of the rows that are not empty and have none of the keys."""
        return ~(self.is_empty | pd.Series(self.keys).isin(keys).to_numpy())


def row_keys(rows: Any) -> np.ndarray:
    """Return the keys of held rows. Equal rows have equal keys."""
    salts = _salts(rows)
    if sparse.issparse(rows):
        terms = _scramble(_codes(rows.data), salts[rows.indices])
        sums = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
        return np.diff(sums[rows.indptr])
    if isinstance(rows, np.ndarray):
        cells = rows.reshape(len(rows), len(salts))
        keys, step = (
            np.empty(len(rows), np.uint64),
            1 + _BLOCK_CELLS // (len(salts) + 1),
        )
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            keys[block] = _scramble(_codes(cells[block]), salts).sum(axis=1)
        return keys
    keys = np.zeros(len(rows), np.uint64)
    for column, salt in zip(_columns(rows), salts, strict=True):
        keys += _scramble(_codes(column), salt)
    return keys


def empty_key(rows: Any) -> np.uint64:
    """Return the key of an empty text, or of a row that has only gaps."""
    salts = _salts(rows)
    return _scramble(np.full_like(salts, _GAP), salts).sum()


def copy_numbers(keys: np.ndarray) -> np.ndarray:
    """Number the rows of each key 0, 1, 2, ... in their order."""
    return pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()


def _salts(rows: Any) -> np.ndarray:
    """A column is known by its name if it has one, so that columns may be reordered."""
    width = int(np.prod(rows.shape[1:])) if is_table(rows) else 1
    salts = np.arange(1, width + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for position, name in enumerate(column_names(rows) if is_frame(rows) else []):
        if isinstance(name, str):
            salts[position] = _hash(name)
    return salts


def _columns(rows: Any) -> list[np.ndarray]:
    if isinstance(rows, pd.DataFrame):
        columns = [column for _, column in rows.items()]
    elif is_frame(rows):
        columns = [
            column.to_numpy() if column.dtype.is_float() else column.to_list()
            for column in nw.from_native(rows).iter_columns()
        ]
    else:
        columns = [rows]
    return [
        np.asarray(column)
        if isinstance(dtype := getattr(column, "dtype", None), np.dtype)
        and dtype.kind in "biuf"
        else np.fromiter(column, dtype=object, count=len(column))
        for column in columns
    ]


def _codes(cells: np.ndarray) -> np.ndarray:
    kind = cells.dtype.kind
    if kind in "bf" or (kind in "iu" and (abs(cells * 1.0) < _LARGEST_EXACT).all()):
        numbers = cells.astype(np.float64) + 0.0  # which turns -0.0 into 0.0
        return np.where(np.isnan(numbers), np.uint64(_GAP), numbers.view(np.uint64))
    codes = np.fromiter(map(_code, cells.flat), dtype=np.uint64, count=cells.size)
    return codes.reshape(cells.shape)


def _code(cell: Any) -> int:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="surrogateescape")
    if isinstance(cell, str):
        text = unicodedata.normalize("NFC", " ".join(cell.split()))
        return _hash(text) if text else _GAP
    if isinstance(cell, list | tuple | dict | np.ndarray):
        return _hash(json.dumps(_plain(cell), default=str))
    if pd.isna(cell) is True:
        return _GAP
    if isinstance(cell, Integral) and abs(int(cell)) > _LARGEST_EXACT:
        return _hash(str(cell))
    if isinstance(cell, Real | np.bool_):
        return int(np.float64(float(cell) + 0.0).view(np.uint64))
    if isinstance(cell, datetime | np.datetime64):
        moment = pd.Timestamp(cell)
        return _hash((moment.tz_convert("UTC") if moment.tz else moment).isoformat())
    return _hash(str(cell))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return sorted(
            [str(name), json.dumps(_plain(part), default=str)]
            for name, part in value.items()
        )
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _hash(text: str) -> int:
    digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _scramble(codes: np.ndarray, salts: Any) -> np.ndarray:
    """Apply the finaliser of SplitMix64 to the salted codes that are not zero."""
    mixed = codes ^ salts
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    mixed[codes == 0] = 0
    return mixed
