"""The learner's state: a label store, with a model and a journal kept in step."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from skhet.active._answers import read_answers, read_positions
from skhet.active._estimators import check_readable, or_default, setting
from skhet.active._journal import Journal
from skhet.active._model import Model, find_classes
from skhet.active._rows import Selection, check_alike, hold_rows
from skhet.active._store import Event, LabelStore
from skhet.data._rows import count_rows


class Session:
    """The store and the model are immutable; only this object replaces them.

    Methods that need the learner's present parameters take it as an argument.
    """

    def __init__(self, store: LabelStore, model: Model) -> None:
        self.store, self.model = store, model
        self.journal: Journal | None = None
        self.lock = threading.RLock()

    def positions(self, indices: Any) -> np.ndarray:
        return read_positions(indices, len(self.store))

    def sync(self, learner: Any) -> int:
        """Exchange events with the journal. Return how many answers have no row."""
        with self.lock:
            if learner.journal is None or learner.simulate or self.store.is_simulated:
                self.journal = None
                return 0
            if self.journal is None or self.journal.given != learner.journal:
                self.journal = Journal(learner.journal)
            self.store, n_unmatched = self.journal.merged(self.store)
            return n_unmatched

    def resume(self, learner: Any) -> None:
        """Take up the journal's answers, and fit."""
        if n_unmatched := self.sync(learner):
            warnings.warn(
                f"{n_unmatched} answer(s) in the journal {learner.journal} match no "
                "row of X. They are kept, and apply once their rows are back. A row is "
                "known by all of its columns.",
                stacklevel=4,
            )
        find_classes(learner, self.store)
        try:
            self.current_model(learner)
        except ValueError as error:
            if not self.store.events:
                raise
            # If `fit` failed for good, nobody could correct the answer at fault.
            warnings.warn(
                f"The classifier cannot be fitted on the journal's answers: {error} "
                "Correct them with label or unlabel, or add more.",
                stacklevel=4,
            )

    def read(self, learner: Any, positions: Any, y: Any) -> list[Event]:
        """Return the events for the answers that are not blank, if all are valid."""
        store = self.store
        classes, _ = find_classes(learner, store)
        is_closed = setting(learner, "classes") is not None
        events = read_answers(
            positions, y, store, classes, is_closed, setting(learner, "missing_label")
        )
        find_classes(learner, store.with_events(events))
        return events

    def record(self, learner: Any, events: list[Event]) -> None:
        """Enter and commit events, and leave the refit for later."""
        with self.lock:
            audit = self.store.status.audit
            self.store = self.store.with_events(events)
            if any(e.action == "label" and e.position not in audit for e in events):
                # Even an unchanged label brings in the learner's new parameters.
                self.model = replace(self.model, labels=None)
            self.sync(learner)

    def append(self, learner: Any, X: Any) -> np.ndarray:
        """Add rows to the pool, and return their positions."""
        new, n_held = hold_rows(X), len(self.store)
        if count_rows(new):
            check_alike(self.store.rows, new)
            check_readable(or_default(learner.estimator), new)
            store = self.store.with_rows(new)
            self.store, self.model = store, self.model.with_rows(store.rows)
        return np.arange(n_held, len(self.store))

    def current_model(self, learner: Any) -> Model:
        """Return the model, refitted if the store has moved on."""
        with self.lock:
            if not self.model.is_current(self.store):
                self.model = self.model.refitted(learner, self.store)
            return self.model

    def on_offer(self, is_open: np.ndarray | None = None) -> Selection:
        pool = self.store.pool
        if is_open is not None:
            # Rows that came since the mask was made are open.
            pool = pool[~np.isin(pool, np.flatnonzero(~is_open))]
        return Selection(self.store.rows, pool)

    @contextmanager
    def change(self, learner: Any, *, is_answer: bool = True) -> Iterator[None]:
        """Hold the lock while a block changes the store, and then refit.

        An error undoes the change, unless it is an answer that a journal has taken.
        Ctrl-C undoes nothing: the refit is made when the model is next needed.
        """
        with self.lock:
            self.sync(learner)
            store, model = self.store, self.model
            try:
                yield
                self.current_model(learner)
            except Exception as error:
                if is_answer and self.journal and self.store.events != store.events:
                    error.add_note("The learner has kept these answers.")
                else:
                    self.store, self.model = store, model
                raise
            if not is_answer:
                self.sync(learner)
                self.current_model(learner)
