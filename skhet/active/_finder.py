"""How a journal finds a row again.

A row is known by `id_column` if there is one, else by its texts or pictures, and else
by its cells. Other cells only tell equal ones apart.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhet.active._identity import (
    GAP,
    RowIndex,
    id_codes,
    portable_codes,
    short_codes,
    sum_codes,
)
from skhet.active._rows import column_names, row_text
from skhet.columns._category import Category
from skhet.columns._image import Image
from skhet.columns._kinds import IGNORED
from skhet.columns._text import Text

# The roles of a recorded column. Of an ignored one, only short codes are kept.
_ID = "id"
_USED = "used"
# Columns with more values than this are no categories, however many rows there are.
_MAX_CATEGORIES = 100
_N_EXAMINED = 10
# So few bits of an ignored cell tell rows apart, but do not give the cell away.
_IGNORED_BITS = 12
_E_MAIL = re.compile(r"(?<![\w.+-])[\w.+'-]{1,64}@[\w-]+(\.[\w-]+)+")


class RowRecord(NamedTuple):
    """What a journal keeps of a row."""

    columns: str  # JSON: the name and the role of each
    cells: bytes  # their codes
    key: str
    position: int
    copy: int  # its place among the rows that agree with it in every cell
    n_copies: int
    n_alike: int  # the rows that were known by the same cells, itself included

    @property
    def codes(self) -> np.ndarray:
        return np.frombuffer(self.cells, "<u8")


class _Pair(NamedTuple):
    """A recorded column that the held rows have too."""

    recorded: int
    held: int
    role: str


class _Layout(NamedTuple):
    """The columns of some records, beside the held ones."""

    pairs: list[_Pair]
    missing: list[str | None]  # the names of the used columns that are gone


class _Match(NamedTuple):
    """The held rows that fit a record best."""

    rows: np.ndarray
    is_exact: bool = False
    n_alike: int = 0


class RowFinder:
    """Describes held rows for a journal, and finds those that it describes.

    `kinds` are those that the columns show, whichever classifier reads them.
    """

    def __init__(
        self, index: RowIndex, id_position: int | None, kinds: Sequence[str]
    ) -> None:
        self.index = index
        self.id_position = id_position
        self._names, self._codes = portable_codes(index.table)
        roles = [IGNORED if i in index.ignored else _USED for i in self._every_column]
        if id_position is not None:
            roles[id_position] = _ID
            self._ids = id_codes(index.table, id_position)
        self._texts = [
            i for i, kind in enumerate(kinds) if kind in (Text.name, Image.name)
        ]
        # An identifier that repeats passes for a category.
        self._private = [
            i for i, kind in enumerate(kinds) if kind in (IGNORED, Category.name)
        ]
        self.columns = json.dumps(list(zip(self._names, roles, strict=True)))
        self._pairs = [_Pair(i, i, role) for i, role in enumerate(roles)]
        self._layouts = {self.columns: _Layout(self._pairs, [])}
        self._sorted: dict[tuple[_Pair, ...], tuple[np.ndarray, np.ndarray]] = {}

    @property
    def _every_column(self) -> range:
        return range(len(self._names))

    def content(self, position: int) -> str:
        """Return what people may read of a row in the journal."""
        hidden = [*self.index.ignored, *self._private]
        text = row_text(self.index.table, position, hidden)
        return without_e_mail(text.encode(errors="replace").decode())

    def describe(self, position: int) -> RowRecord:
        """Return the record of a held row."""
        cells = self._held_codes(self._pairs, np.array([position]))[0].astype("<u8")
        key = f"{self.index.keys[position]:016x}"
        record = RowRecord(self.columns, cells.tobytes(), key, position, 0, 1, 1)
        match = self._match(record)
        return record._replace(
            copy=int(match.rows.searchsorted(position)),
            n_copies=len(match.rows),
            n_alike=match.n_alike,
        )

    def find(self, records: list[RowRecord]) -> list[int | None]:
        """Return the position of each record's row, or None."""
        for columns in {record.columns for record in records} - self._layouts.keys():
            cells = np.array([r.codes for r in records if r.columns == columns])
            self._layouts[columns] = self._layout(columns, cells)
        found = [(record, self._match(record)) for record in records]
        if all(record.position in match.rows for record, match in found):
            return [record.position for record in records]  # no row has moved
        # A row that one record matches exactly is not on offer to the others.
        exact = [
            _own_copy(record, match.rows) for record, match in found if match.is_exact
        ]
        taken = np.array(exact, dtype=int)
        positions = []
        for record, match in found:
            rows = match.rows if match.is_exact else np.setdiff1d(match.rows, taken)
            positions.append(_own_copy(record, rows))
        return positions

    def is_held_as_often(self, record: RowRecord) -> bool:
        """Tell whether a record has as many copies, or alike rows, as it had.

        `find` must have been given the record.
        """
        match = self._match(record)
        has_its_copies = match.is_exact and len(match.rows) == record.n_copies
        return has_its_copies or match.n_alike == record.n_alike

    def changed_columns(self, lost: list[RowRecord]) -> list[str]:
        """Name the columns whose change or loss keeps these records from matching."""
        names = column_names(self.index.table)
        votes: Counter[str] = Counter()
        for record in lost[:_N_EXAMINED]:
            pairs, missing = self._layouts[record.columns]
            votes.update(name for name in missing if name is not None)
            if missing or not names:
                continue
            is_equal = self._agreement(record, pairs, slice(None))
            nearest = is_equal[is_equal.sum(axis=1).argmax()]
            known = self._known_by(record, pairs)
            # If most cells differ, the row has more likely gone than changed.
            if 2 * nearest.sum() >= len(pairs) - 1:
                differing = [pairs[i] for i in np.flatnonzero(~nearest)]
                votes.update(str(names[p.held]) for p in differing if p in known)
        n_examined = min(len(lost), _N_EXAMINED)
        return [name for name, n in votes.most_common(3) if 2 * n > n_examined]

    def describe_list(self, positions: np.ndarray) -> bytes:
        """Return a four-byte code for each cell of these rows, for `find_list`."""
        codes = short_codes(self._held_codes(self._pairs, positions), 32)
        return codes.astype("<u4").tobytes()

    def find_list(self, columns: str, cells: bytes) -> tuple[np.ndarray, int]:
        """Return each held row's place in a list, or -1; and the list's length.

        A row that cannot be told from another has no place, unless they are copies.
        """
        names, roles = zip(*json.loads(columns), strict=True)
        listed = np.frombuffer(cells, "<u4").reshape(-1, len(names)).astype(np.uint64)
        places = (
            self._every_column
            if list(names) == self._names
            else self._positions_of(names)
        )
        pairs = [
            _Pair(i, own, roles[i]) for i, own in enumerate(places) if own is not None
        ]
        used = [pair for pair in pairs if pair.role == _USED]
        is_whole = len(used) == roles.count(_USED)
        ids = [pair for pair in pairs if pair.held == self.id_position]
        attempts = [used, [pair for pair in used if pair.held in self._texts]]
        if any(map(self._is_id, ids)):
            attempts = [ids]
        elif ids and len(used) > 1:
            # An id column that was named later finds rows in which one cell changed.
            attempts += [[*ids, *(p for p in used if p != out)] for out in used]

        found = np.full(len(self.index), -1)
        for shared in filter(None, attempts):
            held = short_codes(self._held_codes(shared, slice(None)), 32)
            keys = pd.Series(sum_codes(held))
            known = pd.Series(sum_codes(listed[:, [p.recorded for p in shared]]))
            if shared is used and is_whole:
                matches = _places(keys, known.drop_duplicates())
            else:
                matches = _places(keys, known.drop_duplicates(keep=False))
                matches[keys.duplicated(keep=False).to_numpy()] = -1
            found = np.where(found < 0, matches, found)
            if np.count_nonzero(found >= 0) >= len(listed):
                break
        return found, len(listed)

    def _positions_of(self, names: Sequence[str | None]) -> list[int | None]:
        """Return the position of each name among the held columns, or None."""
        where = {name: i for i, name in enumerate(self._names) if name is not None}
        return [None if name is None else where.get(name) for name in names]

    def _layout(self, columns: str, cells: np.ndarray) -> _Layout:
        """Pair the recorded columns with held ones, by name or else by values."""
        names, roles = zip(*json.loads(columns), strict=True)
        places = self._positions_of(names)
        free = [own for own in self._every_column if own not in places]
        # A new column may well have the few values of one that was dropped.
        has_names = len(free) < len(self._names)
        if has_names:
            free = [own for own in free if _is_varied(self._codes[:, own])]
        for i, column in enumerate(cells.T):
            if places[i] is None and (_is_varied(column) or not has_names):
                values = np.unique(column)
                shares = [np.isin(values, self._codes[:, own]).mean() for own in free]
                if max(shares, default=0) > 0.5:
                    places[i] = free.pop(int(np.argmax(shares)))
        pairs = [
            _Pair(i, own, roles[i]) for i, own in enumerate(places) if own is not None
        ]
        missing = [
            name
            for name, role, own in zip(names, roles, places, strict=True)
            if role == _USED and own is None
        ]
        left = [p for p in pairs if p.role == _USED or self._is_id(p)]
        recorded = sum_codes(cells[:, [pair.recorded for pair in left]])
        held = sum_codes(self._codes[:, [pair.held for pair in left]])
        if missing and not (_is_varied(recorded) and _is_varied(held)):
            # Categories alone do not stand in for a column that was dropped.
            pairs = [pair for pair in pairs if self._is_id(pair)]
        return _Layout(pairs, missing)

    def _is_id(self, pair: _Pair) -> bool:
        return pair.role == _ID and pair.held == self.id_position

    def _known_by(self, record: RowRecord, pairs: list[_Pair]) -> list[_Pair]:
        """Return the columns that identify a record's row."""
        used = [pair for pair in pairs if pair.role == _USED]
        texts = [pair for pair in used if pair.held in self._texts]
        has_text = any(record.codes[pair.recorded] != GAP for pair in texts)
        return list(filter(self._is_id, pairs)) or (texts if has_text else used)

    def _match(self, record: RowRecord) -> _Match:
        """Return the held rows that agree with the record in most cells.

        Only rows that equal it in the identifying columns compete. An ambiguous match
        gives no row.
        """
        pairs, missing = self._layouts[record.columns]
        alike = self._equal_in(record, self._known_by(record, pairs))
        is_certain = len(alike) >= record.n_alike
        n_needed = 0.0
        if not alike.size:
            # An id column that was named later still finds rows that are partly intact.
            ids = [pair for pair in pairs if pair.held == self.id_position]
            alike = self._equal_in(record, ids)
            is_certain = True
            n_needed = max(2, len(pairs) / 2)
        if not alike.size:
            return _Match(alike)
        is_equal = self._agreement(record, pairs, alike)
        scores = is_equal.sum(axis=1)
        best = alike[scores == scores.max()]
        is_used = np.array([pair.role == _USED for pair in pairs])
        is_exact = bool(is_equal[scores.argmax(), is_used].all())
        # One of several alike rows is gone, or a dropped column told them apart.
        is_ambiguous = not (is_certain or is_exact)
        is_ambiguous |= bool(missing) and len(best) > record.n_copies
        if is_ambiguous or scores.max() < n_needed:
            return _Match(best[:0])
        return _Match(best, is_exact, len(alike))

    def _equal_in(self, record: RowRecord, pairs: list[_Pair]) -> np.ndarray:
        """Return the held rows that equal a record in these columns, in order."""
        if not pairs:
            return np.empty(0, dtype=int)
        if tuple(pairs) not in self._sorted:
            keys = sum_codes(self._held_codes(pairs, slice(None)))
            order = np.argsort(keys, kind="stable")
            self._sorted[tuple(pairs)] = order, keys[order]
        order, keys = self._sorted[tuple(pairs)]
        [key] = sum_codes(record.codes[None, [pair.recorded for pair in pairs]])
        return order[keys.searchsorted(key, "left") : keys.searchsorted(key, "right")]

    def _agreement(
        self, record: RowRecord, pairs: list[_Pair], rows: np.ndarray | slice
    ) -> np.ndarray:
        """Tell which cells equal the record's, in shape (n_rows, n_pairs)."""
        recorded = record.codes[[pair.recorded for pair in pairs]]
        return self._held_codes(pairs, rows) == recorded

    def _held_codes(self, pairs: list[_Pair], rows: np.ndarray | slice) -> np.ndarray:
        """Return the codes of held rows, in the form that each role is recorded in."""
        codes = self._codes[rows][:, [pair.held for pair in pairs]]
        for i, pair in enumerate(pairs):
            if pair.role == IGNORED:
                codes[:, i] = short_codes(codes[:, i], _IGNORED_BITS)
            elif self._is_id(pair):
                codes[:, i] = self._ids[rows]
        return codes


def without_e_mail(text: str) -> str:
    """Return the text with a mark in place of each e-mail address."""
    return _E_MAIL.sub("[e-mail]", text)


def _own_copy(record: RowRecord, rows: np.ndarray) -> int | None:
    """Return the one of several copies that the record stood for, or None."""
    return int(rows[min(record.copy, rows.size - 1)]) if rows.size else None


def _places(keys: pd.Series, listed: pd.Series) -> np.ndarray:
    """Return the index that each key has in `listed`, or -1."""
    return np.append(listed.index, -1)[pd.Index(listed).get_indexer(keys)]


def _is_varied(codes: np.ndarray) -> bool:
    """Tell whether a column has too many distinct values to be a category."""
    return len(np.unique(codes)) > min(len(codes) / 2, _MAX_CATEGORIES)
