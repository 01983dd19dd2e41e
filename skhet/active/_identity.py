"""Which rows are copies of each other, and how a journal finds a row again.

Both work on a 64-bit code for each cell: the float64 bits of a number, or a BLAKE2 hash
of a text in one case and spacing. A *key* sums a row's codes, and tells copies. The
journal holds *loose* codes, which also outlast a trip through CSV or a spreadsheet;
their definition is part of its format.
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
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from skhet.active._rows import cell_columns, column_names, has_columns, in_columns
from skhet.active._types import HeldRows
from skhet.data._pictures import UnreadablePictureError, is_pil_image, picture_digest
from skhet.data._rows import count_rows, is_frame, take_rows

_GAP = 0x7FF8000000000000
# A spreadsheet keeps 15 digits.
_LARGEST_EXACT = 10**15
_BLOCK_CELLS = 50_000
# The journal knows a wider matrix by whole rows, and not by their cells.
_MAX_CELLS = 200
# Twelve bits of an ignored cell tell copies apart, and do not give the cell away.
_HINT_SHIFT = np.uint64(52)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([t ]\d\d:[\d:.]+ ?(z|utc|[+-][\d:]+)?)?")
_DIGITS = re.compile(r"[\d\s.,/:+%$€£-]+([AP]M)?")
# Columns with more values than this are no categories, however many rows there are.
_MAX_CATEGORIES = 100
_N_SAMPLED, _MIN_TEXT_LENGTH = 200, 12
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
        self.rows, self.ignored, self.table = rows, tuple(ignored), in_columns(rows)
        cells = self.table if ignored else rows
        self.keys: np.ndarray
        if earlier and earlier.ignored == self.ignored and cells is rows:
            added = take_rows(rows, np.arange(len(earlier), count_rows(rows)))
            self.keys = np.concatenate([earlier.keys, row_keys(added, ignored)])
        else:
            self.keys = row_keys(cells, ignored)
        salts = np.delete(column_salts(cells), self.ignored)
        self.is_empty = self.keys == _scramble(np.full_like(salts, _GAP), salts).sum()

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


class RowRecord(NamedTuple):
    """What a journal keeps of a row."""

    columns: str  # JSON: the name and the role, "used", "ignored" or "id", of each
    cells: bytes  # their loose codes
    key: str
    position: int
    copy: int  # its place among the rows that all of this cannot tell from it
    n_copies: int


class RowFinder:
    """Describes held rows for a journal, and finds those that it describes."""

    def __init__(self, index: RowIndex, id_position: int | None) -> None:
        self.index = index
        self.names, self.codes = _loose_codes(index.table, id_position)
        self.id_position = id_position
        roles = ["used"] * len(self.names)
        for column in index.ignored:
            roles[column] = "ignored"
        if id_position is not None:
            roles[id_position] = "id"
        self.columns = json.dumps(list(zip(self.names, roles, strict=True)))
        self._is_ignored = np.array(roles) == "ignored"
        self._lookups = {self.columns: _Lookup(self, roles, list(range(len(roles))))}

    def describe(self, position: int) -> RowRecord:
        """Return the record of a held row."""
        codes = self.codes[position]
        cells = np.where(self._is_ignored, _hints(codes), codes).astype("<u8")
        key = f"{self.index.keys[position]:016x}"
        record = RowRecord(self.columns, cells.tobytes(), key, position, 0, 1)
        alike = self._lookups[self.columns].matches(record)
        copy = int(alike.searchsorted(position))
        return record._replace(copy=copy, n_copies=len(alike))

    def find(self, records: list[RowRecord]) -> list[int | None]:
        """Return the position of each record's row, or None."""
        for columns in {record.columns for record in records} - self._lookups.keys():
            cells = np.array([_cells(r) for r in records if r.columns == columns])
            names, roles = zip(*json.loads(columns), strict=True)
            lookup = _Lookup(self, roles, self._pair(names, cells))
            self._lookups[columns] = lookup.unless_categories(cells)
        pairs = [(r, self._lookups[r.columns].matches(r)) for r in records]
        if all(record.position in found for record, found in pairs):
            return [record.position for record in records]  # no row has moved
        positions = [self._lookups[r.columns].own_copy(r, found) for r, found in pairs]
        lost = {i: record for i, (record, found) in enumerate(pairs) if not found.size}
        for columns in {record.columns for record in lost.values()}:
            own = {i: record for i, record in lost.items() if record.columns == columns}
            taken = set(positions)
            for i, position in self._find_respelt(own, self._lookups[columns]).items():
                positions[i] = None if position in taken else position
        return positions

    def _pair(self, names: Sequence[str | None], cells: np.ndarray) -> list[int | None]:
        """Return where each recorded column is: by name, or else by its values."""
        where = {name: own for own, name in enumerate(self.names) if name is not None}
        paired = [None if name is None else where.get(name) for name in names]
        free = [own for own in range(len(self.names)) if own not in paired]
        # A new column may well have the few values of one that was dropped.
        if has_names := len(free) < len(self.names):
            free = [own for own in free if _is_varied(self.codes[:, own])]
        for i, column in enumerate(cells.T):
            if paired[i] is None and (_is_varied(column) or not has_names):
                values = np.unique(column)
                shares = [np.isin(values, self.codes[:, own]).mean() for own in free]
                if max(shares, default=0) > 0.5:
                    paired[i] = free.pop(int(np.argmax(shares)))
        return paired

    def _find_respelt(
        self, records: dict[int, RowRecord], lookup: "_Lookup"
    ) -> dict[int, int]:
        """Find rows by their text, if all but their dates and decimals agrees."""
        if not is_frame(self.index.table):
            return {}
        cells = np.array([_cells(record) for record in records.values()])
        columns, places = cell_columns(self.index.table), list(lookup.places)
        has_text = False
        for i, own in enumerate(lookup.places):
            if own is None or lookup.roles[i] != "used":
                continue
            codes = self.codes[:, own]
            sample = [str(c) for c in columns[own][codes != _GAP][:_N_SAMPLED]]
            if not all(map(_DIGITS.fullmatch, sample)):
                is_long = np.mean([len(text) for text in sample]) >= _MIN_TEXT_LENGTH
                has_text |= bool(is_long) and _is_varied(codes)
            elif not _are_number_codes(np.concatenate([cells[:, i], codes])):
                places[i] = None
        if not has_text or places == lookup.places:
            return {}
        by_text = _Lookup(self, lookup.roles, places)
        found = {i: by_text.matches(r, all_hints=True) for i, r in records.items()}
        return {i: int(rows[0]) for i, rows in found.items() if rows.size == 1}


class _Lookup:
    """The held rows, sorted by the columns that they share with some records."""

    def __init__(
        self, finder: RowFinder, roles: Sequence[str], places: list[int | None]
    ) -> None:
        def shared(role: str) -> list[tuple[int, int]]:
            pairs = enumerate(places)
            return [
                (i, own) for i, own in pairs if roles[i] == role and own is not None
            ]

        self.roles, self.places = roles, places
        self._codes, self._keys = finder.codes, finder.index.keys
        ids = [pair for pair in shared("id") if pair[1] == finder.id_position]
        # Unlike all others, the codes of the present id column keep their case.
        self._hinted, used = (
            [pair for pair in shared(role) if pair[1] != finder.id_position]
            for role in ("ignored", "used")
        )
        self.lacks_a_column = not ids and len(used) < roles.count("used")
        self._recorded, own = np.array(ids or used, dtype=int).reshape(-1, 2).T
        sums = _sum_codes(finder.codes[:, own])
        self._order = np.argsort(sums, kind="stable")
        self._sums = sums[self._order]

    def unless_categories(self, cells: np.ndarray) -> "_Lookup":
        """Match nothing if categories are all that is left of the recorded `cells`."""
        is_gone = ("used", None) in zip(self.roles, self.places, strict=True)
        if self.lacks_a_column and is_gone:
            sums = _sum_codes(cells[:, self._recorded])
            if not (_is_varied(sums) and _is_varied(self._sums)):
                self._recorded = self._recorded[:0]
        return self

    def own_copy(self, record: RowRecord, found: np.ndarray) -> int | None:
        """Choose among the `matches`, unless a dropped column has added to them."""
        if not found.size or (self.lacks_a_column and found.size > record.n_copies):
            return None
        return int(found[min(record.copy, found.size - 1)])

    def matches(self, record: RowRecord, all_hints: bool = False) -> np.ndarray:
        """Return, in order, the rows that match a record and best fit its hints."""
        cells = _cells(record)
        if not self._recorded.size:
            return self._order[:0]
        wanted = _sum_codes(cells[None, self._recorded])[0]
        start, stop = (self._sums.searchsorted(wanted, s) for s in ("left", "right"))
        found = self._order[start:stop]
        n_hints = (self._keys[found] == np.uint64(int(record.key, 16))).astype(int)
        for recorded, own in self._hinted:
            n_hints += _hints(self._codes[found, own]) == cells[recorded]
        least = len(self._hinted) if all_hints else 0
        return found[n_hints == n_hints.max(initial=least)]


def row_keys(
    rows: HeldRows, ignored: Sequence[int] = (), loose: bool = False
) -> np.ndarray:
    """Return the keys of rows."""
    return sum_cells(rows, partial(_codes, loose=loose), column_salts(rows), ignored)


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


def _loose_codes(
    rows: HeldRows, id_position: int | None
) -> tuple[list[Any], np.ndarray]:
    """Return the columns' names, which may be None, and a code for each cell."""
    is_matrix = has_columns(rows) and not is_frame(rows) and rows.dtype.kind in "biuf"
    if is_matrix and len(column_salts(rows)) > _MAX_CELLS:
        return [None], row_keys(rows, loose=True)[:, None]
    columns = cell_columns(rows.toarray() if sparse.issparse(rows) else rows)
    codes = [
        _codes(column, loose=True, keeps_case=position == id_position)
        for position, column in enumerate(columns)
    ]
    given = column_names(rows) or [None] * len(columns)
    names = [
        name.strip().casefold() if isinstance(name, str) else None for name in given
    ]
    if len(set(names)) < len(names):
        names = [None] * len(names)
    return names, np.column_stack(codes)


def _codes(cells: np.ndarray, loose: bool, keeps_case: bool = False) -> np.ndarray:
    kind = cells.dtype.kind
    if kind in "bf" or (kind in "iu" and (abs(cells * 1.0) < _LARGEST_EXACT).all()):
        return _number_codes(cells.astype(np.float64), loose)
    plain = partial(_plain, loose=loose, keeps_case=keeps_case)
    plain_text = cache(plain)
    values = [(plain_text if isinstance(c, str) else plain)(c) for c in cells.flat]
    is_text = np.array([isinstance(value, bytes) for value in values], dtype=bool)
    numbers = np.array([0.0 if isinstance(v, bytes) else v for v in values])
    codes = _number_codes(numbers, loose)
    digests = b"".join(value for value in values if isinstance(value, bytes))
    codes[is_text] = np.frombuffer(digests, "<u8")
    return codes.reshape(cells.shape)


def _number_codes(numbers: np.ndarray, loose: bool) -> np.ndarray:
    if loose:
        is_exact = (numbers == numbers.round()) & (abs(numbers) < _LARGEST_EXACT)
        with np.errstate(over="ignore"):
            numbers = np.where(is_exact, numbers, numbers.astype(np.float32))
    numbers = numbers + 0.0  # which turns -0.0 into 0.0
    return np.where(np.isnan(numbers), np.uint64(_GAP), numbers.view(np.uint64))


def _plain(cell: Any, *, loose: bool, keeps_case: bool) -> float | bytes:
    """Return a cell as a number, NaN for a gap, or the digest of its text."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="surrogateescape")
    if isinstance(cell, str):
        # Excel's files spell a carriage return so.
        text = unicodedata.normalize(
            "NFC", " ".join(cell.replace("_x000D_", " ").split())
        )
        cell = _parsed(text) if loose else text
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
        return _text_digest((moment.round("s") if loose else moment).isoformat())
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
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(name): _nested(value[name]) for name in sorted(value, key=str)}
    return list(map(_nested, value)) if isinstance(value, list | tuple) else value


def _text_digest(text: str) -> bytes:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()


def _cells(record: RowRecord) -> np.ndarray:
    return np.frombuffer(record.cells, "<u8")


def _is_varied(codes: np.ndarray) -> bool:
    return len(np.unique(codes)) > min(len(codes) / 2, _MAX_CATEGORIES)


def _are_number_codes(codes: np.ndarray) -> bool:
    """Tell loose codes of numbers and gaps from digests, which rounding changes."""
    with np.errstate(all="ignore"):
        return bool((_number_codes(codes.view(np.float64), loose=True) == codes).all())


def _hints(codes: np.ndarray) -> np.ndarray:
    return _scramble(codes, np.uint64(1)) >> _HINT_SHIFT


def _sum_codes(codes: np.ndarray) -> np.ndarray:
    return _scramble(codes, column_salts(codes)).sum(axis=1, dtype=np.uint64)


def column_salts(rows: HeldRows) -> np.ndarray:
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
