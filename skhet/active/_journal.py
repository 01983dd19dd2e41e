"""The journal: a SQLite file of events, which name their rows by content."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from skhet.active._display import row_text
from skhet.active._store import Event, LabelStore

# Raise this whenever the tables or the rows' keys change, and migrate in `_check`.
JOURNAL_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"skht")
_WAIT_SECONDS = 60
_SCHEMA = [
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, action TEXT NOT NULL,
        label TEXT NOT NULL, position INTEGER, content TEXT, row_key TEXT, copy INTEGER,
        batch TEXT NOT NULL, step INTEGER NOT NULL, UNIQUE (batch, step))""",
    """CREATE VIEW answers AS
        SELECT time, position, content, json_extract(label, '$') AS label, row_key, copy
        FROM events WHERE action = 'label' AND id IN (
            SELECT max(id) FROM events WHERE action IN ('label', 'unlabel')
            GROUP BY row_key, copy)
        ORDER BY id""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {JOURNAL_VERSION}",
]
_INSERT = "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_SELECT = "SELECT batch, step, action, label, row_key, copy FROM events ORDER BY id"


class Journal:
    """Events are only ever added, so any number of learners can share the file.

    No connection stays open, which suits threads, forks and pickles alike.
    """

    def __init__(self, given: Any) -> None:
        # The file must stay the same when the working directory changes.
        self.given, self.path = given, Path(given).expanduser().absolute()

    def merged(self, store: LabelStore) -> tuple[LabelStore, int]:
        """Commit the store's new events, and take up those of others.

        Returns
        -------
        store : LabelStore
            With the events in the journal's order.
        n_unmatched : int
            The number of answers whose rows the store does not hold.
        """
        own = {(event.batch, event.step): event for event in store.events}
        with self._connection() as connection:
            records = connection.execute(_SELECT).fetchall()
            written = {record[:2] for record in records}
            if new := [_record(e, store) for k, e in own.items() if k not in written]:
                with _transaction(connection):
                    connection.executemany(_INSERT, new)
                records = connection.execute(_SELECT).fetchall()
        events, unmatched = [], {}
        for batch, step, action, label, key, copy in records:
            if (event := own.get((batch, step))) is None:
                row = None if key is None else store.index.find(int(key, 16), copy)
                event = Event(action, row, _decoded(label), batch, step)
            if key is None or event.position is not None:
                events.append(event)
            elif action in ("label", "unlabel"):
                unmatched[key, copy] = action == "label"
        if tuple(events) != store.events:
            store = replace(store, events=tuple(events))
        return store, sum(unmatched.values())

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(
                sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None)
            ) as connection:
                self._check(connection)
                yield connection
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Cannot use the journal {self.path}: {error}. Check that its folder "
                "exists, can be written to and has room."
            ) from error
        except sqlite3.DatabaseError as error:
            raise ValueError(
                f"{self.path} is no journal, or is damaged: {error}. It was left as it "
                "is. Give journal= another path."
            ) from error

    def _check(self, connection: sqlite3.Connection) -> None:
        """Create the tables in an empty file, and refuse a file that is not ours."""

        def value(query: str) -> int:
            return connection.execute(query).fetchall()[0][0]

        if not value("SELECT count(*) FROM sqlite_master"):
            with _transaction(connection):
                # Another process may have come first.
                if not value("SELECT count(*) FROM sqlite_master"):
                    for statement in _SCHEMA:
                        connection.execute(statement)
        if value("PRAGMA application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := value("PRAGMA user_version")) > JOURNAL_VERSION:
            raise ValueError(
                f"The journal {self.path} has format version {version}, from a newer "
                f"skhet; this one reads up to version {JOURNAL_VERSION}. Upgrade skhet."
            )


def check_journal(journal: Any) -> None:
    """Refuse anything but None or the path of a file."""
    is_path = isinstance(journal, str | os.PathLike) and journal not in ("", ":memory:")
    if journal is not None and not is_path:
        raise TypeError(
            f"journal must be None or a path such as 'answers.db'; got {journal!r}."
        )


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    with connection:
        # Taking the lock first makes a second writer wait, where it would fail.
        connection.execute("BEGIN IMMEDIATE")
        yield


def _record(event: Event, store: LabelStore) -> tuple[Any, ...]:
    action, row, label, batch, step = event
    key = copy = content = None
    if row is not None:
        key, copy = f"{store.keys[row]:016x}", int(store.index.copies[row])
        if action == "label":
            content = row_text(store.rows, row).encode(errors="replace").decode()
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return time, action, json.dumps(label), row, content, key, copy, batch, step


def _decoded(text: str) -> Any:
    label = json.loads(text)
    return tuple(label) if isinstance(label, list) else label
