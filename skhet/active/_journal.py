"""The journal: a SQLite file of events, which several processes can share."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from skhet._exceptions import InputError
from skhet._legacy.journal import find_older_frame, find_older_rows, upgrade_journal
from skhet.active._claims import LEASE_SECONDS, Claim
from skhet.active._finder import RowFinder, RowRecord, without_e_mail
from skhet.active._log import LISTING_ACTIONS, Event, all_members, as_positions
from skhet.active._types import RowLabel

# Raise this whenever the tables or the portable codes change, and migrate in `_legacy`.
JOURNAL_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"skht")
_WAIT_SECONDS = 60
_SCHEMA = [
    "CREATE TABLE layouts (id INTEGER PRIMARY KEY, columns TEXT NOT NULL UNIQUE)",
    """CREATE TABLE rows (
        id INTEGER PRIMARY KEY, content TEXT, layout INTEGER REFERENCES layouts,
        cells BLOB, row_key TEXT, position INTEGER, copy INTEGER, n_copies INTEGER,
        n_alike INTEGER)""",
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, action TEXT NOT NULL,
        position INTEGER, label TEXT NOT NULL, batch TEXT NOT NULL,
        step INTEGER NOT NULL, annotator TEXT, owner TEXT NOT NULL,
        turn TEXT NOT NULL, actor TEXT NOT NULL, row INTEGER REFERENCES rows,
        UNIQUE (batch, step))""",
    """CREATE TABLE listings (
        event INTEGER PRIMARY KEY REFERENCES events, columns TEXT, cells BLOB)""",
    "CREATE TABLE claims (owner TEXT PRIMARY KEY, row_keys TEXT, until REAL)",
    "CREATE TABLE task (class TEXT PRIMARY KEY)",
    """CREATE VIEW answers AS
        SELECT time, events.position, content, json_extract(label, '$') AS label,
            row_key, copy, annotator
        FROM events JOIN rows ON row = rows.id WHERE action = 'label' AND events.id IN (
            SELECT max(id) FROM events WHERE action IN ('label', 'unlabel')
            GROUP BY row, owner)
        ORDER BY events.id""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {JOURNAL_VERSION}",
]


class JournalRestoredError(Exception):
    """The file lacks events that were read from it, so it must be read anew."""


class Journal:
    """One learner's access to the file, and how far it has read.

    Events are only ever added, and each call reads only those that are new. No
    connection stays open, which suits threads, forks and pickles alike.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finder: RowFinder | None = None  # with which it was last read in full
        self.unmatched: set[tuple[int, str]] = set()  # answers whose rows are not held
        self.later_batches: set[str] = set()  # written since it was first read
        self._n_at_opening: int | None = None
        self._last_event = 0
        self._ends: list[tuple[str, int]] = []  # see `_read_ends`
        with suppress(OSError):  # it exists, or else the next line says what is wrong
            path.touch(0o600, exist_ok=False)
        with self._transaction() as connection:
            self._check_whole(connection)
            self._set_up(connection)
            connection.commit()
            # With a write-ahead log, no reader blocks a writer. SQLite does not wait
            # for the lock that this takes, so a learner that fails leaves it to others.
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = WAL").fetchall()

    def read_all(self, finder: RowFinder, own: list[Event]) -> list[Event]:
        """Add the `own` events that the file lacks, and return all in order."""
        self.finder = finder
        self.unmatched = set()
        self._positions: dict[int, int] = {}  # of the rows in the file, by their id
        self._ids: dict[int, int] = {}
        self._last_event = 0
        self._last_row = 0
        self._lost: dict[int, RowRecord] = {}
        self._moved = False  # whether any row stands elsewhere than it was recorded
        self._outdated_listings: dict[int, RowLabel] = {}
        by_name = {(e.batch, e.step): e for e in own if e.action != "absent"}
        with self._transaction() as connection:
            self._check_same(connection)
            events = self._read(connection, by_name)
            if self._n_at_opening is None:
                self._n_at_opening = self._last_event
            self._renew_rows(connection)
            for number, label in self._outdated_listings.items():
                self._write_listing(connection, number, label)
            written = {(event.batch, event.step) for event in events}
            new = [event for name, event in by_name.items() if name not in written]
            self._write(connection, new)
            ends = self._read_ends(connection)
        self._ends = ends
        return events + new

    def exchange(self, new: list[Event]) -> list[Event]:
        """Commit events, renew their owners' claims, and return what others wrote."""
        with self._transaction(writes=bool(new)) as connection:
            if self._read_ends(connection) != self._ends:
                raise JournalRestoredError
            earlier = self._read(connection, {})
            now = time.time()
            self._write(connection, new)
            connection.executemany(
                "UPDATE claims SET until = ? WHERE owner = ? AND until > ?",
                {(now + LEASE_SECONDS, event.owner, now) for event in new},
            )
            ends = self._read_ends(connection)
        self._ends = ends
        return earlier

    def changed_columns(self) -> list[str]:
        """Name the columns whose change or loss left answers `unmatched`."""
        assert self.finder is not None
        rows = sorted({row for row, _ in self.unmatched} & self._lost.keys())
        return self.finder.changed_columns([self._lost[row] for row in rows])

    def _read_ends(self, connection: sqlite3.Connection) -> list[tuple[str, int]]:
        """Return the (batch, step) of the first event, and of the last one read."""
        query = "SELECT batch, step FROM events WHERE id IN (1, ?) AND id <= ?"
        return connection.execute(query, [self._last_event] * 2).fetchall()

    def _check_same(self, connection: sqlite3.Connection) -> None:
        """Refuse a file that has taken this one's place, unless it is a backup."""
        first = connection.execute("SELECT batch, step FROM events WHERE id = 1")
        if self._ends and first.fetchone() not in (None, self._ends[0]):
            raise OSError(
                f"The journal {self.path} was replaced by another, so nothing was "
                "written. Put it back, or start again to go on with the new one."
            )

    def _check_whole(self, connection: sqlite3.Connection) -> None:
        """Refuse a damaged file. SQLite would read a cut in the last page as zeros."""
        verdict = connection.execute("PRAGMA quick_check").fetchone()[0]
        [(n_bytes,)] = connection.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)
        log = Path(f"{self.path.resolve()}-wal")
        is_all_in_file = not (log.exists() and log.stat().st_size)
        if is_all_in_file and 0 < self.path.stat().st_size < n_bytes:
            raise sqlite3.DatabaseError("its end is cut off")

    @contextmanager
    def claims(self) -> Iterator[dict[str, Claim]]:
        """Yield everyone's claims in one transaction, and write back any change."""
        with self._transaction() as connection:
            found = {
                owner: Claim(json.loads(keys), until)
                for owner, keys, until in connection.execute(
                    "SELECT * FROM claims ORDER BY rowid"
                )
            }
            yield (claims := dict(found))
            if claims != found:
                connection.execute("DELETE FROM claims")
                connection.executemany(
                    "INSERT INTO claims VALUES (?, ?, ?)",
                    [(o, json.dumps(c.keys), c.until) for o, c in claims.items()],
                )

    def records(self) -> list[RowRecord]:
        """Return what the file keeps of the rows that its events concern."""
        with self._transaction(writes=False) as connection:
            return list(_read_records(connection, 0).values())

    def classes(self) -> set[RowLabel]:
        """Return every class or tag that the file has ever named."""
        with self._transaction(writes=False) as connection:
            named, added, answers = _read_classes(connection)
        return named.union(added, all_members(answers))

    def check_task(
        self, classes: set[RowLabel], is_closed: bool, has_tags: bool
    ) -> None:
        """Refuse a learner whose classes are mostly not the file's, or record them."""
        with self._transaction() as connection:
            named, added, answers = _read_classes(connection)
            theirs = named.union(all_members(answers))
            # A few seeds and a few answers may well share only one class.
            is_telling = is_closed or bool(named) or classes.isdisjoint(theirs | added)
            n_fewer = min(len(classes), len(theirs))
            differs = is_telling and n_fewer > 1 and 2 * len(classes & theirs) < n_fewer
            are_tags = [isinstance(answer, tuple) for answer in answers]
            lacks_tags = has_tags and not any(are_tags)
            if classes and answers and (differs or lacks_tags):
                raise InputError(
                    f"The journal {self.path} belongs to another task, with the "
                    f"{'tags' if any(are_tags) else 'classes'} "
                    f"{sorted(theirs, key=str)[:10]}, but this learner has the "
                    f"{'tags' if has_tags else 'classes'} "
                    f"{sorted(classes, key=str)[:10]}. Give each task a journal of its "
                    "own, or if they are one task, list all of its classes in classes.",
                    in_python="To rename a class, open the journal with its own "
                    "classes, and call rename_class(old, new).",
                )
            if classes and not answers:
                connection.execute("DELETE FROM task")
            connection.executemany(
                "INSERT OR IGNORE INTO task VALUES (?)",
                [(json.dumps(label),) for label in classes],
            )

    def _read(
        self, connection: sqlite3.Connection, own: dict[tuple[str, int], Event]
    ) -> list[Event]:
        """Return the events after the last that was read, at their rows' positions.

        An event that is among the learner's `own` is returned as the learner has it.
        """
        self._find_new_rows(connection)
        events = []
        for number, action, label, *rest, row in connection.execute(
            "SELECT id, action, label, batch, step, annotator, owner, turn, actor, row "
            "FROM events WHERE id > ? ORDER BY id",
            [self._last_event],
        ):
            label = _decoded(label)
            if action in LISTING_ACTIONS:
                label = self._read_listing(connection, number, label)
            event = Event(action, self._positions.get(row), label, *rest)
            event = own.get((event.batch, event.step), event)
            self._last_event = number
            if self._n_at_opening is not None and number > self._n_at_opening:
                self.later_batches.add(event.batch)
            if row is None or event.position is not None:
                events.append(event)
                continue
            if event.turn:
                events.append(event._replace(action="absent"))
            if action == "label":
                self.unmatched.add((row, event.owner))
            elif action == "unlabel":
                self.unmatched.discard((row, event.owner))
        return events

    def _read_listing(
        self, connection: sqlite3.Connection, event: int, label: RowLabel
    ) -> RowLabel:
        """Return a listing's label, with the positions that its rows have now."""
        assert self.finder is not None
        value, values = label
        query = "SELECT columns, cells FROM listings WHERE event = ?"
        stored = connection.execute(query, [event]).fetchone()
        if stored is None:
            places, n_listed = find_older_frame(
                value, len(self.finder.index), self._moved
            )
        else:
            places, n_listed = self.finder.find_list(*stored)
        positions = np.flatnonzero(places >= 0)
        found = tuple(values[place] for place in places[positions]) if values else ()
        label = value, tuple(positions.tolist()), found
        has_id = self.finder.id_position is not None
        is_outdated = stored is None or (has_id and stored[0] != self.finder.columns)
        if is_outdated and len(positions) >= n_listed:
            self._outdated_listings[event] = label
        return label

    def _write_listing(
        self, connection: sqlite3.Connection, event: int, label: RowLabel
    ) -> None:
        assert self.finder is not None
        value, positions, values = label
        connection.execute(
            "UPDATE events SET label = ? WHERE id = ?",
            [json.dumps([value, values]), event],
        )
        cells = self.finder.describe_list(as_positions(positions))
        connection.execute(
            "INSERT OR REPLACE INTO listings VALUES (?, ?, ?)",
            [event, self.finder.columns, cells],
        )

    def _find_new_rows(self, connection: sqlite3.Connection) -> None:
        """Find the held position of each row that was recorded since the last call."""
        assert self.finder is not None
        records = _read_records(connection, self._last_row)
        found = dict(
            zip(records, self.finder.find(list(records.values())), strict=True)
        )
        [(n_rows,)] = connection.execute(
            "SELECT count(*) FROM rows WHERE id > ?", [self._last_row]
        )
        if n_rows > len(records):
            found |= find_older_rows(connection, self._last_row, self.finder.index)
        for row, position in found.items():
            self._moved |= row in records and position != records[row].position
            if position is not None:
                self._positions[row] = position
                self._ids.setdefault(position, row)
            elif row in records:
                self._lost[row] = records[row]
        self._last_row = max(found, default=self._last_row)

    def _renew_rows(self, connection: sqlite3.Connection) -> None:
        """Describe anew the rows that an older version wrote, or that lack the id."""
        assert self.finder is not None
        has_id = self.finder.id_position is not None
        # Records that match the same row are left as they are, since a later version
        # of the data may tell their rows apart again.
        n_records = Counter(self._positions.values())
        for row, columns, n_alike in connection.execute(
            "SELECT rows.id, columns, n_alike "
            "FROM rows LEFT JOIN layouts ON layout = layouts.id"
        ).fetchall():
            is_outdated = n_alike is None or (has_id and columns != self.finder.columns)
            if is_outdated and n_records[self._positions.get(row, -1)] == 1:
                self._write_row(connection, self._positions[row], row)

    def _write(self, connection: sqlite3.Connection, events: list[Event]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        for event in events:
            if (position := event.position) is not None and position not in self._ids:
                self._last_row = self._write_row(connection, position)
                self._ids[position] = self._last_row
                self._positions[self._last_row] = position
            is_listing = event.action in LISTING_ACTIONS
            label = None if is_listing else event.label
            cursor = connection.execute(
                "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    now,
                    *event._replace(label=json.dumps(label)),
                    None if position is None else self._ids[position],
                ],
            )
            self._last_event = _inserted_id(cursor)
            if is_listing:
                self._write_listing(connection, self._last_event, event.label)

    def _write_row(
        self, connection: sqlite3.Connection, position: int, row: int | None = None
    ) -> int:
        """Record the held row at `position`, over any record `row`. Return its id."""
        assert self.finder is not None
        record = self.finder.describe(position)
        connection.execute("INSERT OR IGNORE INTO layouts VALUES (NULL, ?)", record[:1])
        cursor = connection.execute(
            "INSERT OR REPLACE INTO rows VALUES "
            "(?, ?, (SELECT id FROM layouts WHERE columns = ?), ?, ?, ?, ?, ?, ?)",
            [row, self.finder.content(position), *record],
        )
        return _inserted_id(cursor)

    @contextmanager
    def _transaction(self, writes: bool = True) -> Iterator[sqlite3.Connection]:
        # A file that has gone must not be created anew.
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            opened = sqlite3.connect(uri, timeout=_WAIT_SECONDS, uri=True)
            with closing(opened) as connection, connection:
                connection.execute("PRAGMA secure_delete = ON")
                # Taking the lock first makes a second writer wait, where it would fail.
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield connection
        except (sqlite3.OperationalError, OSError) as error:
            raise OSError(
                f"Cannot use the journal {self.path}: {error}. Check that its folder "
                "exists, can be written to and has room, and that it was not moved."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self.path} is no journal, or is damaged: {error}. It was left as it "
                "is. Restore it from a backup.",
                in_python="Or give journal= another path.",
            ) from error

    def _set_up(self, connection: sqlite3.Connection) -> None:
        """Create or migrate the tables, or refuse the file."""
        [(version, application, n_tables)] = connection.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        )
        if not n_tables:
            for statement in _SCHEMA:
                connection.execute(statement)
        elif application != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        elif version > JOURNAL_VERSION:
            raise ValueError(
                f"The journal {self.path} has format version {version}, from a newer "
                f"skhet; this one reads up to version {JOURNAL_VERSION}. Upgrade skhet."
            )
        elif version < JOURNAL_VERSION:
            upgrade_journal(connection, version, _SCHEMA, self.path, without_e_mail)


def _read_records(connection: sqlite3.Connection, after: int) -> dict[int, RowRecord]:
    """Return the records of the rows whose id is above `after`, by that id."""
    return {
        row: RowRecord(*record)
        for row, *record in connection.execute(
            "SELECT rows.id, columns, cells, row_key, position, copy, n_copies, "
            "coalesce(n_alike, n_copies) "
            "FROM rows JOIN layouts ON layout = layouts.id "
            "WHERE rows.id > ? ORDER BY rows.id",
            [after],
        )
    }


def _read_classes(connection: sqlite3.Connection) -> list[set[RowLabel]]:
    """Return the classes that learners had, those that were added, and the answers."""
    queries = (
        "SELECT class FROM task",
        "SELECT label FROM events WHERE action = 'add_class'",
        "SELECT DISTINCT label FROM events WHERE action = 'label'",
    )
    return [
        {_decoded(text) for (text,) in connection.execute(query)} for query in queries
    ]


def _inserted_id(cursor: sqlite3.Cursor) -> int:
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def _decoded(text: str) -> RowLabel:
    return _with_tuples(json.loads(text))


def _with_tuples(value: RowLabel) -> RowLabel:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
