"""Journals of versions 1 and 2. The first knew a row by one key of all its columns.

A cell's code is the float64 bits of a number, or a BLAKE2 hash of anything else as
text, whatever its spacing and Unicode form. A row's key is the sum of its cells' codes,
each scrambled with its column. Zeros add nothing, so sparse and dense rows agree.
"""

import json
import sqlite3
import stat
import unicodedata
from collections.abc import Callable
from datetime import datetime
from hashlib import blake2b
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

_GAP = 0x7FF8000000000000
_LARGEST_EXACT = 2**53
_TABLES = {1: ["events"], 2: ["events", "rows", "layouts", "claims", "task"]}
_COPIES = {
    1: [
        """INSERT INTO rows (content, row_key, position, copy, n_copies)
            SELECT max(content), row_key, max(position), copy, 1 FROM old_events
            WHERE row_key IS NOT NULL GROUP BY row_key, copy""",
        """INSERT INTO events
            SELECT old.id, time, action, old.position, label, batch, step, NULL, '',
                '', '', rows.id
            FROM old_events AS old LEFT JOIN rows USING (row_key, copy)""",
    ],
    2: [
        "INSERT INTO layouts SELECT * FROM old_layouts",
        "INSERT INTO rows SELECT *, NULL FROM old_rows",
        "INSERT INTO task SELECT * FROM old_task",
        """INSERT INTO events
            SELECT id, time, action, position, label, batch, step, annotator, owner,
                '', '', row
            FROM old_events""",
    ],
}
# An "audit" event's label was the number of rows held, and its frame those first rows.
# A saved learner's frames get the same names, so that its journal holds each once.
_ADD_FRAMES = """INSERT INTO events
    SELECT NULL, min(time), 'frame', NULL, '[' || label || ', []]', 'older frames',
        CAST(label AS INTEGER) AS n_rows, NULL, '', '', '', NULL
    FROM events WHERE action = 'audit' GROUP BY label ORDER BY n_rows"""


class KeyedRows(Protocol):
    """The rows that a learner holds."""

    def keys_with(
        self, codes: Callable[[np.ndarray], np.ndarray], salt_of: Callable[[str], int]
    ) -> np.ndarray:
        """Return each row's key, for these codes of cells and salts of names."""


def upgrade_journal(
    connection: sqlite3.Connection,
    version: int,
    schema: list[str],
    path: Path,
    scrub: Callable[[str], str],
) -> None:
    """Rebuild the tables, inside the caller's transaction, and `scrub` their texts.

    A row of version 1 keeps its key, with no layout, until a learner finds it.
    """
    tables = _TABLES[version]
    for statement in [
        "DROP VIEW IF EXISTS answers",
        *(f"ALTER TABLE {name} RENAME TO old_{name}" for name in tables),
        *schema,
        *_COPIES[version],
        *(f"DROP TABLE old_{name}" for name in tables),
        _ADD_FRAMES,
    ]:
        connection.execute(statement)
    connection.create_function("scrub", 1, scrub)
    connection.execute("UPDATE rows SET content = scrub(content) WHERE content > ''")
    # Those who shared the file have let others write to it. Reading was the default.
    if version == 1 and not path.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        path.chmod(0o600)


def find_older_frame(
    n_listed: int, n_held: int, have_moved: bool
) -> tuple[np.ndarray, int]:
    """Find the rows of an old frame, of which only the number was recorded.

    They are the first rows. Return each held row's place among them, or -1, and their
    number.
    """
    places = np.arange(n_held)
    is_known = n_held == n_listed or not have_moved
    return np.where(is_known & (places < n_listed), places, -1), n_listed


def find_older_rows(
    connection: sqlite3.Connection, after: int, rows: KeyedRows
) -> dict[int, int | None]:
    """Find the rows that still have no layout, and whose ids come `after` this one.

    Each id gets the position of its own copy of the row, or of the last copy, or None.
    """
    # A column is known by its name if it has one, so that columns may be reordered.
    keys = rows.keys_with(_version_1_codes, _hash)
    positions: dict[int, int | None] = {}
    for row, key, copy in connection.execute(
        "SELECT id, row_key, copy FROM rows "
        "WHERE layout IS NULL AND id > ? ORDER BY id",
        [after],
    ):
        copies = np.flatnonzero(keys == np.uint64(int(key, 16)))
        positions[row] = (
            int(copies[min(copy, copies.size - 1)]) if copies.size else None
        )
    return positions


def _version_1_codes(cells: np.ndarray) -> np.ndarray:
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
        return _hash(json.dumps(_as_json(cell), default=str))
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


def _as_json(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return sorted(
            [str(name), json.dumps(_as_json(part), default=str)]
            for name, part in value.items()
        )
    return list(map(_as_json, value)) if isinstance(value, list | tuple) else value


def _hash(text: str) -> int:
    digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")
