"""Journals of version 1, which knew a row by one key of all its columns.

A cell's code is the float64 bits of a number, or a BLAKE2 hash of anything else as
text, whatever its spacing and Unicode form. A row's key is the sum of its cells' codes,
each scrambled with its column. Zeros add nothing, so sparse and dense rows agree.
"""

import json
import stat
import unicodedata
from datetime import datetime
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from skhet.active._identity import column_salts, sum_cells
from skhet.active._rows import column_names

_GAP = 0x7FF8000000000000
_LARGEST_EXACT = 2**53


def upgrade_version_1(connection: Any, schema: list[str], path: Any) -> None:
    """Rebuild the tables, inside the caller's transaction.

    A row keeps its old key, with no layout, until a learner that holds it finds it.
    """
    for statement in [
        "DROP VIEW IF EXISTS answers",
        "ALTER TABLE events RENAME TO old",
        *schema,
        """INSERT INTO rows (content, row_key, position, copy, n_copies)
            SELECT max(content), row_key, max(position), copy, 1 FROM old
            WHERE row_key IS NOT NULL GROUP BY row_key, copy""",
        """INSERT INTO events
            SELECT old.id, time, action, old.position, label, batch, step, NULL, '',
                rows.id
            FROM old LEFT JOIN rows USING (row_key, copy)""",
        "DROP TABLE old",
    ]:
        connection.execute(statement)
    # Those who shared the file have let others write to it. Reading was the default.
    if not path.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        path.chmod(0o600)


def find_version_1_rows(rows: Any, records: list[Any]) -> list[int | None]:
    """Return the position of each record's copy of a row, or of its last one."""
    salts = column_salts(rows)
    # A column is known by its name if it has one, so that columns may be reordered.
    for position, name in enumerate(column_names(rows)):
        if isinstance(name, str):
            salts[position] = _hash(name)
    keys = sum_cells(rows, _codes, salts)
    found = [np.flatnonzero(keys == np.uint64(int(r.key, 16))) for r in records]
    return [
        int(copies[min(record.copy, copies.size - 1)]) if copies.size else None
        for record, copies in zip(records, found, strict=True)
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
